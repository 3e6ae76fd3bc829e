"""Taking concepts out of a layer, and what that does to a model."""
