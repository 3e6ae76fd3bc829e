"""Whether a model's predictions go with a concept: effects, tests and balancing."""
