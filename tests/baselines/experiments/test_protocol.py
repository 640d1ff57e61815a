"""The guarantees of protocol 2, with real jobs on episodes of one slot."""

import dataclasses
import json

import numpy as np
import pytest

import gfnoma_env
from gfnoma_baselines import cli
from gfnoma_baselines.experiments import benchmark
from gfnoma_baselines.experiments.benchmark import PROTOCOL, algorithms, job, transfer
from gfnoma_baselines.experiments.benchmark.results import read_results

pytestmark = pytest.mark.usefixtures("no_figures", "short_searches")


def run_benchmark(algorithm, scenario="layered", settings=None, **options):
    settings = {"max_cycles": 1} | (settings or {})
    outcome = benchmark.run(algorithm, scenario, settings=settings, **{"seeds": 1} | options)
    assert not outcome.failures
    return outcome


def get_entries(board):
    return {entry.label: entry for entry in board.entries if not entry.is_reference}


def test_scale_does_not_depend_on_algorithms_or_seeds(user_module):
    alone = run_benchmark("random", "poisson", {"arrival_rate": 4}, out="a")
    joint = run_benchmark(["rule", "aloha"], "poisson", {"arrival_rate": 4}, out="b", first_seed=7)
    assert alone.leaderboards[0].normalization == joint.leaderboards[0].normalization
    assert alone.leaderboards[0].normalization.best_policy == "the central scheduler"


def test_config_with_an_observation_that_the_scheduler_rejects_has_a_scale(user_module):
    (board,) = run_benchmark("random", "poisson", {"observation": "rates"}).leaderboards
    assert board.normalization.best_policy == "the central scheduler"


def test_sorting_across_agents_gains_only_if_declared_and_is_then_listed_apart(user_module):
    for declare in (False, True):
        name = f"{user_module}:sort_agents"
        outcome = run_benchmark(name, "poisson", hyperparameters={"declare": declare})
    undeclared, declared = get_entries(outcome.leaderboards[0]).values()
    assert (undeclared.unranked_because, declared.unranked_because) == ("", "centralised")
    assert undeclared.result.runs[0].value < 0.8 * declared.result.runs[0].value


def test_overrun_is_shown_and_not_ranked(user_module):
    name = f"{user_module}:count_steps"
    for num_cells in (1, 64):
        outcome = run_benchmark(name, budget=5e-5, hyperparameters={"num_cells": num_cells})
    entries = get_entries(outcome.leaderboards[0]).values()
    assert [(e.result.runs[0].used_slots, e.unranked_because) for e in entries] == [
        (100, ""),
        (6400, "over budget"),
    ]
    assert "6,400" in str(outcome)


def test_grid_records_hyperparameters_and_keeps_weights(user_module, tmp_path, capsys):
    options = "--scenario layered --set max_cycles=1 --seeds 1 --workers 1 --out out"
    arguments = f"--algorithm {user_module}:use_level --grid level=[7,2] --hyperparameters note=x"
    cli.main(f"benchmark {arguments} {options}".split())
    output = capsys.readouterr().out
    assert "use_level (level tuned, note=x)" in output
    (selected,) = (line for line in output.splitlines() if line.endswith("selected"))
    assert "level=2" in selected  # Two devices at level 7 exceed the sub-channel's power limit.
    weights = {
        json.dumps(read_results(path)[0].hyperparameters): (
            path.with_suffix("") / "weights.txt"
        ).read_text()
        for path in tmp_path.glob("out/jobs/*/*.json")
    }
    assert weights == {'{"note": "x", "level": 7}': "100 7", '{"note": "x", "level": 2}': "100 2"}


def test_hyperparameters_reach_a_built_in_algorithm(user_module):
    outcome = run_benchmark(["aloha", "random"], "poisson", hyperparameters={"probability": 0})
    aloha, random = outcome.results
    assert (aloha.settings["probability"], aloha.runs[0].value) == (0, 0)
    assert (aloha.label, random.label) == ("aloha (probability=0)", "random")


def test_remote_job_returns_its_files(user_module, tmp_path):
    task = dataclasses.replace(PROTOCOL["layered"], episodes=16)
    spec = algorithms.make_spec(algorithms.load_algorithm(f"{user_module}:use_level"), task)
    remote_job = job.BenchmarkJob(task, spec, 3)
    remote_job.write_result(remote_job.run(), tmp_path / "job.json")
    assert (tmp_path / "job/weights.txt").read_text() == "3 0"


def test_report_covers_the_directory_and_never_merges_other_code(user_module, tmp_path):
    name = f"{user_module}:use_min_power"
    run_benchmark(name, seeds=2)
    run_benchmark(name, settings={"noise_dbm": -80})
    boards = run_benchmark("random", first_seed=5).leaderboards
    seeds = [
        {k: [r.seed for r in e.result.runs] for k, e in get_entries(b).items()} for b in boards
    ]
    assert seeds == [{name: [100, 101], "random": [5]}, {name: [100]}]
    assert [board.name for board in boards] == ["layered", "layered_2"]
    with (tmp_path / f"{user_module}.py").open("a") as file:
        file.write("# edited")
    outcome = run_benchmark(name, first_seed=9)
    current, older = (get_entries(board)[name] for board in outcome.leaderboards)
    assert [run.seed for run in current.result.runs] == [9]
    assert older.unranked_because == "older code"
    assert outcome.omitted_counts == {"superseded by a run of other code": 2}


@pytest.mark.parametrize("scenario", ["anonymous", "freshness", "factory"])
def test_transferred_policy_equals_one_written_for_the_variant(scenario):
    trained = gfnoma_env.scenario(scenario, max_cycles=10)

    class CountingPolicy:
        def __init__(self, config):
            self.config, self.layout = config, gfnoma_env.observation_layout(config)

        def reset(self):
            self.count = 0

        def __call__(self, observations):
            assert observations.shape[1] == self.config.num_agents
            distance = observations[..., self.layout["distance"]][..., 0]
            self.count += observations[..., self.layout["failures"]].sum(-1).astype(int) + 1
            return (self.count + (distance * 1000).astype(int)) % self.config.num_actions

    variants = transfer.make_variant_configs(trained)
    ratios = [config.num_devices / trained.num_devices for config in variants.values()]
    assert ratios == [0.5, 1.5, 1, 1]
    for config in variants.values():
        transferred = transfer.TransferredPolicy(CountingPolicy(trained), trained, config)
        actual, expected = (
            gfnoma_env.evaluate(policy, config, episodes=5, decentralized=is_transferred)
            for policy, is_transferred in ((transferred, True), (CountingPolicy(config), False))
        )
        assert expected.throughput_bps.mean > 0
        np.testing.assert_equal(actual.episode_throughput_bps, expected.episode_throughput_bps)
