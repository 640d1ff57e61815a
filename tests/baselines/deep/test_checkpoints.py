"""Checkpoints of the previous release, and warm starts."""

import shutil
from pathlib import Path

import pytest
import torch
from safetensors.numpy import load_file

from gfnoma_baselines import train
from gfnoma_env import InputError

# Runs that release 0.1.0 interrupted halfway, and the weights of its uninterrupted runs.
DATA_DIRECTORY = Path(__file__).parent / "data"
TINY = {"num_cells": 2, "total_slots": 24, "hidden_sizes": (2,)}


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("ddqn", {"batch_size": 4, "replay_size": 8, "target_period": 3}),
        ("mappo", {"rollout_steps": 2, "minibatches": 2, "gamma": 0.5}),
    ],
)
def test_released_checkpoint_resumes_to_the_released_weights(name, settings, tmp_path):
    iterations = []
    run = train(
        name,
        settings=TINY | settings,
        out=shutil.copytree(DATA_DIRECTORY / name, tmp_path / name),
        resume=True,
        progress=lambda completed, *_: iterations.append(completed),
        num_devices=4,
        num_subchannels=2,
        max_cycles=5,
    )
    assert len(iterations) == len(run.metrics) // 2
    expected = load_file(DATA_DIRECTORY / f"{name}_final_weights.safetensors")
    torch.testing.assert_close(run.weights, expected)


@pytest.mark.parametrize(
    ("name", "source", "target", "message"),
    [
        ("ddqn", {"battery_j": 0.1}, {"redraw_positions": "episode"}, "observation features"),
        ("ippo", {"power_levels_w": (0.1, 0.9)}, {"power_levels_w": (0.9, 0.1)}, "level order"),
        (
            "ippo",
            {"power_levels_w": (0.1, 0.9), "allow_idle": True},
            {"power_levels_w": (0.1, 0.5, 0.9)},
            "level order",
        ),
        ("ddqn", {}, {"allow_idle": True, "settings": TINY | {"dueling": False}}, "dueling=True"),
    ],
)
def test_warm_start_rejects_equal_shapes_with_another_meaning(name, source, target, message):
    source_run = train(name, settings=TINY, **source)
    with pytest.raises(InputError, match=message):
        train(name, start_from=source_run, **{"settings": TINY} | target)


def test_warm_start_rejects_another_learner_family():
    with pytest.raises(InputError, match="PPOSettings, expected a learner with ValueSettings"):
        train("ddqn", settings=TINY, start_from=train("ippo", settings=TINY))


@pytest.mark.parametrize(("source", "target"), [("dqn", "qmix"), ("ippo", "mappo")])
def test_warm_start_transfers_weights_to_a_related_learner_and_scenario(source, target):
    source_run = train(source, seed=1, settings=TINY)
    settings = TINY | {"learning_rate": 1e-12}
    run = train(target, settings=settings, start_from=source_run, noise_dbm=-80)
    torch.testing.assert_close(run.weights, source_run.weights)


def test_mean_field_warm_start_estimates_the_reward_unit_again():
    source_run = train("deep_mean_field_q", settings=TINY)
    run = train("deep_mean_field_q", settings=TINY, start_from=source_run, reward="packets")
    assert source_run.weights["reward_unit"] != pytest.approx(1 / 4)
    assert run.weights["reward_unit"] == pytest.approx(1 / 4)  # One packet per 4 sub-channels.
