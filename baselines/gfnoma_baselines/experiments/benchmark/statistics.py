"""Statistics for small numbers of runs. Each estimate takes one array of scores per scenario.

See Agarwal et al., "Deep Reinforcement Learning at the Edge of the Statistical Precipice".
"""

import math
from collections.abc import Callable, Sequence

import numpy as np
from scipy import stats

from gfnoma_env import Estimate

RESAMPLE_COUNT = 2000
TIE_TOLERANCE = 0.001
"""Two optimal policies differ by up to this score on the same episodes."""


def compute_iqm(sample: np.ndarray, axis: int = -1) -> np.ndarray:
    """Return the mean of `sample` without its lowest and highest quarter."""
    return stats.trim_mean(sample, 0.25, axis)


def estimate_iqm(scores: Sequence[np.ndarray], weights: Sequence[float] | None = None) -> Estimate:
    """Return the weighted mean of each scenario's interquartile mean, with its interval."""

    def compute_mean(*samples: np.ndarray, axis: int) -> np.ndarray:
        return np.average([compute_iqm(sample, axis) for sample in samples], 0, weights)

    return _bootstrap_statistic(compute_mean, scores)


def estimate_improvement(
    first: Sequence[np.ndarray],
    second: Sequence[np.ndarray],
    weights: Sequence[float] | None = None,
    tolerance: float = TIE_TOLERANCE,
) -> Estimate:
    """Return P(first > second) + P(tie) / 2 for random runs, averaged over the scenarios."""

    def compute_probability(*samples: np.ndarray, axis: int) -> np.ndarray:
        pairs = zip(samples[: len(first)], samples[len(first) :], strict=True)
        differences = (a[..., :, None] - b[..., None, :] for a, b in pairs)
        signs = [(np.sign(d) * (abs(d) > tolerance)).mean((-2, -1)) for d in differences]
        return (np.average(signs, 0, weights) + 1) / 2

    return _bootstrap_statistic(compute_probability, [*first, *second])


def _bootstrap_statistic(
    statistic: Callable[..., np.ndarray], samples: Sequence[np.ndarray]
) -> Estimate:
    """Return a stratified 95% percentile interval, which is NaN if a sample has a single run."""
    value = float(statistic(*samples, axis=-1))
    if min(map(len, samples)) < 2:
        return Estimate(value, math.nan, math.nan)
    interval = stats.bootstrap(
        samples, statistic, n_resamples=RESAMPLE_COUNT, vectorized=True, method="percentile", rng=0
    ).confidence_interval
    return Estimate(value, float(interval.low), float(interval.high))
