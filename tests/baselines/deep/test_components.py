"""Losses, networks and buffers, against hand-computed values and standard torch."""

import copy

import pytest
import torch

from gfnoma_baselines.deep import losses
from gfnoma_baselines.deep.adam import Adam
from gfnoma_baselines.deep.algorithms.ddqn import DDQN
from gfnoma_baselines.deep.algorithms.dqn import DQN
from gfnoma_baselines.deep.algorithms.optimistic_ppo import select_top_advantages
from gfnoma_baselines.deep.algorithms.qmix import MonotonicMixer
from gfnoma_baselines.deep.networks.actor import Actor
from gfnoma_baselines.deep.networks.mlp import StackedMLP
from gfnoma_baselines.deep.networks.q_networks import QNetworks
from gfnoma_baselines.deep.off_policy.exploration import GumbelNoise, sample_gumbel_table
from gfnoma_baselines.deep.off_policy.replay_buffer import ReplayBuffer
from gfnoma_baselines.deep.off_policy.settings import ValueSettings
from gfnoma_baselines.deep.on_policy.credit import compute_subchannel_credit
from gfnoma_baselines.deep.on_policy.settings import PPOSettings
from gfnoma_env import Config


@pytest.fixture
def generator():
    return torch.Generator().manual_seed(0)


@pytest.mark.parametrize(("learner_class", "next_value"), [(DQN, 9), (DDQN, 2)])
def test_td_errors_of_dqn_and_double_dqn(learner_class, next_value):
    config = Config(num_devices=1, num_subchannels=3, power_levels_w=[0.5], min_rate_bps_hz=64)
    settings = ValueSettings(total_slots=4, num_cells=4, hidden_sizes=(), gamma=0.5, batch_size=4)
    learner = learner_class(config, settings, seed=0)
    actions = torch.zeros(1, 4, dtype=torch.long)
    learner.store_transition(actions, learner.collector.step(actions), torch.zeros(1, 4, 0))
    with torch.no_grad():
        for network, values in (
            (learner.q_network, [1, 5, 3]),
            (learner.target_network, [7, 2, 9]),
        ):
            network.weight_0.zero_()
            network.bias_0.copy_(torch.tensor(values))
    assert learner.compute_td_errors(torch.arange(4)[None], 0.0).tolist() == [
        [0 + 0.5 * next_value - 1] * 4
    ]


def test_advantages_stop_at_a_truncation():
    errors = torch.tensor([1.0, 2, 4, 8])
    advantages = losses.compute_gae(errors, [False, True, False, False], 0.5, 0.5)
    assert advantages.tolist() == [1 + 2 / 4, 2, 4 + 8 / 4, 8]


def test_clipped_objective_is_a_lower_bound():
    ratios, advantages = torch.tensor([2, 2, 0.5, 0.5]), torch.tensor([1.0, -1, 1, -1])
    objective = losses.compute_clipped_objective(ratios.log(), advantages, clip=0.2)
    assert objective.tolist() == pytest.approx([1.2, -2, 0.5, -0.8])


def test_hysteresis_scales_negative_td_errors():
    td_errors = torch.tensor([2.0, -2], requires_grad=True)
    assert losses.compute_hysteretic_loss(td_errors, 0.25).tolist() == [4, 1]
    losses.compute_hysteretic_loss(td_errors, 0.25).sum().backward()
    assert td_errors.grad.tolist() == [4, -1]


def test_top_advantages_ignore_the_group_mean():
    advantages = torch.tensor([[[100.0, 101, 99, 100, 0, 0, 4, 0]]])
    assert select_top_advantages(advantages, 4, 0.2).flatten().nonzero().flatten().tolist() == [6]


def test_subchannel_credit_is_the_difference_to_one_transmitter_fewer():
    # Sub-channel 0 has one transmitter and reward 1; sub-channel 1 has two and a total of 0.25.
    terms, subchannels = torch.tensor([1, 0.25, 0, 0]), torch.tensor([0, 1, 1, -1])
    credit = compute_subchannel_credit(terms[None, :, None], subchannels[None, :, None], 2)
    assert credit.flatten().tolist() == [1, -0.75, -0.75, 0]


