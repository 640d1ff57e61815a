"""Coverage and formatting of confidence intervals, on synthetic samples."""

import math

import numpy as np
import pytest
from scipy import stats

from gfnoma_env import Estimate
from gfnoma_env.evaluation.statistics import Ratio, compute_t_quantile, estimate_ratio


def make_proportion(events, trial_count, cluster_size=1):
    return Ratio(events, np.full(len(events), trial_count), (0, 1), cluster_size=cluster_size)


def test_t_quantiles():
    for degrees in (1, 2, 3, 4, 5, 6, 10, 30, 1000):
        assert compute_t_quantile(degrees) == pytest.approx(stats.t.ppf(0.975, degrees), rel=1e-3)


@pytest.mark.parametrize("episode_count", [2, 16, 1024])
@pytest.mark.parametrize("cluster_size", [1, 100])
@pytest.mark.parametrize("probability", [1e-5, 1e-3, 0.03, 0.5, 1 - 1e-4])
def test_proportion_coverage(episode_count, cluster_size, probability):
    rng = np.random.default_rng(0)
    samples = cluster_size * rng.binomial(100 // cluster_size, probability, (500, episode_count))
    _, low, high = np.transpose(
        [make_proportion(events, 100, cluster_size).compute_estimate() for events in samples]
    )
    assert np.mean((low <= probability) & (probability <= high)) >= 0.93
    assert low.min() >= 0
    assert high.max() <= 1


def test_independent_trials_give_the_corrected_wilson_interval():
    expected = stats.binomtest(0, 10_000).proportion_ci(method="wilsoncc")
    estimate = make_proportion(np.zeros(100), 100).compute_estimate()
    assert estimate == pytest.approx((0, *expected))


def test_non_negative_metric_has_non_negative_interval():
    assert Ratio(np.array([0.0, 0.0, 9.0])).compute_estimate().low == 0


@pytest.mark.parametrize("probability", [1e-4, 0.01, 0.3])
def test_paired_gain_coverage(probability):
    rng, covered = np.random.default_rng(0), []
    for _ in range(500):
        baseline = rng.binomial(100, probability, 200)
        halved = make_proportion(rng.binomial(baseline, 0.5), 100)
        gain = halved.estimate_gain(make_proportion(baseline, 100))
        covered.append(math.isnan(gain.mean) or gain.low <= -0.5 <= gain.high)
    assert np.mean(covered) >= 0.93


def test_gain_over_negative_baseline_is_positive_for_an_increase():
    higher, lower = (Ratio(np.full(2, x), bounds=(-math.inf, math.inf)) for x in (-1.0, -2.0))
    assert higher.estimate_gain(lower) == (0.5, 0.5, 0.5)


def test_describe_rounds_to_the_margin_and_shows_asymmetry():
    assert Estimate(382_812, 382_470, 383_154).describe(1e-3) == "382.81 +/- 0.34"
    assert estimate_ratio(np.array([2.0, 2.0])).describe() == "2"
    assert Estimate(0, 0, 4.7e-5).describe(100) == "0.0000 [0.0000, 0.0047]"
    assert Estimate(1, 1 - 4e-7, 1).describe() == "1.00000000 [0.99999960, 1.00000000]"
    assert Estimate(1, -0.5, math.inf).describe() == "1 [-0.5, inf]"
