"""Parameter sweeps: the metrics of several policies at each value of one setting."""

from gfnoma_baselines.experiments.sweep.results import PointResult, Sweep
from gfnoma_baselines.experiments.sweep.runner import SweepError, run

__all__ = ["PointResult", "Sweep", "SweepError", "run"]
