"""Whether a model's predictions rely on a concept: arrays in, numbers out."""
