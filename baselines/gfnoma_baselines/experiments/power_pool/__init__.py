"""Comparison tables and figures of power pools."""
