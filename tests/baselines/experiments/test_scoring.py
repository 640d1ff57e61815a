"""Scores, rankings and exports, from synthetic results."""

import dataclasses

import numpy as np
import pytest

from gfnoma_baselines.experiments.benchmark import (
    PROTOCOL,
    aggregation,
    marl_eval,
    plots,
    scoring,
    tables,
)
from gfnoma_baselines.experiments.benchmark.results import Result, RunMetrics


def make_result(algorithm, values, slots=0, scenario="poisson", **fields):
    runs = (
        RunMetrics(seed, x, x, ((0, 10.0), (slots, x)) * bool(slots), None, (), None, 0, **fields)
        for seed, x in enumerate(values, start=100)
    )
    budget = slots / PROTOCOL[scenario].total_slots if slots else 1.0
    return Result(scenario, algorithm, slots, (), {}, {}, tuple(runs), budget=budget)


def make_references(scenario="poisson", zero=10, one=30):
    best = "optimum" if scenario in ("layered", "paper") else "central_scheduler"
    return [make_result("aloha", [zero], 0, scenario), make_result(best, [one], 0, scenario)]


def rank_values(scenario, values_by_algorithm, zero=10, one=30):
    results = [make_result(name, x, 8, scenario) for name, x in values_by_algorithm.items()]
    return scoring.rank_results(PROTOCOL[scenario], results, make_references(scenario, zero, one))


def get_scores(board):
    return {entry.label: entry.iqm.mean for entry in board.entries if not entry.is_reference}


def test_score_does_not_depend_on_the_other_algorithms():
    assert get_scores(rank_values("poisson", {"a": [20]})) == {"a": 0.5}
    others = {"b": [50], "aloha": [14], "central_scheduler": [12]}
    assert get_scores(rank_values("poisson", {"a": [20]} | others))["a"] == 0.5


def test_rerun_with_the_same_budget_replaces_the_reference_entry():
    reference = [*make_references(), make_result("a", [20], 8), make_result("b", [14], 8)]
    results = [make_result("a", [50], 8), make_result("b", [11], 4)]
    board = scoring.rank_results(PROTOCOL["poisson"], results, reference)
    labels = [entry.label for entry in board.entries if entry.result.total_slots]
    assert labels == ["a", "b (reference)", "b"]


def test_lower_age_is_better_with_and_without_a_scale():
    values = {"stale": [20], "fresh": [10]}
    scaled, raw = (
        rank_values("freshness", values, 15, 5),
        rank_values("freshness", values, 15, 14.9),
    )
    assert list(get_scores(scaled).items()) == [("fresh", 0.5), ("stale", -0.5)]
    assert list(get_scores(raw).items()) == [("fresh", 10), ("stale", 20)]
    assert "The raw measure, because" in tables.make_scenario_table(raw).caption
    assert aggregation.compare_pairs([raw])["freshness"]["fresh", "stale"].mean == 1


def test_overall_rank_trims_no_scenario_and_counts_each_cell_once():
    brittle_scores = {"layered": 1, "paper": 0.8, "poisson": 1, "sensor": 1, "massive": -0.98}
    boards = [
        rank_values(name, {"brittle": [score] * 5, "robust": [0.7] * 5}, 0, 1)
        for name, score in brittle_scores.items()
    ]
    rows = {row.label: row for row in aggregation.aggregate_scenarios(boards)}
    assert list(rows).index("robust") < list(rows).index("brittle")
    assert rows["brittle"].score.mean == pytest.approx((0.9 + 1 + 1 - 0.98) / 4)
    assert rows["brittle"].worst_scenario == "massive"


def test_grid_point_is_selected_on_the_validation_split():
    results = [
        dataclasses.replace(
            make_result("a", [value], 8, validation_value=validation_value),
            hyperparameters={"gamma": gamma},
            tuned=("gamma",),
        )
        for gamma, value, validation_value in ((0.1, 29, 15), (0.5, 20, 16), (0.9, 25, 14))
    ]
    board = scoring.rank_results(PROTOCOL["poisson"], results, make_references())
    assert get_scores(board) == {"a (gamma tuned)": 0.5}


def test_marl_eval_document_is_rectangular():
    boards = [
        rank_values("poisson", {"a,b": [20, 30], "c": [10, 10, 10], "poisson_only": [9, 9]}),
        rank_values("sensor", {"a,b": [12, 14], "c": [10, 10]}),
    ]
    tasks = marl_eval.build_document(boards)["gfnoma"]
    assert list(tasks) == ["poisson", "sensor"]
    for algorithms in tasks.values():
        assert {name: list(runs) for name, runs in algorithms.items()} == {
            name: ["run_1", "run_2"] for name in ("a;b", "c")
        }
    run = tasks["poisson"]["a;b"]["run_2"]
    assert list(run) == [*(f"step_{number}" for number in range(1, 12)), "absolute_metrics"]
    assert run["step_6"] == {"step_count": 4, "score": [0.5], "value": [20]}
    assert run["absolute_metrics"] == {"score": [1], "value": [30]}


def test_results_of_another_protocol_budget_are_never_merged_or_ranked():
    current = make_result("a", [20], PROTOCOL["poisson"].total_slots)
    stale = dataclasses.replace(make_result("a", [30], 8), budget=1.0)
    reference = [*make_references(), dataclasses.replace(stale, algorithm="b")]
    board = scoring.rank_results(PROTOCOL["poisson"], [current, stale], reference)
    assert {e.label: e.unranked_because for e in board.entries if e.result.total_slots} == {
        "a": "",
        "a [8 slots]": "stale budget",
        "b (reference)": "stale budget",
    }


def test_curves_with_different_points_are_interpolated():
    coarse = make_result("a", [30, 30], 8)
    fine = dataclasses.replace(coarse.runs[0], curve=((0, 10.0), (4, 30.0), (8, 30.0)))
    result = dataclasses.replace(coarse, runs=(fine, coarse.runs[1]))
    board = scoring.rank_results(PROTOCOL["poisson"], [result], make_references())
    line = plots.draw_curves([board]).axes[0].lines[0]
    np.testing.assert_allclose(line.get_xydata(), [(0, 0), (4, 0.75), (8, 1)])
