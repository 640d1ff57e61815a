"""The CUDA backend. Importing this package imports neither torch nor numba-cuda."""
