"""Recurrence, the equivariant head and difference credit in the PPO learners."""

import numpy as np
import pytest
import torch

import gfnoma_baselines
import gfnoma_env
from gfnoma_baselines.deep.algorithms.ippo import IPPO
from gfnoma_baselines.deep.networks.actor import Actor
from gfnoma_baselines.deep.networks.feedback import FeedbackHistory
from gfnoma_baselines.deep.networks.recurrent import StackedGRU
from gfnoma_baselines.deep.on_policy import learner as learner_module
from gfnoma_baselines.learner import resolve_settings
from gfnoma_env import Config, InputError, evaluate
from support.toy_scenarios import REMEMBER_CUE


def build_learner(config, **changes):
    return IPPO(config, resolve_settings(IPPO, config, "tuned", changes), seed=0)


def collect_random_observations(config, num_cells, num_slots):
    env, rng = gfnoma_env.batch_env(config, num_cells), np.random.default_rng(0)
    observations = [env.reset(seed=0)]
    for _ in range(num_slots):
        actions = rng.integers(config.num_actions, size=(num_cells, config.num_agents))
        observations.append(env.step(actions).observations)
    return [torch.tensor(array).transpose(0, 1) for array in observations]


@pytest.mark.parametrize("name", ["ippo", "mappo"])
@pytest.mark.parametrize(("recurrent", "expected"), [(True, 1.0), (False, 0.625)])
def test_only_the_recurrent_learner_remembers_a_cue(name, recurrent, expected, tmp_path):
    settings = {"num_cells": 64, "total_slots": 64 * 240, "rollout_steps": 6, "minibatches": 2}
    settings |= {"recurrent": recurrent, "share_parameters": True, "learning_rate": 0.02}
    gfnoma_baselines.train(name, REMEMBER_CUE, settings=settings, out=tmp_path)
    report = evaluate(gfnoma_baselines.load(tmp_path), REMEMBER_CUE, episodes=2000)
    assert report.reward_per_slot.mean == pytest.approx(expected, abs=0.04)


def test_stacked_gru_equals_torch_gru_cells():
    generator = torch.Generator().manual_seed(0)
    gru = StackedGRU(2, 3, 4, generator, 8)
    inputs, state = torch.randn(2, 3, 5, 3, generator=generator), torch.ones(2, 5, 4)
    is_successor = torch.rand(3, 5, generator=generator) < 0.7
    actual = gru.unroll(inputs.flatten(1, 2), state, is_successor).unflatten(1, (3, 5))
    for network in range(2):
        cell, expected = torch.nn.GRUCell(3, 4), state[network]
        for suffix, layer in (("ih", gru.input_layer), ("hh", gru.hidden_layer)):
            getattr(cell, f"weight_{suffix}").data = layer.weight_0[network].T
            getattr(cell, f"bias_{suffix}").data = layer.bias_0[network, 0]
        torch.testing.assert_close(
            gru(inputs[:, 0], state)[network], cell(inputs[network, 0], expected)
        )
        for step in range(3):
            expected = cell(inputs[network, step], expected * is_successor[step, :, None])
            torch.testing.assert_close(actual[network, step], expected)


@pytest.mark.parametrize("shared", [True, False])
def test_update_reproduces_the_behaviour_policy_across_truncations(shared, monkeypatch):
    """With constant weights, unrolling from the stored states gives probability ratios of 1."""
    config = gfnoma_env.scenario("factory", num_devices=3, max_cycles=5)
    settings = {"num_cells": 2, "rollout_steps": 7, "sequence_steps": 3, "learning_rate": 1e-12}
    learner = build_learner(config, share_parameters=shared, **settings)
    with torch.no_grad():
        learner.actor.gru_output.weight_0.normal_(generator=torch.Generator().manual_seed(0))
    log_ratios = []

    def record_log_ratios(values, advantages, clip):
        log_ratios.append(values.detach().flatten())
        return values * advantages

    monkeypatch.setattr(learner_module, "compute_clipped_objective", record_log_ratios)
    learner.learn(21)
    assert len(torch.cat(log_ratios)) == 3 * (3 * 3) * 2 * 3
    assert torch.cat(log_ratios).abs().max() < 1e-4
    first, second = learner.rollout_buffer.steps[:2]  # Slot 4 of an episode, and slot 0.
    assert first.previous_hidden.all()
    assert not second.previous_hidden.any()


@pytest.mark.parametrize("scenario", ["factory", "freshness"])
def test_learner_resumed_mid_episode_equals_uninterrupted_learner(scenario):
    config = gfnoma_env.scenario(scenario, num_devices=4, max_cycles=7)
    settings = {"num_cells": 2, "total_slots": 30, "rollout_steps": 5, "window_slots": 3}
    uninterrupted, resumed = (build_learner(config, **settings) for _ in range(2))
    uninterrupted.run_iteration()
    resumed.load_state(uninterrupted.get_state())
    for _ in range(2):
        assert resumed.run_iteration() == uninterrupted.run_iteration()
    np.testing.assert_equal(resumed.get_weights(), uninterrupted.get_weights())


def test_policy_state_persists_until_reset():
    run = gfnoma_baselines.train("ippo", "anonymous", settings={"num_cells": 2, "total_slots": 4})
    policy, observations = run.policy(), gfnoma_env.batch_env("anonymous", 3).reset(seed=0)
    initial = policy.compute_probabilities(observations)
    policy(observations)
    assert not np.array_equal(policy.compute_probabilities(observations), initial)
    with pytest.raises(InputError, match=r"2 cells, but the recurrent state has 3\. Call reset"):
        policy(observations[:2])
    policy.reset()
    np.testing.assert_allclose(policy.compute_probabilities(observations[:2]), initial[:2], 1e-5)


