"""Sweeps: against theory and `evaluate`, their inputs, their cache and their files."""

import csv
import dataclasses
import json
import math

import numpy as np
import pytest

import gfnoma_baselines
import gfnoma_env
from gfnoma_baselines.cli import main
from gfnoma_baselines.cli._overrides import read_overrides
from gfnoma_baselines.experiments import job_cache, sweep
from gfnoma_baselines.experiments.sweep import output, plots
from gfnoma_baselines.power_pool import Pool, evaluate_pool
from gfnoma_env import InputError
from gfnoma_env.errors import NoEffectWarning
from support.manual import ROOT

TEMPLATE = ROOT / "examples" / "nbiot.toml"
CELL = gfnoma_env.scenario("poisson", num_devices=16, arrival_rate=4, max_cycles=10)
COLLISION_CELL = CELL.replace(
    num_subchannels=1, access="collision", power_levels_w=[0.9], noise_dbm=-200
)
POOL = Pool((0.9, 0.9, 0.1, 0.1), CELL.replace(allow_idle=False))
FIXED_POWER = ("fixed_power", {"power_w": 0.9})


@pytest.fixture
def skip_plots(monkeypatch):
    """Replace the rendering of figures, which takes seconds, by empty files."""
    for name in ("draw_metric", "draw_latency"):
        monkeypatch.setattr(plots, name, lambda *_: plots.Figure())
    for name in ("encode_png", "encode_pdf"):
        monkeypatch.setattr(f"gfnoma_baselines.experiments.plotting.{name}", lambda *_: b"")


def run_sweep(policies=(POOL,), setting="arrival_rate", values=(2, 4), scenario=CELL, **options):
    return sweep.run(setting, values, policies, scenario, **{"episodes": 8} | options)


def read_rows(path):
    with path.open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


def test_collision_aloha_follows_the_closed_form():
    """With 95% coverage, more than 3 of 20 intervals miss with a probability of 1.6%."""
    loads = np.array([0.25, 0.5, 1, 2, 4])
    cell = COLLISION_CELL.replace(num_devices=24, allow_idle=False)
    sweeps = (
        sweep.run("arrival_rate", loads, ["aloha"], cell, seed=seed, episodes=2000)
        for seed in range(4)
    )
    curves = [result.get_estimates("aloha", "packets_per_slot") for result in sweeps]
    (mean, low, high), expected = np.stack(curves, axis=1), loads * np.exp(-loads)
    assert ((low < expected) & (expected < high)).sum() >= 17
    assert (high - low).max() < 0.02
    assert mean.mean(0) == pytest.approx(expected, abs=0.005)


def test_template_is_the_intended_cell():
    overrides = read_overrides(None, None, TEMPLATE, [])
    config = gfnoma_env.scenario(overrides.scenario, **overrides.env)
    assert -10 * math.log10(config.path_gain(1000)) == pytest.approx(126.9)
    assert config.noise_dbm == pytest.approx(-127.2, abs=0.05)
    assert max(config.power_levels_w) == pytest.approx(0.2, abs=1e-3)
    assert (config.max_subchannel_power_w, config.rate_model) == (None, "fixed")
    areas = np.diff(np.square([config.min_distance_m, *config.layer_bounds_m[1:]]))
    assert areas == pytest.approx(areas.mean(), rel=5e-3)


def test_points_equal_separate_evaluations():
    run = gfnoma_baselines.train("fixed_power", CELL, settings=FIXED_POWER[1])
    result = run_sweep({"pool": POOL, "run": run, "comparator": FIXED_POWER}, seed=3)
    for index, config in enumerate(result.configs):
        report = gfnoma_env.evaluate(run.policy(), config, seed=3, episodes=8)
        pool_report = evaluate_pool(POOL, config, seed=3, episodes=8)
        for label, expected in {"pool": pool_report, "run": report, "comparator": report}.items():
            metrics = result.results[label][index].metrics
            assert metrics["goodput_bps"] == expected.goodput_bps
            assert metrics["failure_rate_per_layer.3"] == expected.failure_rate_per_layer[3]
    assert "Held fixed: pool, run." in result.notes


def test_aloha_is_tuned_at_each_point():
    """On a collision channel the best transmit probability is min(1, 1 / G)."""
    result = run_sweep(
        ["aloha"], values=[0.5, 4], scenario=COLLISION_CELL, reward="packets", episodes=1000
    )
    means = result.get_estimates("aloha", "packets_per_slot")[0]
    assert means == pytest.approx([0.5 * math.exp(-0.5), math.exp(-1)], abs=0.015)


