"""How well a model does: overall, by subgroup, and in another cohort."""
