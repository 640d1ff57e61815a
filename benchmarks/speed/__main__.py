"""Benchmark the public interfaces and third-party equivalents: python benchmarks/speed [PART ...]

The comparisons require `pip install jax mpe2 mobile-env sionna-no-rt`. An adapter is timed if its
library is installed, and the part `gpu` runs if there is a GPU.
"""

import sys

import comparisons
import sweeps
import training
import workloads

import gpu

PARTS = {
    "pettingzoo": comparisons.benchmark_pettingzoo,
    "batch": comparisons.benchmark_batch,
    "antennas": comparisons.benchmark_antennas,
    "jax": comparisons.benchmark_jax_adapter,
    "adapters": comparisons.benchmark_adapters,
    "dqn": comparisons.benchmark_dqn,
    "training": training.benchmark_training,
    "gpu": gpu.benchmark_gpu,
    "interfaces": sweeps.benchmark_interfaces,
    "settings": sweeps.benchmark_settings,
    "threads": sweeps.benchmark_threads,
    "growth": sweeps.benchmark_growth,
    "tools": workloads.benchmark_tools,
    "learners": workloads.benchmark_learners,
    "startup": workloads.benchmark_startup,
}

if __name__ == "__main__":
    if not set(sys.argv[1:]) <= set(PARTS):
        sys.exit(f"{__doc__}\nThe parts are: {', '.join(PARTS)}")
    for name in sys.argv[1:] or PARTS:
        PARTS[name]()
