"""The transition function, compiled by Numba. `slot.py` calls its stages in order; start there.

Per-agent arrays are flat: agent a of cell c has index c × num_agents + a. A stage processes a
*tile*, which is as many cells as fit the processor's cache. A *band* is one sub-channel of one cell
of the tile. Most stages are branch-free float32 loops that LLVM vectorises, so constants are
wrapped in `float32`: a Python float would widen the loop to float64.
"""
