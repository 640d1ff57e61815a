"""Changed presets, warm starts, TensorBoard events, and the comparison after training."""

import dataclasses
import functools
import json
import re
import sys

import numpy as np
import pytest

import gfnoma_env
from gfnoma_baselines import load_run, train
from gfnoma_baselines.cli import _comparison, main
from gfnoma_baselines.deep.algorithms.dqn import DQN
from gfnoma_env import InputError

TINY = {"num_cells": 2, "total_slots": 16}
train_dqn = functools.partial(train, "dqn", settings=TINY, num_devices=2, max_cycles=4)


def raise_at_iteration_5(completed, *_):
    if completed == 5:
        raise KeyboardInterrupt


def change_preset(monkeypatch, **changes):
    get_defaults = DQN.get_default_settings
    monkeypatch.setattr(
        DQN, "get_default_settings", lambda *a: dataclasses.replace(get_defaults(*a), **changes)
    )


def test_hyperparameter_that_a_run_lacks_gets_the_declared_default(tmp_path, monkeypatch):
    train_dqn(out=tmp_path)
    description = json.loads((tmp_path / "run.json").read_text())
    assert description["settings"].pop("greedy") is True
    (tmp_path / "run.json").write_text(json.dumps(description))
    change_preset(monkeypatch, greedy=False)
    assert load_run(tmp_path).settings.greedy


def test_resume_keeps_the_earlier_preset_but_not_omitted_overrides(tmp_path, monkeypatch):
    expected = train_dqn()
    with pytest.raises(KeyboardInterrupt):
        train_dqn(out=tmp_path, checkpoint_s=0, progress=raise_at_iteration_5)
    change_preset(monkeypatch, hidden_sizes=(3,), learning_rate=0.5)
    with pytest.raises(InputError, match="started with total_slots=16"):
        train_dqn(out=tmp_path, resume=True, settings={"num_cells": 2})
    np.testing.assert_equal(train_dqn(out=tmp_path, resume=True).weights, expected.weights)


def test_start_from_takes_the_weights_and_the_architecture(tmp_path, monkeypatch):
    monkeypatch.setattr(_comparison.Comparison, "print_table", lambda *_: None)
    source = train_dqn(out=tmp_path / "a", seed=1, settings=TINY | {"hidden_sizes": (3, 3)})
    pairs = ["num_devices=2", "max_cycles=1", "access=oma", "num_cells=2", "total_slots=2"]
    options = ["--start-from", str(tmp_path / "a"), "--out", str(tmp_path / "b")]
    main(["train", "ddqn", *options, "--set", *pairs, "learning_rate=1e-12"])
    weights = load_run(tmp_path / "b").weights
    for name, expected in source.weights.items():
        np.testing.assert_allclose(weights[name], expected, atol=1e-9)


def test_start_from_another_kind_of_network_takes_its_hyperparameters(monkeypatch):
    source = train_dqn()
    change_preset(monkeypatch, dueling=not source.settings.dueling, learning_rate=0.5)
    assert train_dqn(start_from=source).settings == source.settings
    explicit = TINY | {"dueling": source.settings.dueling}
    assert train_dqn(start_from=source, settings=explicit).settings.learning_rate == 0.5


def assert_events_equal_metrics(directory, run):
    from tensorboard.backend.event_processing.event_file_loader import LegacyEventFileLoader

    (path,) = (directory / "tensorboard").glob("events.*")
    events = LegacyEventFileLoader(str(path)).Load()
    actual = [(e.step, x.tag, x.simple_value) for e in events for x in e.summary.value]
    assert actual == [
        (row["slots"], name, np.float32(value))
        for row in run.metrics
        for name, value in row.items()
        if name != "slots"
    ]


def test_tensorboard_has_each_row_once_after_resume_and_overwrite(tmp_path):
    pytest.importorskip("tensorboard")
    start = functools.partial(train_dqn, out=tmp_path, tensorboard=True)
    with pytest.raises(KeyboardInterrupt):  # Its events are later than its last checkpoint.
        start(seed=[0, 1], progress=raise_at_iteration_5)
    with pytest.raises(KeyboardInterrupt):
        start(seed=[0, 1], resume=True, checkpoint_s=0, progress=raise_at_iteration_5)
    runs = start(seed=[0, 1, 2], resume=True)
    with pytest.raises(KeyboardInterrupt):
        start(seed=[0, 1], overwrite=True, noise_dbm=-70, progress=raise_at_iteration_5)
    for run in runs:
        assert_events_equal_metrics(tmp_path / f"seed-{run.seed}", run)

    for run in start(seed=[0, 1], resume=True, noise_dbm=-70):
        assert_events_equal_metrics(tmp_path / f"seed-{run.seed}", run)
    assert not [*tmp_path.glob("seed-2"), *tmp_path.glob("*/.pending")]
    user_file = tmp_path / "seed-0/tensorboard/events.out.tfevents.1.mine"
    user_file.touch()
    start(seed=[0], overwrite=True, tensorboard=False)
    assert list(tmp_path.rglob("events.*")) == [user_file]


def test_tensorboard_requires_the_package_and_a_directory(tmp_path, monkeypatch):
    with pytest.raises(InputError, match="tensorboard needs out"):
        train_dqn(tensorboard=True)
    monkeypatch.setitem(sys.modules, "torch.utils.tensorboard", None)
    with pytest.raises(SystemExit, match=r"gfnoma-env\[tensorboard\]"):
        main(["train", "dqn", "--tensorboard", "--out", str(tmp_path / "run")])
    assert not list(tmp_path.iterdir())


def print_comparison(run, capsys, episodes):
    report = gfnoma_env.evaluate(run.policy(), run.config, episodes=episodes, with_optimum=False)
    _comparison.Comparison(run.config).print_table(run, report)
    output = capsys.readouterr().out
    return output, {name: float(x) for name, x in re.findall(r"(?m)^  (.+?) +(\S+)$", output)}


def test_comparison_matches_slotted_aloha_theory(monkeypatch, capsys):
    monkeypatch.setattr(_comparison, "TUNING_COST", 1 << 20)
    cell = {"num_devices": 5, "num_subchannels": 1, "power_levels_w": (0.9,), "allow_idle": True}
    cell |= {"access": "collision", "fading": "none", "noise_dbm": -150, "reward": "packets"}
    output, values = print_comparison(train("random", **cell), capsys, episodes=256)
    assert values == pytest.approx({"random": 5 / 2**5, "tuned ALOHA": 0.8**4}, abs=0.015)
    assert "the same episodes: packets per sub-channel, higher is better" in output
    assert "random is worse than tuned ALOHA" in output


def test_comparison_is_bounded_and_ranks_a_lower_age_higher(monkeypatch, capsys):
    monkeypatch.setattr(_comparison, "EVALUATION_COST", 16 * 50)
    monkeypatch.setattr(_comparison, "TUNING_COST", 1000)
    run = train(
        "aloha",
        "freshness",
        settings={"probability": 0, "second_level_probability": 0},
        power_levels_w=(0.9,),
        num_devices=2,
        max_cycles=500,
    )
    output, values = print_comparison(run, capsys, episodes=2)
    assert values["aloha"] == 201.5  # A silent device's ages are 2 to 401.
    assert "the first 400 slots of 1 of those episodes" in output
    assert "aloha is worse than random play" in output
