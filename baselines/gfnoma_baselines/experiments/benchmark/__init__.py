"""The benchmark: algorithms × scenarios × seeds under a fixed protocol, and its report."""

from gfnoma_baselines.experiments.benchmark.protocol import PROTOCOL
from gfnoma_baselines.experiments.benchmark.runner import Benchmark, run

__all__ = ["PROTOCOL", "Benchmark", "run"]
