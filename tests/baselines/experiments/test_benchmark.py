"""The benchmark from end to end, with user functions and small budgets."""

import csv
import json
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest

import gfnoma_baselines
import gfnoma_env
from gfnoma_baselines import cli
from gfnoma_baselines.experiments import benchmark
from gfnoma_baselines.experiments.benchmark import protocol, report
from gfnoma_baselines.experiments.benchmark.results import encode_results, read_results
from gfnoma_env import Config, InputError

ONE_SLOT = {"max_cycles": 1}
PROTOCOL_1_OUTPUT = Path(__file__).parent / "data/protocol_1"
"""Written by release 0.1.0: independent_q and random on sensor, with --seeds 1 --budget 0.01."""

pytestmark = pytest.mark.usefixtures("short_searches")


def read_rows(path):
    return list(csv.DictReader(path.read_text().splitlines()))


def test_command_scores_a_user_function_beside_the_reference(user_module, tmp_path, capsys):
    out, label = tmp_path / "results/benchmark", f"{user_module}:train"
    cli.main(f"benchmark --algorithm {label} --scenario layered --seeds 2 --workers 1".split())
    assert sys.modules[user_module].calls == [(100, 2_000_000), (101, 2_000_000)]
    output = capsys.readouterr().out
    assert label in output
    assert "0 cached jobs were reused" in output
    summary = {row["algorithm"]: row for row in read_rows(out / "summary.csv")}
    assert float(summary[label]["score"]) == pytest.approx(1, abs=1e-3)
    assert summary[label]["one_is"] == "the optimum"
    assert summary[label]["privileges"] == "'=the answer"
    assert float(summary["aloha (reference)"]["score"]) == pytest.approx(0, abs=0.01)
    curve = {
        int(row["slots"]): float(row["score"])
        for row in read_rows(out / "curves.csv")
        if row["algorithm"] == label
    }
    assert list(curve) == [0, 100_000, *range(200_000, 2_000_001, 200_000)]
    runs = {row["algorithm"]: row for row in read_rows(out / "runs.csv")}
    aloha_value = float(runs["aloha (reference)"]["value"])
    assert curve[800_000] == pytest.approx(-aloha_value / (382.4 - aloha_value), rel=0.05)
    assert curve[1_000_000] == pytest.approx(1, abs=1e-3)
    pairs = {(row["algorithm"], row["other"]): row for row in read_rows(out / "improvement.csv")}
    assert float(pairs[label, "aloha (reference)"]["probability"]) == 1
    page = (out / "report.md").read_text(encoding="utf-8")
    assert {path.name for path in out.glob("[!.]*.*")} == set(report.REPORT_FILES)
    assert "| 100-101 |" in page
    assert f"numpy {np.__version__}" in page
    assert (out / "scores.pdf").read_bytes().startswith(b"%PDF")
    for name in report.REPORT_FILES[1:]:
        assert f"({name})" in page
        assert (out / name).stat().st_size > 200


def test_errors_of_user_functions_are_reported(
    user_module, tmp_path, monkeypatch, no_report, capsys
):
    monkeypatch.setenv("HOME", str(tmp_path))
    names = " ".join(f"{user_module}:{f}" for f in ("return_none", "call_exit", "exceed_budget"))
    options = "--scenario layered --seeds 1 --workers 1 --set max_cycles=1 --out ~/results"
    with pytest.raises(SystemExit, match=r"failures\.txt"):
        cli.main(f"benchmark --algorithm {names} --algorithm minimax_q {options}".split())
    output = capsys.readouterr().out
    for cause in ("must be a policy", "SystemExit: 3", "from 0 to 2,000,000", "Skipped minimax_q"):
        assert cause in output


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--algorithm ipo", "Did you mean 'ippo'"),
        ("--algorithm absent_module:train", "Cannot import 'absent_module'"),
        ("--algorithm absent.py:train", "no file absent.py"),
        ("--algorithm {}:absent", "has no function 'absent'"),
        ("--algorithm {}:take_one_argument", r"takes \(config\), but must be train\(config, seed"),
        ("--scenario jammer", "'jammer' has primary users or jammers, so it is a game"),
        ("--scenario layered --set num_jammers=1 --set max_cycles=1", "it is a game"),
        ("--scenario sensors", "Did you mean 'sensor'"),
        ("--set scenario=sensor", "cannot change the scenario"),
        ("--seeds 0", "seeds is 0"),
        ("--workers 0", "workers is 0"),
        ("--budget nan", "budget is nan"),
        ("--hyperparameters gamma=0.5", "require an algorithm"),
        ("--algorithm ippo --hyperparameters gama=0.5", "Did you mean 'gamma'"),
        ("--algorithm ippo --grid gamma=[0.5,7]", "gamma is 7"),
        ("--algorithm ippo --grid gamma=0.5", "non-empty list"),
        ("--algorithm ippo --grid gamma=[0] --hyperparameters gamma=0", "in both"),
        ("--algorithm ippo --hyperparameters total_slots=5", "with budget"),
        ("--algorithm {}:use_level --hyperparameters levl=5", "Did you mean 'level'"),
        ("--publish .", "not a clone"),
    ],
)
def test_invalid_input_is_rejected_before_any_write(user_module, tmp_path, arguments, message):
    with pytest.raises(SystemExit, match=message):
        cli.main(["benchmark", *arguments.format(user_module).split()])
    assert not (tmp_path / "results").exists()