@pytest.mark.slow
def test_full_tuning_equals_training():
    result = run_sweep(["aloha"], values=[4], full_tuning=True)
    report = gfnoma_env.evaluate(gfnoma_baselines.train("aloha", CELL).policy(), CELL, episodes=8)
    assert result.results["aloha"][0].metrics["throughput_bps"] == report.throughput_bps


def test_objective_reaches_only_the_power_control_comparators():
    result = run_sweep([FIXED_POWER, POOL], objective="max_min")
    assert "objective=max_min" in result.results["fixed_power (power_w=0.9)"][0].parameters
    assert result.notes[0].startswith("Tuned at each point, for max_min: fixed_power")


def test_stateful_callable_restarts_at_each_point():
    rng = np.random.default_rng(0)

    def sample_actions(observations):
        return rng.integers(CELL.num_actions, size=observations.shape[:2])

    result = run_sweep([sample_actions], "energy_price", [0, 1])
    first, second = result.get_estimates("sample_actions", "throughput_bps")[0]
    report = gfnoma_env.evaluate(sample_actions, CELL, episodes=8)
    assert first == second == report.throughput_bps.mean


@pytest.mark.parametrize(
    ("setting", "values", "expected"),
    [
        ("arrival_rate", [4, 1, 4.0, 2], (1, 2, 4)),
        ("max_sic_depth", [None, 1], (1, None)),
        ("traffic", ["saturated", "poisson"], ("saturated", "poisson")),
        ("power_levels_dbm", [[20], [0, 10], (20,)], ((20,), (0, 10))),
    ],
)
def test_values_are_sorted_and_distinct(setting, values, expected):
    overrides = {"arrival_rate": 3} if setting == "traffic" else {}
    result = run_sweep(["random"], setting, values, **overrides)
    assert result.values == tuple(getattr(c, setting) for c in result.configs) == expected
    assert len(set(result.get_estimates("random", "throughput_bps")[0])) == len(expected)


