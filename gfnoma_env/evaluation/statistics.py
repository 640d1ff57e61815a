"""95% confidence intervals for ratios of sums over independent episodes."""

import functools
import math
from dataclasses import dataclass
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

_NORMAL_QUANTILE = NormalDist().inv_cdf(0.975)
# For 1 to 5 degrees of freedom, where the series in `compute_t_quantile` is inaccurate.
_TABULATED_T_QUANTILES = (12.706, 4.303, 3.182, 2.776, 2.571)


class Estimate(NamedTuple):
    """A mean and its 95% confidence interval, which can be asymmetric. NaN means undefined."""

    mean: float
    low: float
    high: float

    def __float__(self) -> float:
        return self.mean

    @property
    def margin(self) -> float:
        """Half the width of the interval."""
        return (self.high - self.low) / 2

    def describe(self, scale: float = 1.0) -> str:
        """Format the estimate in ASCII, rounded to two significant digits of the margin.

        Args:
            scale: A factor for all values, such as 100 for a percentage.

        Returns:
            `mean +/- margin`, or `mean [low, high]` if the two sides of the interval differ by
            more than a tenth of the margin, or `n/a` if the mean is NaN.
        """
        mean, margin = self.mean * scale, abs(self.margin * scale)
        low, high = sorted((self.low * scale, self.high * scale))
        if math.isnan(mean):
            return "n/a"
        is_symmetric = not abs(low + high - 2 * mean) > margin / 10
        if math.isinf(margin):
            return f"{mean:.3g} [{low:.3g}, {high:.3g}]"
        if not margin > (1e-6 if is_symmetric else 1e-12) * abs(mean):
            return f"{mean:.5g}"
        decimals = max(0, 1 - math.floor(math.log10(margin)))
        if is_symmetric:
            return f"{mean:.{decimals}f} +/- {margin:.{decimals}f}"
        return f"{mean:.{decimals}f} [{low:.{decimals}f}, {high:.{decimals}f}]"


_UNDEFINED = Estimate(math.nan, math.nan, math.nan)


@dataclass(frozen=True, eq=False)
class Ratio:
    """The samples of the metric `scale × Σ numerators / Σ denominators`.

    Attributes:
        numerators: One value per episode.
        denominators: One non-negative value per episode, or one for all episodes.
        bounds: The range of the metric, to which the interval is clipped.
        scale: A constant factor.
        cluster_size: Set if the ratio is a proportion of events among trials: the number of
            events that one rare cause can produce.
    """

    numerators: np.ndarray
    denominators: np.ndarray | float = 1.0
    bounds: tuple[float, float] = (0.0, math.inf)
    scale: float = 1.0
    cluster_size: float | None = None

    @property
    def episode_values(self) -> np.ndarray:
        """The metric in each episode; NaN where the denominator is 0."""
        denominators = np.where(self.denominators, self.denominators, np.nan)
        return self.scale * self.numerators / denominators

    def compute_estimate(self) -> Estimate:
        """Return the metric, with a Wilson interval for a proportion and otherwise Student's."""
        trial_count = self._sum_denominators()
        if not trial_count:
            return _UNDEFINED
        ratio, residuals = self._linearize()
        margin = _compute_t_margin(residuals)
        low, high = ratio - margin, ratio + margin
        if self.cluster_size and len(residuals) > 1:
            low, high = _compute_wilson_interval(ratio, margin, trial_count, self.cluster_size)
        return _clip_interval(ratio * self.scale, low * self.scale, high * self.scale, self.bounds)

    def estimate_gain(self, baseline: "Ratio") -> Estimate:
        """Return (self − baseline) / |baseline|, with a paired delta-method interval."""
        estimate, reference = self.compute_estimate(), baseline.compute_estimate()
        if math.isnan(estimate.mean) or not abs(reference.mean) > 0:
            return _UNDEFINED
        gain = (estimate.mean - reference.mean) / abs(reference.mean)
        if self._has_rare_events(estimate) or baseline._has_rare_events(reference):
            # The paired differences are mostly 0, so their variance underestimates the error.
            high = estimate.high / reference.low if reference.low else math.inf
            return Estimate(gain, estimate.low / reference.high - 1, high - 1)
        residuals = self.scale * self._linearize()[1]
        residuals -= estimate.mean / reference.mean * baseline.scale * baseline._linearize()[1]
        margin = _compute_t_margin(residuals) / abs(reference.mean)
        minimum = -1.0 if self.bounds[0] >= 0 else -math.inf
        return _clip_interval(gain, gain - margin, gain + margin, (minimum, math.inf))

    def _sum_denominators(self) -> float:
        if isinstance(self.denominators, np.ndarray):
            return float(self.denominators.sum())
        return self.denominators * len(self.numerators)

    def _linearize(self) -> tuple[float, np.ndarray]:
        """Return the unscaled ratio and each episode's first-order contribution to its error."""
        denominator = self._sum_denominators()
        ratio = float(self.numerators.sum()) / denominator
        mean_denominator = denominator / len(self.numerators)
        return ratio, (self.numerators - ratio * self.denominators) / mean_denominator

    def _has_rare_events(self, estimate: Estimate) -> bool:
        """Return True for a proportion that is within one interval width of 0 or of 1."""
        distance = min(estimate.mean, self.scale - estimate.mean)
        return self.cluster_size is not None and distance < estimate.high - estimate.low


