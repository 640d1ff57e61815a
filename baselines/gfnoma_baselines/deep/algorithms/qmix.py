"""QMIX.

Rashid et al., "QMIX: Monotonic Value Function Factorisation for Deep Multi-Agent Reinforcement
Learning".
"""

import torch
from torch import Tensor, nn

from gfnoma_baselines.deep.networks.mlp import StackedMLP
from gfnoma_baselines.deep.off_policy import presets
from gfnoma_baselines.deep.off_policy.settings import ValueSettings
from gfnoma_baselines.deep.off_policy.team_learner import TeamLearner
from gfnoma_env import Config

_MIXING_WIDTH = 8
_HYPERNETWORK_WIDTH = 32


class MonotonicMixer(nn.Module):
    """A two-layer mixing network, whose weights a hypernetwork computes from the global state.

    The weights are non-negative, so the agents' greedy actions maximise the team's value.
    """

    def __init__(
        self, num_agents: int, state_width: int, generator: torch.Generator, num_seeds: int = 1
    ) -> None:
        super().__init__()
        self.sizes = [num_agents * _MIXING_WIDTH, _MIXING_WIDTH, _MIXING_WIDTH, 1]
        widths = (state_width, _HYPERNETWORK_WIDTH, sum(self.sizes))
        self.hypernetwork = StackedMLP(num_seeds, widths, generator)

    def forward(self, q_values: Tensor, states: Tensor) -> Tensor:
        # Flattening makes the gradient that reaches the hypernetwork contiguous.
        outputs = self.hypernetwork(states).flatten().view(*states.shape[:2], -1).mT
        weight_1, bias_1, weight_2, bias_2 = outputs.split_with_sizes(self.sizes, dim=1)
        weight_1 = weight_1.abs().unflatten(1, (-1, _MIXING_WIDTH))
        hidden = nn.functional.elu((weight_1 * q_values[:, :, None]).sum(1) + bias_1)
        return (weight_2.abs() * hidden).sum(1) + bias_2[:, 0]


class QMIX(TeamLearner):
    """Double DQN on a monotonic, state-dependent mix of the agents' Q-values."""

    uses_global_state = True

    @classmethod
    def get_default_settings(cls, config: Config, preset: str) -> ValueSettings:
        return presets.build_value_settings(config, has_team_loss=True)

    @classmethod
    def get_privileges(cls, settings: ValueSettings) -> tuple[str, ...]:
        return ("global state",)

    def build_mixer(self, state_width: int, num_seeds: int) -> nn.Module:
        return MonotonicMixer(self.config.num_agents, state_width, self.init_generator, num_seeds)
