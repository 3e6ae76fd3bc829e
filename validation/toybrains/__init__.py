"""Experiment 1: networks trained on simulated images whose causal graph is known."""
