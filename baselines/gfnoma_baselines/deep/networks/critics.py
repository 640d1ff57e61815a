"""State-value networks. They map the actor's inputs and global states to `[agents, batch]`."""

import torch
from torch import Tensor, nn

from gfnoma_baselines.deep.networks.actor import Actor
from gfnoma_baselines.deep.networks.mlp import StackedMLP
from gfnoma_baselines.deep.on_policy.settings import PPOSettings
from gfnoma_baselines.deep.torch_utils import promote_for_scatter
from gfnoma_env import Config
from gfnoma_env.spaces.observations import get_layout_width, state_layout

_OUTPUT_GAIN = 0.1
_REWARD_HIDDEN_SIZE = 16


def build_regressor(
    actor: Actor, settings: PPOSettings, num_outputs: int, generator: torch.Generator
) -> StackedMLP:
    """Return networks that are shared like `actor`, and read the result of `join_inputs`."""
    sizes = (actor.num_inputs + actor.state_size, *settings.hidden_sizes, num_outputs)
    return StackedMLP(actor.num_networks, sizes, generator, _OUTPUT_GAIN, settings.network)


def join_inputs(actor: Actor, features: Tensor, hidden: Tensor) -> Tensor:
    """Return the inputs of `actor` among `features`, followed by its GRU's state `hidden`."""
    inputs = features[..., : actor.num_inputs]
    return torch.cat([inputs, hidden], -1) if actor.state_size else inputs


class LocalCritic(nn.Module):
    """Estimates each agent's value from what its actor observes and remembers.

    With `critic_input="reward"` it reads only the previous reward. A device's own features explain
    little of a team's age, and the errors of their weights would bias every advantage alike.
    """

    def __init__(
        self, config: Config, actor: Actor, settings: PPOSettings, generator: torch.Generator
    ) -> None:
        super().__init__()
        self._num_networks = count = actor.num_networks
        # Stored checkpoints have the keys `own` and `own.inputs`.
        if settings.critic_input == "reward":
            self.own = StackedMLP(count, (1, _REWARD_HIDDEN_SIZE, 1), generator, _OUTPUT_GAIN)
        else:
            self.own = build_regressor(actor, settings, 1, generator)
        self.own.inputs = actor.inputs

    def forward(self, inputs: Tensor, states: Tensor) -> Tensor:
        """Return the values of `inputs[agents, batch, columns]`."""
        values = self.own(inputs.reshape(self._num_networks, -1, inputs.shape[-1]))
        return values.view(inputs.shape[:2])


class CentralCritic(LocalCritic):
    """Adds a function of the global state, with one output per role, to the local value.

    The state is evaluated once per cell, so the cost is linear in the number of agents.
    """

    role_indices: Tensor

    def __init__(
        self, config: Config, actor: Actor, settings: PPOSettings, generator: torch.Generator
    ) -> None:
        super().__init__(config, actor, settings, generator)
        sizes = (get_layout_width(state_layout(config)), *settings.hidden_sizes, len(config.roles))
        self.central = StackedMLP(1, sizes, generator, _OUTPUT_GAIN)
        role_sizes = torch.tensor([span.stop - span.start for span in config.roles.values()])
        self.register_buffer("role_indices", torch.repeat_interleave(role_sizes), persistent=False)
        # Adam's step is equal for all weights, so its effect on a unit grows with the fan-in.
        self.state_scale = min(1.0, 64 / sizes[0])

    def forward(self, inputs: Tensor, states: Tensor) -> Tensor:
        role_values = promote_for_scatter(self.central(states * self.state_scale)[0])
        central_values = role_values.T.index_select(0, self.role_indices)
        return super().forward(inputs, states) + central_values.float()
