"""Experiments: batches of training jobs, with their statistics and figures."""
