"""Each layer's variance, split among the concepts."""
