"""The paper's reproduction at a minimal budget: its files, statistics and job cache."""

import csv
import functools
import json
import types

import numpy as np
import pytest
from matplotlib.figure import Figure
from PIL import Image
from scipy import stats

import gfnoma_env
from gfnoma_baselines import power_pool
from gfnoma_baselines.cli import main, reproduce
from gfnoma_baselines.experiments import plotting
from gfnoma_baselines.experiments.job_cache import JobCache
from gfnoma_baselines.experiments.paper import figures, runner, sweeps
from gfnoma_baselines.experiments.paper.common import LAYERED, compute_optimum_kbps, scale_bandwidth
from gfnoma_baselines.experiments.paper.comparisons import find_best_pairing
from gfnoma_baselines.experiments.paper.panel import Panel, Plot, Series
from gfnoma_baselines.experiments.paper.runner import Experiment, ExperimentRunner
from gfnoma_baselines.open_loop import selection
from gfnoma_env import InputError
from gfnoma_env.search import elimination, optimum

BUDGET = 2e-4
SHORT_EPISODES = LAYERED.replace(max_cycles=2)


def read_rows(path):
    with path.open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


def make_runner(directory, seed_count, workers=1):
    return ExperimentRunner(JobCache(directory, workers), seed_count, BUDGET)


@pytest.fixture
def few_samples(monkeypatch):
    """Shorten evaluations and searches, and remove their results from the optimum's cache."""
    evaluate = functools.partial(gfnoma_env.evaluate, episodes=16, max_cycles=2)
    monkeypatch.setattr(runner, "gfnoma_env", types.SimpleNamespace(evaluate=evaluate))
    monkeypatch.setattr(elimination, "_ROUND_DRAWS", (32, 512))
    monkeypatch.setattr(optimum, "_SCORING_DRAWS", 1 << 14)
    monkeypatch.setattr(selection, "ROUND_AGENT_SLOTS", 1 << 20)
    for name in ("best_pool", "best_fixed_power"):
        monkeypatch.setattr(power_pool, name, functools.cache(getattr(power_pool, name)))
    for name in ("extract_pool", "evaluate_pool"):
        shortened = functools.partial(getattr(power_pool, name), episodes=16)
        monkeypatch.setattr(power_pool, name, shortened)

    def search_one_level(config):
        return compute_optimum_kbps(config.replace(power_levels_w=[0.1]))

    monkeypatch.setattr(sweeps, "compute_optimum_kbps", search_one_level)
    yield
    optimum.clear_optimum_cache()


