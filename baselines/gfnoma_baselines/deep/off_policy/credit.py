"""A control variate that removes most of the other devices' share of a team reward's variance."""

import torch
from torch import Tensor

from gfnoma_baselines.deep.collector import RandomRollout
from gfnoma_baselines.deep.networks.feedback import read_decoded_counts
from gfnoma_env import Config, validation
from gfnoma_env.spaces.actions import split_actions
from gfnoma_env.spaces.observations import observation_layout


def supports_count_baseline(config: Config) -> bool:
    """Return True if one team shares a reward, and observes counts of several sub-channels."""
    is_one_team = config.num_agents == config.num_devices and config.reward_sharing == "shared"
    return is_one_team and config.observation == "local" and config.num_subchannels > 1


class CountBaseline:
    """Estimates the team's reward without a device from the broadcast `decoded_counts`.

    The estimate is w times the packets decoded in the cell, with the count of the device's
    sub-channel replaced by the mean of the others. If devices treat all sub-channels alike, its
    expectation does not depend on the device's action, whatever the reward function.

    Args:
        config: Must satisfy `supports_count_baseline`.
        rollout: w is the slope of a regression of its rewards on its total counts.
    """

    def __init__(self, config: Config, rollout: RandomRollout) -> None:
        if not supports_count_baseline(config):
            expected = (
                "False unless observation='local', reward_sharing='shared', num_subchannels is "
                "over 1, and there are no primary users or jammers"
            )
            raise validation.make_value_error("count_baseline", True, expected)
        self._config, self._columns = config, observation_layout(config)["decoded_counts"]
        totals = self._read_counts(rollout.next_observations).sum(-1)
        covariance = torch.stack([totals, rollout.rewards[:, 0]]).double().cov()
        self._packet_value = (covariance[0, 1] / (covariance[0, 0] + 1e-6)).item()

    def estimate_rewards(self, actions: Tensor, next_observations: Tensor) -> Tensor:
        """Return the estimates for `actions[seeds × agents, cells]`, in the same shape."""
        config, count = self._config, self._config.num_subchannels
        counts = self._read_counts(next_observations[:: config.num_agents]).mT
        totals = counts.sum(1, keepdim=True)
        # The last row is for the idle action.
        estimates = torch.cat([(totals - counts) * (count / (count - 1)), totals], 1)
        resources, _ = split_actions(config, actions.view(len(counts), config.num_agents, -1))
        subchannels = resources // (config.num_pilots or 1)
        return (self._packet_value * estimates).gather(1, subchannels).view(actions.shape)

    def _read_counts(self, observations: Tensor) -> Tensor:
        counts = read_decoded_counts(observations[..., self._columns])
        return counts.unflatten(-1, (self._config.num_subchannels, -1)).sum(-1)
