"""The encoding of actions and the layout of observations."""
