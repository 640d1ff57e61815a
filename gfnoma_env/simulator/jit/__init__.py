"""Compilation, and the primitives that stages are written in."""
