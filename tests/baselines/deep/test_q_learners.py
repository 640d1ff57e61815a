"""The Q-learners' recurrence, soft heads, count baseline, kernels and defaults."""

import numpy as np
import pytest
import torch

import gfnoma_baselines
import gfnoma_env
from gfnoma_baselines.deep.collector import Collector, collect_random_rollout
from gfnoma_baselines.deep.networks.soft_q_networks import build_q_networks
from gfnoma_baselines.deep.off_policy.credit import CountBaseline
from gfnoma_baselines.deep.off_policy.exploration import sample_gumbel_noise
from gfnoma_baselines.deep.off_policy.replay_buffer import ReplayBuffer
from gfnoma_baselines.deep.output_layer import argmax_columns, compute_selected_outputs
from gfnoma_baselines.learner import resolve_settings
from gfnoma_baselines.power_pool import design_settings
from gfnoma_baselines.registry import get_learner_class
from gfnoma_env import InputError, scenario
from gfnoma_env.spaces.actions import encode_actions
from gfnoma_env.spaces.observations import observation_layout
from support.toy_scenarios import REMEMBER_CUE

Q_LEARNERS = ["dqn", "ddqn", "vdn", "qmix"]
RECURRENT = {"recurrent": True, "sequence_steps": 4}
SMALL_POISSON = scenario("poisson", num_devices=6, arrival_rate=3, max_cycles=5)
SHORT = {"num_cells": 4, "batch_size": 8, "replay_size": 18, "total_slots": 4 * 60}


@pytest.fixture
def generator():
    return torch.Generator().manual_seed(0)


def get_settings(name, config, **overrides):
    return resolve_settings(get_learner_class(name), config, "tuned", overrides)


def compute_mean_reward(config, policy, num_cells):
    env = gfnoma_env.batch_env(config, num_cells)
    observations, total = env.reset(seed=0), 0.0
    while env.slots_left:
        step = env.step(policy(observations))
        observations, total = step.observations, total + step.rewards.mean()
    return total / env.max_cycles


def test_argmax_equals_torch_also_with_ties(generator):
    values = torch.randint(4, (3, 7, 133), generator=generator).float()
    bias = torch.randint(2, (3, 7, 1), generator=generator).float()
    assert torch.equal(argmax_columns(values, bias), (values + bias).argmax(1))


def test_selected_outputs_and_their_gradients_equal_torch(generator):
    shapes = (3, 50, 5), (3, 5, 7), (3, 1, 7)
    inputs, weight, bias = leaves = [
        torch.randn(shape, generator=generator, requires_grad=True) for shape in shapes
    ]
    indices = torch.randint(7, (3, 50), generator=generator)
    outputs = compute_selected_outputs(inputs, weight, bias, indices)
    expected = (inputs @ weight + bias).gather(-1, indices[..., None])[..., 0]
    torch.testing.assert_close(outputs, expected)
    gradients = (torch.autograd.grad(each.sin().sum(), leaves) for each in (outputs, expected))
    torch.testing.assert_close(*gradients)


def test_sequences_break_between_the_newest_and_the_oldest_transitions():
    replay = ReplayBuffer(1, 7, (1,))
    for start in range(0, 10, 2):
        replay.add(torch.arange(start, start + 2.0).view(1, 2, 1))
    indices, is_successor = replay.expand_sequences(torch.arange(7)[None], 3, stride=2)
    serial_numbers = replay.get_batch(indices.flatten(1))[0].view(7, 3)
    assert torch.equal(is_successor[0, :, 1:], serial_numbers.diff() == 2)
    assert indices.flatten().bincount().tolist() == [3] * 7


@pytest.mark.parametrize("shared", [False, True])
def test_unrolled_values_equal_step_by_step_values_across_truncation(shared):
    config = scenario("layered", num_devices=3, max_cycles=5)
    overrides = {"replay_size": 48, "learning_rate": 1e-12, "share_parameters": shared}
    settings = get_settings("ddqn", config, **SHORT | RECURRENT | overrides)
    learner = get_learner_class("ddqn")(config, settings, 0)
    learner.learn(12)
    observations, actions, *_ = learner.replay_buffer.get_batch(torch.arange(48).expand(3, -1))
    expected = []
    for step in range(12):
        if step % 5 == 0:
            states = torch.zeros_like(learner.hidden_states)
        cells = slice(4 * step, 4 * step + 4)
        q_values, states = learner.q_network.compute_q_values(observations[:, cells], states, 0)
        expected.append(q_values.evaluate_actions(actions[:, cells, 0].long()))
    batch = learner.evaluate_batch(torch.arange(48).expand(3, -1), 0)
    torch.testing.assert_close(batch.q_values, torch.cat(expected, 1).gather(1, batch.indices))