def test_history_holds_the_feedback_of_one_frame_before_the_coming_slot():
    config = gfnoma_env.scenario("factory", num_devices=3)
    observations = collect_random_observations(config, 16, 11)  # Index i reports slot i − 1.
    recorder, history = FeedbackHistory(config, True, frame_slots=8, window_slots=2), None
    for slot_observations in observations:
        history = recorder.advance(slot_observations, history)
    summaries, blocks = recorder.extract_features(history)
    columns = gfnoma_env.observation_layout(config)["failures"]
    failures = [each[..., columns].permute(2, 0, 1) for each in observations]
    average = sum(0.2 * 0.8 ** (11 - index) * each for index, each in enumerate(failures))
    assert failures[4].any()
    expected = [failures[11], average, failures[4], 0.3 * failures[4]]  # Slot 3 is 11 − 8.
    torch.testing.assert_close(list(blocks.unflatten(0, (-1, 4))[3::4]), expected)
    torch.testing.assert_close(summaries[-1][3::4], torch.stack(failures[11:9:-1]).mean(1))


@pytest.mark.parametrize("recurrent", [False, True])
def test_symmetric_actor_is_equivariant_to_resources(recurrent):
    config, order = gfnoma_env.scenario("factory", num_devices=6), [2, 0, 3, 1]
    settings = resolve_settings(IPPO, config, "tuned", {"recurrent": recurrent})
    actor = Actor(config, settings, torch.Generator().manual_seed(0))
    state = permuted_state = actor.make_initial_state(4)
    for observations in collect_random_observations(config, 4, 10):
        permuted = observations.clone()
        for name in ("last_resource", "decoded_counts", "failures"):
            columns = gfnoma_env.observation_layout(config)[name]
            permuted[..., columns] = observations[..., columns][..., order]
        expected, _, state = actor.step(observations, state)
        actual, _, permuted_state = actor.step(permuted, permuted_state)
    assert not torch.allclose(actual.resource_log_probs, expected.resource_log_probs)
    torch.testing.assert_close(actual.resource_log_probs, expected.resource_log_probs[:, order])
    torch.testing.assert_close(actual.level_log_probs, expected.level_log_probs)


@pytest.mark.parametrize("scenario", ["poisson", "factory"])
def test_untrained_actor_has_the_initial_transmit_probability(scenario):
    config = gfnoma_env.scenario(scenario)
    learner = build_learner(config, num_cells=1, initial_transmit_probability=0.1)
    policy = IPPO.build_policy(config, learner.settings, learner.get_weights(), 0)
    probabilities = policy.compute_probabilities(gfnoma_env.batch_env(config).reset(seed=0))
    assert probabilities[..., :-1].sum(-1) == pytest.approx(0.1, abs=0.01)


def test_difference_credit_learns_the_collision_channel_without_the_device():
    """The other 8 devices leave one packet on a sub-channel with probability 8·¼·(¾)⁷."""
    config = Config(
        num_devices=9,
        power_levels_w=(0.9,),
        fading="none",
        access="collision",
        min_rate_bps_hz=1,
        max_subchannel_power_w=None,
        reward=lambda out: 3.0 * out.decoded.sum(1) + 7,
    )
    settings = {"credit": "difference", "symmetric": True, "share_parameters": True}
    learner = build_learner(
        config, num_cells=256, total_slots=256 * 150, final_learning_rate_share=0, **settings
    )
    learner.learn(150)
    inputs = learner.rollout_buffer.steps[0].features.flatten(0, 1)[None]
    counts = learner.credit.predict_counts(inputs, inputs[..., :0])
    assert counts.mean().item() == pytest.approx(2 * 0.75**7, abs=0.01)
    slope = learner.credit.estimate_packet_value(torch.tensor([7.0]), torch.tensor([0.0]))
    assert slope.item() == pytest.approx(3, abs=1e-3)


@pytest.mark.parametrize("scenario", gfnoma_env.SCENARIOS)
def test_default_uses_no_privileged_information(scenario):
    assert IPPO.get_privileges(IPPO.get_default_settings(gfnoma_env.scenario(scenario), "")) == ()


@pytest.mark.parametrize(
    ("scenario", "settings", "message"),
    [
        ("semi", {"credit": "difference"}, "primary users"),
        ("sensor", {"critic_input": "reward"}, "reward='age'"),
        ("paper", {"credit": "difference"}, "'local' or 'feedback'"),
        ("layered", {"initial_transmit_probability": 0.5}, "allow_idle"),
        ("sensor", {"recurrent": True, "frame_slots": 4}, "frame_slots.*'feedback'"),
    ],
)
def test_unsupported_hyperparameter_is_named(scenario, settings, message):
    with pytest.raises(InputError, match=message):
        gfnoma_baselines.train("ippo", scenario, settings=settings)


@pytest.mark.slow
@pytest.mark.parametrize(("credit", "beats_protocol"), [("difference", True), ("reward", False)])
def test_difference_credit_beats_reservation_on_anonymous(credit, beats_protocol):
    run = gfnoma_baselines.train(
        "ippo", "anonymous", seed=1, settings={"credit": credit, "total_slots": 750_000}
    )
    reward = evaluate(run.policy(), "anonymous", episodes=256).reward_per_slot.mean
    assert (reward > 1.5) == beats_protocol  # Tuned `reservation` delivers 1.46.
