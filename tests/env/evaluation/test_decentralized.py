"""`evaluate(..., decentralized=True)` removes information from other agents, and nothing else."""

import numpy as np
import pytest

import gfnoma_env
from gfnoma_env import InputError


class RecurrentPolicy:
    """A deterministic function of each row's own history."""

    def __init__(self, config):
        self.num_actions = config.num_actions

    def reset(self):
        self.hidden = 0

    def __call__(self, observations):
        digest = (observations * 1000).astype(np.int64).sum(-1)
        self.hidden = (31 * self.hidden + digest) % 1009
        return self.hidden % self.num_actions


def evaluate_both(policy, config, episodes=64):
    return [
        gfnoma_env.evaluate(policy, config, episodes=episodes, with_optimum=False, decentralized=d)
        for d in (False, True)
    ]


@pytest.mark.parametrize("is_recurrent", [False, True])
@pytest.mark.parametrize(
    ("scenario", "episodes"), [("layered", 9), ("anonymous", 9), ("semi", 2), ("massive", 65)]
)
def test_decentralized_policy_has_identical_metrics(scenario, episodes, is_recurrent):
    config = gfnoma_env.scenario(scenario, max_cycles=6)
    recurrent = RecurrentPolicy(config)

    def act_without_memory(observations):
        recurrent.reset()
        return recurrent(observations)

    plain, permuted = evaluate_both(
        recurrent if is_recurrent else act_without_memory, config, episodes
    )
    assert plain.returns["device"].mean != 0
    assert plain.to_dict() == permuted.to_dict()


def test_sorting_across_agents_loses_its_gain():
    config = gfnoma_env.scenario("poisson", max_cycles=10)
    layout = gfnoma_env.observation_layout(config)

    def schedule_nearest(observations):
        has_packet = observations[..., layout["has_packet"]][..., 0]
        distance = observations[..., layout["distance"]][..., 0]
        rank = (distance + 2 * (1 - has_packet)).argsort(1).argsort(1)
        subchannel = np.where(rank < config.num_subchannels, rank, -1)
        return gfnoma_env.encode_actions(config, subchannel, config.num_levels - 1)

    plain, permuted = evaluate_both(schedule_nearest, config)
    assert permuted.throughput_bps.high < 0.8 * plain.throughput_bps.low


@pytest.mark.parametrize(("observation", "has_identity"), [("local", True), ("feedback", False)])
def test_agent_axis_is_an_identity_only_with_an_index(observation, has_identity):
    config = gfnoma_env.Config(
        num_devices=4, access="collision", noise_dbm=-200, observation=observation, max_cycles=1
    )
    actions = gfnoma_env.encode_actions(config, np.arange(4), 0)
    plain, permuted = evaluate_both(lambda o: np.tile(actions, (len(o), 1)), config, 4096)
    assert plain.delivery.mean == 1
    assert permuted.delivery.mean == pytest.approx(1 if has_identity else 0.75**3, abs=0.02)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"batched": False}, "requires batched=True"),
        ({"episodes": 1}, "at least 2 episodes"),
        ({"episodes": 3}, r"shape \(8,\), expected \[cells, agents\] = \(3, 8\)"),
    ],
)
def test_invalid_use_is_rejected(options, message):
    with pytest.raises(InputError, match=message):
        gfnoma_env.evaluate(
            lambda _: np.zeros(8, int), decentralized=True, with_optimum=False, **options
        )
