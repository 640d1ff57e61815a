"""The loops that let one source run on a CPU and on a GPU.

On a CPU one thread processes a tile, and these are plain ranges. On a GPU a thread block processes
it: each `parallel_range` begins with a barrier, and distributes its iterations over the threads.
So a stage writes to memory only inside a `parallel_range`, never nests two, and keeps the
iterations independent.

Indices are unsigned, because the wraparound check of a signed index can prevent vectorisation.
"""

from numpy import uint64

from gfnoma_env.simulator.jit.compiler import cpu_stage, stage


@cpu_stage
def thread_range(count: int) -> range:
    """Return the iterations of the current thread."""
    return range(uint64(count))


@stage
def parallel_range(count: int) -> range:
    """Iterate from 0 to `count` − 1 in any order. `count` is at most the tile size."""
    return thread_range(count)


@stage
def serial_range(first: int, count: int) -> range:
    """Iterate from `first` to `first + count` − 1 on one thread, inside a `parallel_range`."""
    return range(uint64(first), uint64(first + count))