def test_function_that_workers_cannot_import_is_rejected():
    with pytest.raises(InputError, match="top level"):
        benchmark.run(lambda config, seed, total_slots: None)


@pytest.mark.parametrize("stem", ["my-algo", "algo v1.2"])
def test_file_name_need_not_be_an_identifier(user_module, tmp_path, no_report, stem):
    path = (tmp_path / f"{user_module}.py").rename(tmp_path / f"{stem}.py")
    outcome = benchmark.run(f"{path.name}:use_min_power", "layered", seeds=1, settings=ONE_SLOT)
    assert not outcome.failures
    assert outcome.results[0].algorithm == f"{stem}:use_min_power"


def test_config_is_ranked_by_its_reward(user_module, no_figures):
    config = Config(reward=lambda outcome: -outcome.power_w, **ONE_SLOT)
    name = f"{user_module}:use_min_power"
    outcome = benchmark.run([name, "optimum", "random"], config, seeds=1)
    (leaderboard,) = outcome.leaderboards
    values = {entry.label: entry.result.runs[0].value for entry in leaderboard.entries}
    assert values[leaderboard.entries[0].label] == values[name]
    assert values[name] == pytest.approx(-8 * 0.1)
    assert values["random"] == pytest.approx(-sum(config.power_levels_w), rel=0.02)
    assert "reward per slot" in str(outcome)


def test_tasks_from_configs_and_overrides():
    configs = [Config(), Config(num_devices=60), Config(reward="packets"), Config(num_devices=60)]
    tasks = protocol.make_tasks([*configs, Config(energy_price=0.1)], 1, {})
    assert [(task.scenario, task.total_slots, task.objective.unit) for task in tasks] == [
        ("layered", 2_000_000, "kbit/s"),
        ("custom", 200_000, "kbit/s"),
        ("custom_2", 2_000_000, "packets per sub-channel"),
        ("custom_3", 2_000_000, "reward per slot"),
    ]
    (task,) = protocol.make_tasks(["layered"], 1, {"reward": "packets", "num_devices": 8})
    assert (task.changes, task.has_optimum) == ({"reward": "packets"}, False)


def test_learner_matches_train_on_the_scoring_episodes(tmp_path, no_report):
    outcome = benchmark.run(
        "ippo", "sensor", out=tmp_path, seeds=1, budget=0.005, settings=ONE_SLOT
    )
    run = gfnoma_baselines.train(
        "ippo", "sensor", seed=100, settings={"total_slots": 5000}, **ONE_SLOT
    )
    expected = gfnoma_env.evaluate(
        run.policy(100), run.config, seed=protocol.SCORING_SEED, decentralized=True
    )
    assert [result.algorithm for result in outcome.results] == ["ippo"]
    (metrics,) = outcome.results[0].runs
    assert metrics.value == pytest.approx(expected.packets_per_slot.mean / 3, 1e-5)
    assert (metrics.curve[0][0], metrics.curve[-1][0]) == (0, 5000)
    (weights,) = tmp_path.glob("jobs/sensor/ippo-100-*/weights.safetensors")
    np.testing.assert_equal(gfnoma_baselines.load_run(weights.parent).weights, run.weights)


@pytest.mark.parametrize("name", ["report.md", "scores.png", "failures.txt"])
def test_user_file_is_never_replaced(tmp_path, name):
    shutil.copytree(PROTOCOL_1_OUTPUT / "jobs", tmp_path / "jobs")
    (tmp_path / name).write_text("user content")
    with pytest.raises(InputError, match=f"{name} was not written by gfnoma"):
        benchmark.run("random", "layered", out=tmp_path)
    assert (tmp_path / name).read_text() == "user content"


def test_edited_report_is_kept(user_module, tmp_path, no_figures):
    options = {"scenarios": "layered", "out": "out", "seeds": 1, "settings": ONE_SLOT}
    benchmark.run("random", **options)
    (tmp_path / "out/report.md").write_text("edited")
    with pytest.raises(InputError, match="modified after gfnoma wrote it"):
        benchmark.run("random", **options)


def test_protocol_1_job_files_load_without_loss():
    paths = sorted(PROTOCOL_1_OUTPUT.glob("jobs/*/*.json"))
    assert [read_results(path)[0].algorithm for path in paths] == ["independent_q", "random"]
    for path in paths:
        assert json.loads(encode_results(read_results(path))) == json.loads(path.read_text())


def test_protocol_1_output_directory_is_usable_and_keeps_its_jobs(tmp_path, no_figures):
    out = shutil.copytree(PROTOCOL_1_OUTPUT, tmp_path / "out")
    outcome = benchmark.run("random", "sensor", out=out, seeds=1, settings=ONE_SLOT)
    assert (outcome.reused_count, outcome.failures) == (0, {})
    assert outcome.omitted_counts == {"of another protocol": 2}
    assert "independent_q," not in (out / "summary.csv").read_text()
    for path in PROTOCOL_1_OUTPUT.glob("jobs/*/*.json"):
        assert (out / path.relative_to(PROTOCOL_1_OUTPUT)).read_bytes() == path.read_bytes()
