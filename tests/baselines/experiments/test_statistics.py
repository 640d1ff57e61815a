"""The statistics against their definitions, and the escaping of users' text."""

import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from gfnoma_baselines.experiments.benchmark import statistics, tables

scores = st.lists(st.integers(-20, 20), min_size=2, max_size=9).map(lambda x: np.array(x) / 10)


def compute_trimmed_mean(values):
    trim_count = len(values) // 4
    return np.mean(sorted(values)[trim_count : len(values) - trim_count])


def test_iqm_ignores_the_outer_quarters():
    assert statistics.estimate_iqm([np.array([-100.0, 1, 2, 6, 100])]).mean == 3


@settings(max_examples=25)
@given(st.lists(scores, min_size=1, max_size=3))
def test_aggregate_is_the_mean_of_the_scenarios_iqms(samples):
    actual, pooled = statistics.estimate_iqm(samples), np.concatenate(samples)
    assert actual.mean == pytest.approx(np.mean(list(map(compute_trimmed_mean, samples))))
    assert pooled.min() - 1e-9 <= actual.low <= actual.high <= pooled.max() + 1e-9


def test_interval_matches_exhaustive_bootstrap():
    runs = np.array([0.1, 0.4, 0.5, 0.7, 1.0])
    exact = [compute_trimmed_mean(resample) for resample in itertools.product(runs, repeat=5)]
    actual = statistics.estimate_iqm([runs])
    assert (actual.low, actual.high) == pytest.approx(np.percentile(exact, (2.5, 97.5)), abs=0.035)


def test_resampling_stays_within_each_scenario():
    assert statistics.estimate_iqm([np.zeros(4), np.ones(4)]) == (0.5, 0.5, 0.5)


def test_one_run_has_no_interval():
    assert tables.format_estimate(statistics.estimate_iqm([np.array([0.25])])) == "0.250"


@settings(max_examples=25)
@given(st.lists(st.tuples(scores, scores), min_size=1, max_size=3))
def test_improvement_is_the_mean_of_normalized_mann_whitney_statistics(pairs):
    first, second = zip(*pairs, strict=True)
    probabilities = [stats.mannwhitneyu(a, b).statistic / (len(a) * len(b)) for a, b in pairs]
    actual = statistics.estimate_improvement(first, second)
    assert actual.mean == pytest.approx(np.mean(probabilities))
    assert statistics.estimate_improvement(second, first).mean == pytest.approx(1 - actual.mean)
    assert 0 <= actual.low <= actual.high <= 1


def test_difference_within_tolerance_is_a_tie():
    assert statistics.estimate_improvement([np.array([1.0002, 1.002])], [np.ones(2)]).mean == 0.75


def test_user_text_is_escaped():
    name = "_a|b [x](y) <i>*5%* \\input{f}\n$"
    table = tables.Table("t", "c", ("algorithm", "score", "privileges"), [(name, "1", "")])
    row = tables.format_markdown(table).splitlines()[-1]
    assert row.count("|") == 4
    assert not any(syntax in row for syntax in ("](", "<", "*", "\\", "$", " _"))
    assert (
        r"\_a\textbar{}b {[}x{]}(y) \textless{}i\textgreater{}{*}5\%{*} "
        r"\textbackslash{}input\{f\} \$ & 1 &  \\"
    ) in tables.format_latex(table)
    assert tables.escape_markdown("optimistic_ppo [0.1, 0.2]") == "optimistic_ppo [0.1, 0.2]"
