"""Training with `device="cuda"`, on the fake GPU and, if there is one, on a real GPU."""

import numpy as np
import pytest
import torch

import gfnoma_baselines
from gfnoma_baselines.deep import cuda_graphs
from gfnoma_baselines.learner import resolve_settings
from gfnoma_baselines.registry import LEARNERS, get_learner_class
from gfnoma_env import InputError, evaluate, scenario
from support.toy_scenarios import AVOID_COLLISIONS

GRAPHED = ["dqn", "ddqn", "vdn", "qmix", "ippo", "mappo", "optimistic_ppo"]
DEEP = [name for name, entry in LEARNERS.items() if entry.family == "deep"]
SHORT_EPISODES = scenario("sensor", max_cycles=7)
Q_SETTINGS = {"num_cells": 8, "total_slots": 8 * 24, "replay_size": 40, "target_period": 5}
PPO_SETTINGS = {"num_cells": 48, "total_slots": 48 * 90, "rollout_steps": 3, "minibatches": 2}


def get_settings(name):
    overrides = {"group_size": 4} if name == "optimistic_ppo" else {}
    return PPO_SETTINGS | overrides if "ppo" in name else Q_SETTINGS


class InterruptError(Exception):
    pass


def interrupt_after(iterations):
    def report_progress(completed, *_):
        if completed >= iterations:
            raise InterruptError

    return report_progress


@pytest.mark.parametrize("name", DEEP)
def test_learns_to_avoid_collisions_and_the_run_loads_on_the_cpu(gpu, name, tmp_path):
    config = AVOID_COLLISIONS
    settings = {"num_cells": 32, "total_slots": 32 * 120, "learning_rate": 0.02}
    gfnoma_baselines.train(name, config, settings=settings, device="cuda", out=tmp_path)
    run = gfnoma_baselines.load_run(tmp_path)
    assert evaluate(run.policy(), config, episodes=4).reward_per_slot.mean > 0.9


def test_mean_field_learner_improves_its_reward(gpu):
    settings = {"total_slots": 4000}
    run = gfnoma_baselines.train("deep_mean_field_q", "poisson", settings=settings, device="cuda")
    assert run.metrics[-1]["reward"] > 1.1 * run.metrics[0]["reward"]


@pytest.mark.parametrize("name", GRAPHED)
def test_graph_replay_equals_eager_execution(gpu, name, monkeypatch):
    replayed = gfnoma_baselines.train(
        name, SHORT_EPISODES, settings=get_settings(name), device="cuda"
    )
    monkeypatch.setattr(cuda_graphs, "_WARM_UP_CALLS", 10**9)
    eager = gfnoma_baselines.train(name, SHORT_EPISODES, settings=get_settings(name), device="cuda")
    np.testing.assert_equal(replayed.weights, eager.weights)
    assert replayed.metrics == eager.metrics


@pytest.mark.parametrize(
    ("name", "scenario_name"),
    [("qmix", "massive"), pytest.param("ddqn", "anonymous", marks=pytest.mark.slow)],
)
def test_recurrent_q_graph_replay_equals_eager_execution(gpu, name, scenario_name, monkeypatch):
    settings = Q_SETTINGS | {"recurrent": True, "sequence_steps": 3, "gamma": 0.5, "batch_size": 6}
    settings["total_slots"] = 8 * 12
    config = scenario(scenario_name, num_devices=6, max_cycles=7)
    replayed = gfnoma_baselines.train(name, config, settings=settings, device="cuda")
    monkeypatch.setattr(cuda_graphs, "_WARM_UP_CALLS", 10**9)
    eager = gfnoma_baselines.train(name, config, settings=settings, device="cuda")
    np.testing.assert_equal(replayed.weights, eager.weights)


@pytest.mark.parametrize("name", GRAPHED)
def test_only_the_metrics_synchronise_with_the_host(gpu, name):
    if not gpu:
        pytest.skip("only the fake GPU counts synchronisations")
    learner_class = get_learner_class(name)
    learner = learner_class(
        SHORT_EPISODES,
        resolve_settings(
            learner_class, SHORT_EPISODES, "tuned", get_settings(name) | {"device": "cuda"}
        ),
        0,
    )
    gpu.waits = 0
    learner.learn(20)
    assert gpu.waits == 1


@pytest.mark.parametrize("name", GRAPHED)
def test_resumed_run_equals_uninterrupted_run(gpu, name, tmp_path):
    settings = get_settings(name) | ({"total_slots": 48 * 45} if "ppo" in name else {})
    options = {"settings": settings, "device": "cuda", "checkpoint_s": 0}
    uninterrupted = gfnoma_baselines.train(name, SHORT_EPISODES, **options)
    with pytest.raises(InterruptError):
        gfnoma_baselines.train(
            name, SHORT_EPISODES, out=tmp_path, progress=interrupt_after(8), **options
        )
    resumed = gfnoma_baselines.train(name, SHORT_EPISODES, out=tmp_path, resume=True, **options)
    np.testing.assert_equal(resumed.weights, uninterrupted.weights)


def test_stacked_seeds_resume_and_equal_single_runs(gpu, tmp_path):
    options = {"settings": Q_SETTINGS, "device": "cuda", "checkpoint_s": 0}
    seeds = {"seed": [4, 1, 7], **options}
    uninterrupted = gfnoma_baselines.train("ddqn", SHORT_EPISODES, **seeds)
    with pytest.raises(InterruptError):
        gfnoma_baselines.train(
            "ddqn", SHORT_EPISODES, out=tmp_path, progress=interrupt_after(15), **seeds
        )
    resumed = gfnoma_baselines.train("ddqn", SHORT_EPISODES, out=tmp_path, resume=True, **seeds)
    np.testing.assert_equal(
        [run.weights for run in resumed], [run.weights for run in uninterrupted]
    )
    single = gfnoma_baselines.train("ddqn", SHORT_EPISODES, seed=1, **options)
    stored = gfnoma_baselines.load_run(tmp_path / "seed-1")
    torch.testing.assert_close(stored.weights, single.weights, atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize(
    ("name", "message"), [("ddqn", "cannot be used: .*GPU"), ("nash_q", "only on the CPU")]
)
def test_rejected_device_creates_no_directory(name, message, tmp_path):
    with pytest.raises(InputError, match=message):
        gfnoma_baselines.train(name, "semi", device="cuda:99", out=tmp_path / "run")
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(("name", "base"), [("ippo", "factory"), ("mappo", "freshness")])
def test_recurrent_ppo_replays_and_resumes_like_eager_execution(
    gpu, name, base, tmp_path, monkeypatch
):
    config = scenario(base, num_devices=4, max_cycles=6)
    settings = {"num_cells": 4, "total_slots": 4 * 56, "rollout_steps": 4, "minibatches": 2}
    settings |= {"sequence_steps": 3, "window_slots": 2}
    options = {"settings": settings, "device": "cuda", "checkpoint_s": 0}
    with pytest.raises(InterruptError):
        gfnoma_baselines.train(name, config, out=tmp_path, progress=interrupt_after(1), **options)
    replayed = gfnoma_baselines.train(name, config, out=tmp_path, resume=True, **options)
    monkeypatch.setattr(cuda_graphs, "_WARM_UP_CALLS", 10**9)
    eager = gfnoma_baselines.train(name, config, **options)
    assert eager.settings.recurrent
    np.testing.assert_equal(replayed.weights, eager.weights)