@pytest.mark.parametrize("name", Q_LEARNERS)
def test_only_the_recurrent_learner_remembers_the_cue(name, tmp_path):
    settings = {"num_cells": 32, "batch_size": 64, "replay_size": 512, "total_slots": 32 * 120}
    settings |= {"learning_rate": 0.01, "hysteresis": 1, "target_period": 10}
    feed_forward = gfnoma_baselines.train(name, REMEMBER_CUE, settings=settings).policy()
    gfnoma_baselines.train(name, REMEMBER_CUE, settings=settings | RECURRENT, out=tmp_path)
    recurrent = gfnoma_baselines.load(tmp_path)
    assert compute_mean_reward(REMEMBER_CUE, feed_forward, 512) < 0.68
    assert compute_mean_reward(REMEMBER_CUE, recurrent, 512) == 1
    with pytest.raises(InputError, match="reset"):
        compute_mean_reward(REMEMBER_CUE, recurrent, 3)
    recurrent.reset()
    assert compute_mean_reward(REMEMBER_CUE, recurrent, 3) == 1


@pytest.mark.parametrize(
    ("name", "config"),
    [
        ("ddqn", scenario("layered", max_cycles=5)),
        ("qmix", scenario("anonymous", max_cycles=5)),
        ("vdn", SMALL_POISSON),
    ],
)
def test_recurrent_seeds_stack_and_resume_in_mid_episode(name, config):
    learner_class = get_learner_class(name)
    settings = get_settings(name, config, **SHORT | RECURRENT, gamma=0.5, learning_rate=1e-4)
    learners = [learner_class(config, settings, seed) for seed in (5, 0, 5, 0)]
    stack, singles = learner_class.stack_seeds(config, settings, 2, learners[:2]), learners[2:]
    for learner in (stack, *singles) * 2:
        learner.run_iteration()
    for state, single in zip(stack.get_states(), singles, strict=True):
        torch.testing.assert_close(state, single.get_state(), atol=1e-4, rtol=1e-3)
    resumed = learner_class(config, settings, 0)
    resumed.load_state(single.get_state())
    assert resumed.hidden_states.any()
    for _ in range(2):
        assert resumed.run_iteration() == single.run_iteration()


def build_random_network(config, generator, **overrides):
    network = build_q_networks(config, get_settings("ddqn", config, **overrides), generator)
    network.requires_grad_(False).get_output_layer()[0].normal_(0, 0.3, generator=generator)
    return network


@pytest.mark.parametrize("head", ["soft", "equivariant"])
def test_soft_policy_is_the_boltzmann_policy_of_its_q_values(head, generator):
    config = scenario("anonymous", num_devices=2)
    network = build_random_network(config, generator, head=head, transmit_prior=0.3)
    count = config.num_actions
    observations = collect_random_rollout(config, 0).observations[:, -50:-49]

    def compute_q_values(size):
        batch = observations.expand(-1, size, -1)
        return network.compute_q_values(batch, torch.zeros(2, size, 0), 0.5)[0]

    values = compute_q_values(count).evaluate_actions(torch.arange(count).expand(2, -1))
    prior = torch.tensor([0.3 / (count - 1)] * (count - 1) + [0.7])
    expected = (values / 0.5 + prior.log()).softmax(-1)
    torch.testing.assert_close(compute_q_values(1).compute_probabilities(False)[:, 0], expected)
    assert torch.equal(compute_q_values(1).select_greedy_actions()[:, 0], values.argmax(-1))
    noise = sample_gumbel_noise((2, 40_000, network.noise_width), generator)
    actions = compute_q_values(40_000).sample_actions(noise)
    frequencies = torch.nn.functional.one_hot(actions, count).float().mean(1)
    torch.testing.assert_close(frequencies, expected, atol=0.01, rtol=0)


