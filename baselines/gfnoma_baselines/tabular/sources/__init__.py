"""Sources of transitions for the training loop."""
