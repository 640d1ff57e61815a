"""Adapters for RL libraries. Each library is imported only by its own module."""