def test_replayed_advantages_have_a_zero_mean_gradient(generator):
    config = scenario("anonymous", num_devices=1)
    network = build_random_network(config, generator).requires_grad_()
    count, bias = config.num_actions, network.get_output_layer()[1]
    observations = collect_random_rollout(config, 0).observations[:, -1:].expand(-1, count, -1)
    q_values, _ = network.compute_q_values(observations, torch.zeros(1, count, 0), 1.0)
    actions = torch.arange(count)[None]
    noise = 0.8 * torch.rand(1, count, 1, generator=generator)
    behaviour = (q_values.record_behaviour(actions).detach() + noise).log_softmax(1)

    def compute_mean_gradient(values):
        mean = (values * behaviour[..., 0].exp()).sum()
        return torch.autograd.grad(mean, bias, retain_graph=True)[0].abs().max()

    assert compute_mean_gradient(q_values.evaluate_actions(actions, behaviour)) < 1e-5
    assert compute_mean_gradient(q_values.evaluate_actions(actions)) > 1e-3


def test_permuting_the_resources_permutes_the_equivariant_policy(generator):
    config, order = scenario("anonymous"), [2, 0, 3, 1]
    network = build_random_network(config, generator)
    observations = collect_random_rollout(config, 0).observations[:, -64:]
    permuted, layout = observations.clone(), observation_layout(config)
    for name in ("last_resource", "decoded_counts", "failures"):
        permuted[..., layout[name]] = observations[..., layout[name]][..., order]
    original, result = (
        network.compute_q_values(each, torch.zeros(8, 64, 0), 1.0)[0]
        .compute_probabilities(False)[..., :-1]
        .unflatten(-1, (4, -1))
        for each in (observations, permuted)
    )
    assert not torch.allclose(result, original, atol=1e-3)
    torch.testing.assert_close(result, original[:, :, order])


def test_count_baseline_is_independent_of_the_action_and_cuts_the_variance(generator):
    config = scenario("layered", num_devices=24, num_subchannels=12, reward="packets")
    baseline = CountBaseline(config, collect_random_rollout(config, 0))
    actions = torch.randint(config.num_actions, (24, 4000), generator=generator)
    means = []
    for level in (0, 7):
        actions[0] = torch.from_numpy(encode_actions(config, np.arange(4000) % 12, level))
        transition = Collector(config, 4000, 0, False).step(actions)
        estimates = baseline.estimate_rewards(actions, transition.next_observations)[0]
        assert (transition.rewards[0] - estimates).var() < 0.2 * transition.rewards[0].var()
        means.append((transition.rewards[0].mean(), estimates.mean()))
    reward_change, estimate_change = np.subtract(*means)
    assert abs(estimate_change) < 0.1 * abs(reward_change)


@pytest.mark.parametrize(
    ("scenario_name", "settings", "message"),
    [
        ("layered", {"head": "soft", "temperature": 0}, "temperature is 0"),
        ("layered", {"count_baseline": True}, "unless head is 'equivariant'"),
        ("anonymous", {"count_baseline": True}, "unless observation='local'"),
        ("paper", {"head": "equivariant"}, "head is 'equivariant'"),
    ],
)
def test_unsupported_combination_is_rejected(scenario_name, settings, message):
    with pytest.raises(InputError, match=message):
        gfnoma_baselines.train("ddqn", scenario_name, settings=settings)


@pytest.mark.parametrize("name", ["vdn", "qmix"])
def test_team_learners_reject_the_per_agent_baseline(name):
    assert not get_settings(name, scenario("massive")).count_baseline
    with pytest.raises(InputError, match="False in vdn and qmix"):
        gfnoma_baselines.train(name, "massive", settings={"count_baseline": True})


def test_pool_settings_override_the_head_of_the_preset():
    assert get_settings("ddqn", SMALL_POISSON).head == "equivariant"
    settings = design_settings(SMALL_POISSON)
    settings["total_slots"] = settings["num_cells"]
    run = gfnoma_baselines.train("ddqn", SMALL_POISSON, settings=settings)
    assert "level_networks.weight_0" in run.weights


@pytest.mark.slow
@pytest.mark.parametrize(("name", "aloha_reward"), [("massive", 0.895), ("anonymous", 1.02)])
def test_default_ddqn_beats_tuned_aloha(name, aloha_reward):
    run = gfnoma_baselines.train("ddqn", name)
    assert compute_mean_reward(run.config, run.policy(), 16) > aloha_reward


@pytest.mark.parametrize("name", ["ddqn", "vdn"])
@pytest.mark.parametrize(
    "changes", [{"head": "linear"}, {"greedy": True}, {"temperature": 0}, {"dueling": False}]
)
def test_an_override_of_the_linear_head_selects_its_preset(name, changes):
    learner_class, config = get_learner_class(name), scenario("poisson")
    assert resolve_settings(learner_class, config, "tuned", {}).head == "equivariant"
    settings = resolve_settings(learner_class, config, "tuned", changes)
    assert settings.is_greedy and not settings.count_baseline
