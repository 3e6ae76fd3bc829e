"""Experiment 3: a real multi-site cohort, and the image path on simulated volumes."""
