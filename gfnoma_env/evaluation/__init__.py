"""Evaluation of any policy on common random numbers."""
