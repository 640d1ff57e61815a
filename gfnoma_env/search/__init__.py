"""The search for the optimal fixed joint action."""
