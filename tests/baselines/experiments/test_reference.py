"""The reference results match the protocol, the simulator and the leaderboard page."""

from pathlib import Path

import pytest

import gfnoma_baselines
from gfnoma_baselines.experiments.benchmark import PROTOCOL, protocol, scoring, tables
from gfnoma_baselines.experiments.benchmark.results import read_reference_results
from gfnoma_env.evaluation.evaluator import EVALUATION_SEED

LEADERBOARD_PATH = Path(__file__).parents[3] / "docs/leaderboard.md"


def read_reference(scenario):
    return {r.label: r for r in read_reference_results() if r.scenario == scenario}


def test_protocol_seeds_differ_from_the_tuning_seeds():
    seeds = {protocol.SCORING_SEED, protocol.VALIDATION_SEED, EVALUATION_SEED}
    assert len(seeds) == 3
    assert min(seeds) > 1 << 32


@pytest.mark.parametrize("scenario", PROTOCOL)
def test_reference_matches_the_protocol_and_the_leaderboard(scenario):
    task, results = PROTOCOL[scenario], read_reference(scenario)
    page = LEADERBOARD_PATH.read_text(encoding="utf-8")
    assert results.keys() == {x for x in task.algorithms if f"- {x} on {scenario}\n" not in page}
    for result in results.values():
        assert [run.seed for run in result.runs][:5] == [100, 101, 102, 103, 104]
    leaderboard = scoring.rank_results(task, list(results.values()), read_reference_results())
    for variant in task.variants.values():
        assert read_reference(variant.scenario).keys() == {"aloha", "central_scheduler"}
    assert (leaderboard.normalization.best_policy == "the optimum") == task.has_optimum
    table = tables.format_markdown(tables.make_scenario_table(leaderboard))
    assert table in page


@pytest.mark.parametrize("scenario", PROTOCOL)
def test_simulator_reproduces_the_reference_value(scenario):
    policy = gfnoma_baselines.train("random", scenario, seed=100).policy(100)
    value, _ = PROTOCOL[scenario].evaluate_policy(policy)
    assert value == pytest.approx(read_reference(scenario)["random"].runs[0].value, rel=2e-3)