def test_qmix_is_monotonic_in_every_agents_value(generator):
    mixer = MonotonicMixer(5, 7, generator)
    values = (10 * torch.randn(1, 5, 500, generator=generator)).requires_grad_()
    mixer(values, 10 * torch.randn(1, 500, 7, generator=generator)).sum().backward()
    assert values.grad.min() >= 0
    assert values.grad.max() > 0


def test_stacked_mlp_and_adam_equal_separate_torch_networks(generator):
    stack = StackedMLP(3, (4, 5, 2), generator)
    inputs = torch.randn(3, 6, 4, generator=generator)
    parameters = [
        copy.deepcopy(parameter[1].detach()).requires_grad_() for parameter in stack.parameters()
    ]
    stack, optimiser = copy.deepcopy((stack, Adam(list(stack.parameters()))))
    reference = torch.optim.Adam(parameters, lr=0.01)
    for _ in range(5):
        optimiser.step(stack(inputs).square().sum(), 0.01)
        reference.zero_grad()
        (
            (inputs[1] @ parameters[0] + parameters[1]).relu() @ parameters[2] + parameters[3]
        ).square().sum().backward()
        reference.step()
    for stacked, separate in zip(stack.parameters(), parameters, strict=True):
        torch.testing.assert_close(stacked[1], separate)


def test_boltzmann_frequencies_equal_the_softmax(generator):
    config = Config(num_devices=2, num_subchannels=3, power_levels_w=[0.5])
    settings = ValueSettings(total_slots=1, num_cells=1, hidden_sizes=())
    network = QNetworks(config, settings, generator).requires_grad_(False)
    network.bias_0.copy_(torch.tensor([0.0, 1, 2]))
    observations = torch.zeros(2, 50_000, network.num_inputs)
    q_values, _ = network.compute_q_values(observations, torch.zeros(2, 50_000, 0), 2.0)
    tables = torch.cat([sample_gumbel_table(150_000, generator) for _ in range(2)])
    noise = GumbelNoise(tables, (2, 50_000, 3)).read(torch.tensor([5, 65_535]))
    assert torch.equal(noise[1].flatten(), tables[1, 65_535:-1])
    assert torch.equal(
        noise[1:], GumbelNoise(tables[1:], (1, 50_000, 3)).read(torch.tensor([65_535]))
    )
    frequencies = q_values.sample_actions(noise).flatten().bincount() / 100_000
    expected = torch.tensor([0.0, 0.5, 1]).softmax(0)
    torch.testing.assert_close(frequencies, expected, atol=0.005, rtol=0)
    torch.testing.assert_close(q_values.compute_probabilities(False)[0, 0], expected)


def test_dueling_head_is_value_plus_centred_advantages(generator):
    settings = ValueSettings(total_slots=1, num_cells=1, hidden_sizes=(), dueling=True)
    network, inputs = QNetworks(Config(), settings, generator), torch.rand(8, 3, 13)
    advantages, value = (inputs @ network.weight_0 + network.bias_0).split([32, 1], dim=-1)
    torch.testing.assert_close(
        network(inputs), value + advantages - advantages.mean(-1, keepdim=True)
    )


def test_replay_buffer_overwrites_the_oldest_transitions():
    replay = ReplayBuffer(1, 5, (1,))
    for start in (0, 3, 6):
        replay.add(torch.arange(start, start + 3.0).view(1, 3, 1))
    (stored,) = replay.get_batch(torch.arange(len(replay))[None])
    assert sorted(stored.flatten().tolist()) == [4, 5, 6, 7, 8]


def test_actor_sampling_frequencies_equal_its_probabilities(generator):
    config = Config(num_devices=1, num_subchannels=3, power_levels_w=(0.1, 0.9), allow_idle=True)
    settings = PPOSettings(total_slots=1, num_cells=1, hidden_sizes=())
    actor = Actor(config, settings, generator)
    with torch.no_grad():
        actor.bias_0.normal_(generator=generator)
    few, many = (
        actor.step(torch.zeros(1, count, 9), actor.make_initial_state(count))[0]
        for count in (7, 200_000)
    )
    probabilities = few.compute_log_probabilities(torch.arange(7)[None])[0].exp()
    frequencies = many.sample_actions(generator)[0].bincount(minlength=7) / 200_000
    assert probabilities.sum().item() == pytest.approx(1)
    torch.testing.assert_close(few.compute_probabilities()[0, 0], probabilities)
    torch.testing.assert_close(frequencies, probabilities, atol=0.005, rtol=0)