def estimate_ratio(numerators: np.ndarray, denominators: np.ndarray | float = 1.0) -> Estimate:
    """Return Σ numerators / Σ denominators of independent samples, with a Student interval."""
    return Ratio(numerators, denominators, (-math.inf, math.inf)).compute_estimate()


@functools.lru_cache
def compute_t_quantile(degrees_of_freedom: int) -> float:
    """Return Student's 97.5% quantile (Abramowitz and Stegun, 26.7.5), within 0.1%."""
    if degrees_of_freedom <= len(_TABULATED_T_QUANTILES):
        return _TABULATED_T_QUANTILES[degrees_of_freedom - 1]
    z = _NORMAL_QUANTILE
    terms = (
        z,
        (z**3 + z) / 4,
        (5 * z**5 + 16 * z**3 + 3 * z) / 96,
        (3 * z**7 + 19 * z**5 + 17 * z**3 - 15 * z) / 384,
    )
    return sum(term / degrees_of_freedom**order for order, term in enumerate(terms))


def _compute_t_margin(residuals: np.ndarray) -> float:
    """Return the half-width of the Student interval from zero-mean residuals; NaN for only one."""
    count = len(residuals)
    if count < 2:
        return math.nan
    return compute_t_quantile(count - 1) * math.sqrt(
        residuals.dot(residuals) / (count * (count - 1))
    )


def _compute_wilson_interval(
    proportion: float, t_margin: float, trial_count: float, cluster_size: float
) -> tuple[float, float]:
    """Return the continuity-corrected Wilson interval at the effective number of trials.

    The design effect is the variance of the event count across episodes over its binomial variance.
    One unobserved cluster is added to both, so it is `cluster_size` if no event occurred, and tends
    to the measured value as events accumulate.
    """
    z = _NORMAL_QUANTILE
    measured_variance = (trial_count * t_margin / z) ** 2 + cluster_size**2
    binomial_variance = trial_count * proportion * (1 - proportion) + cluster_size
    effective_count = trial_count / max(measured_variance / binomial_variance, 1)

    def compute_lower_limit(fraction: float) -> float:
        events = fraction * effective_count - 0.5
        if events <= 0:
            return 0.0
        spread = z * math.sqrt(events * (1 - events / effective_count) + z**2 / 4)
        return (events + z**2 / 2 - spread) / (effective_count + z**2)

    return compute_lower_limit(proportion), 1 - compute_lower_limit(1 - proportion)


def _clip_interval(mean: float, low: float, high: float, bounds: tuple[float, float]) -> Estimate:
    if math.isnan(low):
        return Estimate(mean, math.nan, math.nan)
    return Estimate(*(float(min(max(x, bounds[0]), bounds[1])) for x in (mean, low, high)))
