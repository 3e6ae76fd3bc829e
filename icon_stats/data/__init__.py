"""From a user's tables, layers and images to one `Cohort`."""
