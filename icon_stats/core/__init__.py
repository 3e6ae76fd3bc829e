"""The estimator: arrays in, frozen dataclasses out. Internal."""
