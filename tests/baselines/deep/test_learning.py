"""Training every deep learner: toy scenarios, defaults and hyperparameter validation."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from gymnasium.spaces import Box

import gfnoma_baselines
import gfnoma_env
from gfnoma_baselines.learner import resolve_settings
from gfnoma_baselines.registry import LEARNERS, get_learner_class
from gfnoma_env import Config, InputError, Observer
from gfnoma_env.errors import NoEffectWarning
from support.toy_scenarios import AVOID_COLLISIONS, DELAYED_REWARD

DEEP = [name for name, entry in LEARNERS.items() if entry.family == "deep"]
parametrize_learners = pytest.mark.parametrize("name", DEEP)
SMALL = {"num_cells": 32, "total_slots": 32 * 300, "learning_rate": 0.01, "hidden_sizes": (16,)}


def build_learner(name, config, **changes):
    learner_class = get_learner_class(name)
    return learner_class(
        config, resolve_settings(learner_class, config, "tuned", SMALL | changes), seed=0
    )


def compute_mean_reward(run):
    env, policy = gfnoma_env.batch_env(run.config, 16), run.policy()
    observations, total = env.reset(seed=0), 0.0
    while env.slots_left:
        step = env.step(policy(observations))
        observations, total = step.observations, total + step.rewards.mean()
    return total / env.max_cycles


@parametrize_learners
@pytest.mark.parametrize("shared", [False, True])
def test_avoids_collisions(name, shared):
    settings = SMALL | {"share_parameters": shared}
    assert (
        compute_mean_reward(gfnoma_baselines.train(name, AVOID_COLLISIONS, settings=settings))
        > 0.98
    )


@parametrize_learners
def test_prefers_a_larger_delayed_reward(name):
    settings = SMALL | {
        "gamma": 0.8,
        "credit": "reward",
        "rollout_steps": 4,
        "minibatches": 1,
        "total_slots": 32 * 1200,
    }
    if "ppo" not in name:
        settings = SMALL | {"gamma": 0.8, "target_period": 20, "total_slots": 32 * 600}
    # The reward per slot is 0.15 for the optimal policy, and 0.11 for the myopic one.
    assert (
        compute_mean_reward(gfnoma_baselines.train(name, DELAYED_REWARD, settings=settings)) > 0.145
    )


@parametrize_learners
def test_values_bootstrap_through_truncation(name):
    """Every slot ends an episode with reward 1, so the value is 1/(1 − γ) and not 1."""
    constant = Observer(lambda local, *_: local[..., :1], Box(0, 1, (1,)))
    config = Config(
        num_devices=1, reward=lambda out: out.has_packet, observation=constant, max_cycles=1
    )
    overrides = {"credit": "reward", "rollout_steps": 1} if "ppo" in name else {"target_period": 10}
    learner = build_learner(name, config, gamma=0.5, **overrides)
    for _ in range(learner.num_iterations):
        learner.run_iteration()
    observations, states = learner.collector.observations, learner.collector.states
    if "ppo" in name:
        values = learner.critic(learner.actor.inputs(observations), states)
    else:
        values = learner.q_network(observations).amax(-1)
        values = learner.mixer(values[None], states) if name in ("vdn", "qmix") else values
    # The global state after the last slot is never trained on, so its value is an extrapolation.
    assert values.mean().item() == pytest.approx(2, abs=0.6 if learner.uses_global_state else 0.05)


@parametrize_learners
def test_resumed_learner_equals_uninterrupted_learner(name):
    config = gfnoma_env.scenario("sensor", max_cycles=7)
    uninterrupted, resumed = (build_learner(name, config, total_slots=32 * 60) for _ in range(2))
    uninterrupted.run_iteration()
    resumed.load_state(uninterrupted.get_state())
    for _ in range(uninterrupted.num_iterations - 1):
        assert resumed.run_iteration() == uninterrupted.run_iteration()
    np.testing.assert_equal(resumed.get_weights(), uninterrupted.get_weights())


@parametrize_learners
@pytest.mark.parametrize("scenario", gfnoma_env.SCENARIOS)
def test_defaults_run_on_every_scenario_or_suggest_an_alternative(name, scenario):
    config, learner_class = gfnoma_env.scenario(scenario), get_learner_class(name)
    settings = {"total_slots": 2 * learner_class.get_default_settings(config, "tuned").num_cells}
    if name in ("vdn", "qmix") and config.num_agents > config.num_devices:
        with pytest.raises(InputError, match="Use ippo"):
            gfnoma_baselines.train(name, scenario, settings=settings)
        return
    run = gfnoma_baselines.train(name, scenario, settings=settings)
    assert run.metrics[-1]["slots"] == settings["total_slots"]
    env = gfnoma_env.batch_env(scenario, 2)
    assert np.isfinite(env.step(run.policy()(env.reset(seed=0))).rewards).all()


@pytest.mark.parametrize("name", ["dqn", "ddqn"])
def test_replay_of_one_agent_updates_only_that_agent(name):
    original, altered = (build_learner(name, Config()) for _ in range(2))
    for learner in (original, altered):
        learner.run_iteration()
    altered.replay_buffer.rows[3] = torch.rand(altered.replay_buffer.rows[3].shape)
    for learner in (original, altered):
        learner.update_networks(
            torch.arange(512).expand(8, -1) % len(learner.replay_buffer), 0.01, 0
        )
    others = [0, 1, 2, 4, 5, 6, 7]
    for before, after in zip(
        original.q_network.parameters(), altered.q_network.parameters(), strict=True
    ):
        assert torch.equal(before[others], after[others])
        assert not torch.equal(before[3], after[3])


def test_agents_sample_separate_replay_indices():
    learner = build_learner("dqn", Config())
    learner.run_iteration()
    _, _, indices = next(learner.sample_random_inputs(1))
    assert len(indices.unique(dim=0)) == 8


@pytest.mark.parametrize("name", ["dqn", "ddqn", "vdn", "qmix"])
@pytest.mark.parametrize(("scenario", "shared"), [("sensor", False), ("paper", True)])
def test_stacked_seeds_equal_single_runs(name, scenario, shared):
    config, learner_class = gfnoma_env.scenario(scenario, max_cycles=7), get_learner_class(name)
    changes = {"total_slots": 32 * 100, "replay_size": 80, "target_period": 4, "batch_size": 16}
    settings = resolve_settings(
        learner_class, config, "tuned", SMALL | changes | {"share_parameters": shared}
    )
    singles = [learner_class(config, settings, seed) for seed in (5, 0, 9)]
    stack = learner_class.stack_seeds(
        config, settings, 3, (learner_class(config, settings, seed) for seed in (5, 0, 9))
    )
    for _ in range(3):
        for row, learner in zip(stack.run_iteration(), singles, strict=True):
            assert row == pytest.approx(learner.run_iteration(), rel=1e-3)
    for state, weights, learner in zip(
        stack.get_states(), stack.get_weights(), singles, strict=True
    ):
        torch.testing.assert_close(state, learner.get_state(), atol=1e-4, rtol=1e-3)
        torch.testing.assert_close(weights, learner.get_weights(), atol=1e-4, rtol=1e-3)


def test_paper_preset_equals_table_iii():
    settings = get_learner_class("ddqn").get_default_settings(Config(), "paper")
    assert (settings.hidden_sizes, settings.learning_rate) == ((250, 120, 64), 0.001)
    assert (settings.initial_epsilon, settings.final_epsilon) == (1, 0.01)
    assert (settings.total_slots, settings.num_cells, settings.dueling) == (500 * 100, 1, False)


@pytest.mark.parametrize(
    ("name", "settings", "message"),
    [
        ("ddqn", {"learning_rte": 1}, "Did you mean 'learning_rate'"),
        ("ddqn", {"gamma": 1.5}, "gamma is 1.5"),
        ("ddqn", {"replay_size": 10**9}, "over the limit"),
        ("ddqn", {"hidden_sizes": (60_000, 60_000)}, "over the limit"),
        ("ippo", {"rollout_steps": 60_000}, "over the limit"),
        ("ddqm", {}, "Did you mean 'ddqn'"),
    ],
)
def test_invalid_hyperparameters_are_rejected(name, settings, message):
    with pytest.raises(InputError, match=message):
        gfnoma_baselines.train(name, settings=settings)


@pytest.mark.parametrize(
    ("name", "scenario", "preset", "overrides", "reason"),
    [
        ("ippo", "layered", "tuned", {"clip": 0.1}, "epochs and minibatches are both 1"),
        ("ippo", "layered", "tuned", {"gae_lambda": 0.5}, "gamma is 0"),
        ("ddqn", "poisson", "tuned", {"target_period": 7}, "gamma is 0"),
        ("deep_mean_field_q", "massive", "tuned", {"target_period": 7}, "gamma is 0"),
        ("dqn", "paper", "paper", {"final_temperature_share": 0.5}, "temperature is 0"),
        ("dqn", "paper", "paper", {"exploration_share": 1, "final_epsilon": 1}, "initial_epsilon"),
    ],
)
def test_ignored_hyperparameter_warns(name, scenario, preset, overrides, reason):
    message = f"{next(iter(overrides))} has no effect when {reason}"
    settings = overrides | {"num_cells": 1, "total_slots": 1}
    with pytest.warns(NoEffectWarning, match=message):
        gfnoma_baselines.train(name, scenario, preset=preset, settings=settings)


def test_default_credit_respects_individual_rewards():
    config = gfnoma_env.scenario("sensor", reward_sharing="individual")
    assert get_learner_class("ippo").get_default_settings(config, "tuned").credit == "reward"


@pytest.mark.parametrize("name", ["ippo", "deep_mean_field_q"])
def test_subchannel_credit_with_a_per_cell_reward_names_the_remedy(name):
    config = gfnoma_env.scenario("sensor", reward=lambda outcome: outcome.decoded.sum(1))
    settings = SMALL | ({"credit": "subchannel"} if name == "ippo" else {})
    with pytest.raises(InputError, match="credit='reward'"):
        gfnoma_baselines.train(name, config, settings=settings)


def test_learners_load_and_train_with_numba_disabled():
    program = (
        "from gfnoma_baselines import registry, train\n"
        f"list(map(registry.get_learner_class, {[*DEEP, 'deep_mean_field_q']}))\n"
        "print(train('ddqn', preset='paper', settings={'total_slots': 2}).metrics[-1]['slots'])"
    )
    environment = os.environ | {"NUMBA_DISABLE_JIT": "1"}
    output = subprocess.check_output([sys.executable, "-c", program], env=environment, text=True)
    assert float(output) == 2


@pytest.mark.parametrize("name", DEEP)
def test_manual_names_every_hyperparameter(name):
    page = (Path(__file__).parents[3] / "docs" / "learners.md").read_text(encoding="utf-8")
    settings = get_learner_class(name).get_default_settings(Config(), "tuned")
    assert [field for field in vars(settings) if f"`{field}`" not in page] == []