@pytest.mark.usefixtures("few_samples")
def test_all_twelve_panels(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(reproduce, "_QUICK_BUDGET", BUDGET)
    options = ["--quick", "--seeds", "1", "--workers", "1", "--out", str(tmp_path)]
    main(["reproduce", *options])
    assert "\n0 cached jobs were reused" in capsys.readouterr().out
    assert len(figures.PANELS) == 12
    rows = {name: read_rows(tmp_path / f"fig{name}.csv") for name in figures.PANELS}
    for name in figures.PANELS:
        with Image.open(tmp_path / f"fig{name}.png") as image:
            assert len(image.getcolors()) > 20
        assert all(float(row["mean"]) >= 0 for row in rows[name][:4])

    def get_means(panel, series):
        return [float(row["mean"]) for row in rows[panel] if row["series"] == series]

    gain = get_means("8b", "8 devices, exact: gain over all at 0.9 W (%)")
    assert gain == pytest.approx([20], abs=2)
    assert get_means("10b", "best NOMA over best OMA in pairs (%)") == pytest.approx([43], abs=2)

    records = [json.loads(path.read_text()) for path in tmp_path.glob("runs/*.json")]
    designs = {record["run"]["algorithm"]: record for record in records if "pool_w" in record}
    assert get_means("9b", "DDQN") == designs["ddqn"]["pool_w"]
    assert get_means("9b", "random policy") == designs["random"]["pool_w"]
    assert get_means("9b", "random policy: policy itself (% of best pool)")[0] < 50
    expected = json.loads(json.dumps(power_pool.design_settings(LAYERED)))
    del expected["total_slots"]
    assert expected.items() <= designs["ddqn"]["run"]["settings"].items()
    deployed = {tuple(record["run"]["config"]["power_pool_w"] or ()) for record in records}
    assert deployed == {(), tuple(designs["ddqn"]["pool_w"])}
    summary = [row for row in rows["10a"] if row["series"].startswith("DDQN, with the pool, ")]
    assert float(summary[-1]["mean"]) == get_means("10a", "DDQN, with the pool")[-1]

    main(["reproduce", "6a", *options])
    assert "\n3 cached jobs were reused" in capsys.readouterr().out


@pytest.mark.parametrize("name", ["fig5a.png", "fig5b.csv"])
def test_user_file_is_never_replaced(tmp_path, name):
    (tmp_path / name).write_text("user content")
    with pytest.raises(SystemExit, match=f"{name} was not written by gfnoma"):
        main(["reproduce", "5", "--out", str(tmp_path)])
    assert (tmp_path / name).read_text() == "user content"
    assert not (tmp_path / "runs").exists()


def test_panel_without_a_manifest_is_replaced(tmp_path, monkeypatch):
    (tmp_path / "fig5a.csv").write_text("plot,series,x_axis,x,y_axis,mean,low,high\n,old,,,,1,,\n")
    (tmp_path / "fig5a.png").write_bytes(plotting.encode_png(Figure((1, 1))))
    panel = Panel([Plot("p", "x", [Series("new", [1], np.ones(1), "C0")])], {"exact": 3.0})
    monkeypatch.setitem(figures.PANELS, "5a", lambda _: panel)
    main(["reproduce", "5a", "--out", str(tmp_path)])
    assert [row["series"] for row in read_rows(tmp_path / "fig5a.csv")] == ["new", "exact"]


def test_completed_jobs_survive_an_interrupt(tmp_path, monkeypatch):
    trained_seeds, train = [], runner.train

    def interrupt_second_call(*arguments, seed, **settings):
        trained_seeds.append(seed)
        if len(trained_seeds) == 2:
            raise KeyboardInterrupt
        return train(*arguments, seed=seed, **settings)

    monkeypatch.setattr(runner, "train", interrupt_second_call)
    experiment = Experiment("ddqn", SHORT_EPISODES)
    with pytest.raises(KeyboardInterrupt):
        make_runner(tmp_path / "a", 3).run_experiment(experiment)
    resumed = make_runner(tmp_path / "a", 3).run_experiment(experiment)
    assert trained_seeds == [0, 1, 1, 2]
    expected = make_runner(tmp_path / "b", 3).run_experiment(experiment)
    assert np.array_equal(resumed["curve_kbps"], expected["curve_kbps"])
    assert len(set(resumed["kbps"])) == 3

    next(tmp_path.glob("a/*.json")).write_text("{}")
    repaired = make_runner(tmp_path / "a", 3).run_experiment(experiment)
    assert len(trained_seeds) == 4 + 3 + 1
    assert np.array_equal(repaired["kbps"], expected["kbps"])


def test_spawned_workers_match_in_process_results(tmp_path):
    experiment = Experiment("dqn", SHORT_EPISODES)
    expected, actual = (
        make_runner(tmp_path / str(workers), 2, workers).run_experiment(experiment)
        for workers in (1, 2)
    )
    assert actual["loss"].size
    assert np.array_equal(actual["loss"], expected["loss"])


def test_bands_are_student_intervals_over_seeds():
    values = np.array([[1.0, 5], [2, 7], [6, 9]])
    panel = Panel([Plot("p", "x", [Series("s", [1, 2], values, "C0")])], {"exact": 3.0})
    first, _, exact = panel.make_csv_rows()
    expected = stats.t.interval(0.95, 2, 3, stats.sem(values[:, 0]))
    assert (first["low"], first["high"]) == pytest.approx(expected, rel=1e-3)
    assert (exact["mean"], exact["low"]) == (3.0, None)


def test_scale_bandwidth_preserves_noise_density_and_minimum_bit_rate():
    config = scale_bandwidth(LAYERED, 2500)
    assert config.noise_w[0] / LAYERED.noise_w[0] == pytest.approx(0.25)
    assert config.min_rate_bps_hz == 4


def test_best_oma_pairing():
    config = LAYERED.replace(access="oma")
    actions = find_best_pairing(config)
    assert np.bincount(gfnoma_env.decode_actions(config, actions).subchannel).tolist() == [2] * 4
    report = gfnoma_env.evaluate(
        lambda o: np.tile(actions, (len(o), 1)), config, with_optimum=False
    )
    assert report.spectral_efficiency_bps_hz.mean == pytest.approx(26.8, abs=0.1)


def test_select_panels_accepts_common_spellings():
    assert figures.select_panels(["10", "Fig. 5(a)", "10b"]) == ["10a", "10b", "5a"]
    with pytest.raises(InputError, match="Unknown figure '11'"):
        figures.select_panels(["11"])