def test_hyperparameter_is_swept_beside_a_constant_policy():
    result = run_sweep(["fixed_power", POOL], "power_w", [0.9, 0.1])
    assert [r.parameters.split()[1] for r in result.results["fixed_power"]] == [
        "power_w=0.1",
        "power_w=0.9",
    ]
    assert "power_w has no effect on any metric of pool." in result.notes


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"values": [2, -1]}, "At arrival_rate=-1"),
        ({"values": []}, "values is"),
        ({"setting": "arival_rate"}, "Did you mean 'arrival_rate'"),
        ({"setting": "queue_size"}, "queue_size has no effect when deadline_slots is 1"),
        ({"arrival_rate": 3}, "arrival_rate is swept"),
        ({"setting": "num_layers", "values": [2, 3]}, "pool cannot be evaluated at any value"),
        ({"policies": ["ddqn"]}, "ddqn is a learner"),
        ({"policies": ["alhoa"]}, "Did you mean 'aloha'"),
        ({"policies": ["aloha", "aloha"]}, "Two policies are named"),
        ({"policies": [("aloha", {"probabilty": 1})]}, "Did you mean 'probability'"),
        ({"objective": "max_min"}, "objective has no effect"),
        ({"policies": "aloha"}, "a list of"),
        ({"metrics": ["delivery_per_layer.4"]}, "Unknown metric"),
        ({"policies": [POOL, Pool((0.5,) * 4, gfnoma_env.Config())], "scenario": None}, "differ"),
    ],
)
def test_invalid_input_is_rejected_before_any_work(tmp_path, arguments, message):
    with pytest.raises(InputError, match=message):
        run_sweep(**arguments, out=tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_override_is_reported_only_if_no_point_uses_it():
    run_sweep(setting="deadline_slots", values=[1, 4], queue_size=4)
    with pytest.warns(NoEffectWarning, match="queue_size has no effect"):
        run_sweep(queue_size=4)


def test_run_keeps_its_pool_and_skips_other_layouts():
    run = gfnoma_baselines.train("random", POOL.config, power_pool_w=POOL.power_w)
    result = run_sweep([run], "num_subchannels", [2, 4])
    skipped, evaluated = result.results["random"]
    assert skipped.status.startswith("skipped: The run was trained with the actions")
    assert f"random at num_subchannels=2 {skipped.status}" in result.notes
    expected = gfnoma_env.evaluate(run.policy(), run.config, episodes=8)
    assert evaluated.metrics["goodput_bps"] == expected.goodput_bps


def test_anonymous_run_transfers_to_other_device_counts():
    cell = gfnoma_env.scenario("anonymous", max_cycles=10, access="collision", noise_dbm=-200)
    run = gfnoma_baselines.train("random", cell)
    result = run_sweep([run], "num_devices", [3, 12], None, episodes=500)
    probability, counts = 20 / 21 / 4, np.array([3, 12])
    expected = 4 * counts * probability * (1 - probability) ** (counts - 1)
    assert result.get_estimates("random", "packets_per_slot")[0] == pytest.approx(expected, 0.05)


def test_curve_never_mixes_subchannel_assignments():
    cell = gfnoma_env.scenario(num_devices=4, max_cycles=10, power_levels_w=[0.1, 0.9])
    result = run_sweep([POOL], "redraw_positions", ["slot", "episode"], cell)
    assert all("subchannels=random" in r.parameters for r in result.results["pool"])


def test_share_of_optimum_equals_that_of_evaluate():
    cell = gfnoma_env.scenario(num_devices=4, max_cycles=10, power_levels_w=[0.1, 0.9])
    result = run_sweep(["random"], "noise_dbm", [-90], cell, metrics=["share_of_optimum"])
    report = gfnoma_env.evaluate(gfnoma_baselines.train("random", cell).policy(), cell, episodes=8)
    share = result.results["random"][0].metrics["share_of_optimum"]
    assert share == pytest.approx(report.share_of_optimum)


def test_cache_follows_the_pool_the_run_and_the_source(tmp_path, monkeypatch, skip_plots):
    run = gfnoma_baselines.train("fixed_power", CELL, settings=FIXED_POWER[1])
    first = run_sweep([POOL, run], out=tmp_path)
    table = (tmp_path / "sweep.csv").read_bytes()
    assert (first.reused_job_count, run_sweep([POOL, run], out=tmp_path).reused_job_count) == (0, 4)
    assert (tmp_path / "sweep.csv").read_bytes() == table
    assert run_sweep([POOL, run], values=[2, 3, 4], out=tmp_path).reused_job_count == 4
    other_run = dataclasses.replace(run, weights=run.weights | {"level": np.array([0])})
    assert run_sweep([Pool((0.1,) * 4), other_run], out=tmp_path).reused_job_count == 0
    assert run_sweep(out=tmp_path, overwrite=True).reused_job_count == 0
    for path in tmp_path.glob("jobs/*/*.json"):
        path.write_text(json.dumps(json.loads(path.read_text()) | {"metrics": {"delivery": 1}}))
    assert run_sweep(out=tmp_path).reused_job_count == 0
    monkeypatch.setattr(job_cache, "_IMPORTED_SOURCE_DIGEST", "edited")
    monkeypatch.setattr(job_cache, "compute_source_digest", lambda: "edited")
    assert run_sweep(out=tmp_path).reused_job_count == 0


def test_users_files_are_kept_and_stale_plots_are_removed(tmp_path, skip_plots):
    (tmp_path / "delivery.png").write_text("mine")
    run_sweep(out=tmp_path, metrics=["jain_index"])
    assert (tmp_path / "jain_index.pdf").exists()
    run_sweep(out=tmp_path)
    assert not (tmp_path / "jain_index.pdf").exists()
    with pytest.raises(InputError, match=r"delivery\.png was not written by gfnoma"):
        run_sweep(out=tmp_path, metrics=["delivery"])
    (tmp_path / "sweep.csv").write_text("edited")
    with pytest.raises(InputError, match=r"sweep\.csv was modified"):
        run_sweep(out=tmp_path, overwrite=True)
    assert (tmp_path / "delivery.png").read_text() == "mine"
    assert (tmp_path / "sweep.csv").read_text() == "edited"


def test_failed_job_raises_after_the_others_are_written(tmp_path, skip_plots):
    with pytest.raises(sweep.SweepError, match=r"2 of 4 jobs failed.*ZeroDivisionError"):
        run_sweep({"=pool": POOL, "broken": lambda observations: 1 / 0}, out=tmp_path)
    rows = read_rows(tmp_path / "sweep.csv")
    assert [(row["policy"], row["status"][:6], bool(row["delivery"])) for row in rows[1:3]] == [
        ("'=pool", "ok", True),
        ("broken", "failed", False),
    ]


def test_erasures_by_the_sum_power_constraint_are_reported(tmp_path, skip_plots):
    assert "sum-power" not in str(run_sweep())
    result = run_sweep([FIXED_POWER], out=tmp_path, max_subchannel_power_w=1, episodes=400)
    # At 0.9 W, a transmission is erased if any of a Poisson number of others shares its band.
    erased = result.get_estimates("fixed_power (power_w=0.9)", "failures.power_constraint")[0]
    assert erased == pytest.approx(1 - np.exp(-np.array([2, 4]) / 4), abs=0.02)
    assert f"The sum-power constraint erased transmissions, up to {erased[1]:.1%}" in str(result)
    assert (tmp_path / "failures.power_constraint.pdf").exists()


def test_zero_loss_is_drawn_at_its_upper_limit_on_a_logarithmic_axis():
    cell = CELL.replace(num_devices=1, arrival_rate=0.5)
    result = run_sweep({"_$a": POOL}, "noise_dbm", [-200, -60], cell, episodes=200)
    mean, _, high = result.get_estimates("_$a", "packet_loss_rate")
    figure = plots.draw_metric(result, "packet_loss_rate")
    (axes,), (legend,) = figure.axes, figure.legends
    assert (mean[0], axes.get_yscale(), axes.get_xlabel()) == (0, "log", "Noise power (dBm)")
    assert axes.lines[0].get_xydata().tolist() == [[-200, high[0]]]
    assert legend.texts[0].get_text() == r" _\$a"


def test_command_writes_the_table_and_the_standard_plots(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(output, "_PNG_DPI", 30)
    for name, power_w in {"a": 0.1, "b": 0.2}.items():
        Pool((power_w,) * 6).save(f"{name}/pool.json")
    arguments = "sweep --over arrival_rate=8,2 --policy a/pool.json b --policy random --out out"
    main([*arguments.split(), "--config", str(TEMPLATE), "--episodes", "2", "--workers", "1"])
    rows = read_rows(tmp_path / "out/sweep.csv")
    assert [row["policy"] for row in rows[::2]] == ["pool", "b", "random"]
    assert [float(row["arrival_rate"]) for row in rows] == [2, 8] * 3
    for row in rows:
        assert float(row["goodput_bps"]) == pytest.approx(15e3 * float(row["packets_per_slot"]))
    latencies = read_rows(tmp_path / "out/latency_distribution.csv")
    assert [r["cumulative_fraction_of_arrived"] for r in latencies] == [r["delivery"] for r in rows]
    stems = "goodput_bps packet_loss_rate outage_per_layer latency_distribution energy_per_bit_j"
    for stem in stems.split():
        assert (tmp_path / f"out/{stem}.png").read_bytes().startswith(b"\x89PNG")
        assert (tmp_path / f"out/{stem}.pdf").read_bytes().startswith(b"%PDF")
    assert "Held fixed: pool, b, random." in capsys.readouterr().out


@pytest.mark.parametrize(
    ("over", "expected"),
    [
        ("fading=none,rayleigh", ["none", "rayleigh"]),
        ("max-sic-depth=none,1", ["1", "none"]),
        ("noise_dbm=[-80,-90]", ["-90.0", "-80.0"]),
        ("power_levels_dbm=[0,10],[20]", ["[0,10]", "[20]"]),
        ("power_levels_dbm=[[0,10], [20]]", ["[0,10]", "[20]"]),
    ],
)
def test_command_parses_values_and_distinguishes_equal_file_names(
    tmp_path, monkeypatch, skip_plots, over, expected
):
    monkeypatch.chdir(tmp_path)
    POOL.save("a/pool.json")
    POOL.save("b/pool.json")
    arguments = "--policy a/pool.json b/pool.json:subchannels=random b/pool.json --workers 1"
    main(["sweep", "--over", over, "--episodes", "2", *arguments.split()])
    rows = read_rows(tmp_path / "results/sweep/sweep.csv")
    assert [list(row.values())[1] for row in rows] == expected * 3
    labels = ["a/pool.json", "pool (subchannels=random)", "b/pool.json"]
    assert [row["policy"] for row in rows[::2]] == labels


@pytest.mark.slow
def test_worker_processes_give_the_same_results():
    policies = [POOL, "aloha", lambda observations: np.zeros(observations.shape[:2], int)]
    assert run_sweep(policies, workers=2).make_csv_rows() == run_sweep(policies).make_csv_rows()


@pytest.mark.slow
def test_run_with_a_users_network_reaches_the_workers(tmp_path, skip_plots):
    import torch

    class Network(torch.nn.Linear):
        def __init__(self, num_inputs):
            super().__init__(num_inputs, 8)

    settings = {"network": Network, "total_slots": 400, "num_cells": 8}
    run = gfnoma_baselines.train("ippo", CELL, settings=settings, out=tmp_path / "run")
    with pytest.raises(InputError, match="whose code is not stored"):
        run_sweep([tmp_path / "run"])
    result = run_sweep([tmp_path / "run"], network=Network, workers=2, out=tmp_path / "out")
    expected = gfnoma_env.evaluate(run.policy(), CELL, episodes=8)
    assert result.results["run"][1].metrics["throughput_bps"] == expected.throughput_bps
    assert (
        run_sweep([tmp_path / "run"], network=Network, out=tmp_path / "out").reused_job_count == 2
    )
