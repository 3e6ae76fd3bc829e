"""From a user's inputs to checked arrays: typed concepts and joined rows. Internal."""
