"""The Q-network of deep mean-field Q-learning, and its Boltzmann policy."""

import torch
from torch import Tensor

from gfnoma_baselines.deep.networks.mlp import StackedMLP
from gfnoma_baselines.deep.settings import DeepSettings
from gfnoma_env import Config
from gfnoma_env.spaces.actions import get_idle_action, join_actions
from gfnoma_env.spaces.features import list_feature_names
from gfnoma_env.spaces.observations import observation_layout


class MeanFieldNetwork(StackedMLP):
    """Maps a device's scalar features and the mean action ā to the Q-values of its choices.

    A choice is a power level, or `num_levels` for idle. ā is the number of transmitters per
    sub-channel at each level.

    Attributes:
        reward_unit: The mean reward of a decoded packet, or 0 before the first. It is Q's unit.
    """

    reward_unit: Tensor

    def __init__(self, config: Config, settings: DeepSettings, generator: torch.Generator) -> None:
        self.num_scalar_features = len(list_feature_names(config))
        self.num_inputs = self.num_scalar_features + config.num_levels
        sizes = (self.num_inputs, *settings.hidden_sizes, config.num_levels + 1)
        super().__init__(1, sizes, generator, output_gain=0.1, network=settings.network)
        self.config = config
        self._packet_column = observation_layout(config)["has_packet"].start
        self.register_buffer("reward_unit", torch.zeros(()))

    def build_inputs(self, observations: Tensor, mean_action: Tensor) -> Tensor:
        """Return inputs `[agents, cells, num_inputs]` for `mean_action[cells, levels]`."""
        log_load = mean_action.log1p().expand(len(observations), -1, -1)
        return torch.cat([observations[..., : self.num_scalar_features], log_load], dim=-1)

    def has_packet(self, inputs: Tensor) -> Tensor:
        """Return whether the device of each row of `inputs` has a packet."""
        return inputs[..., self._packet_column] > 0

    def compute_policy(self, inputs: Tensor, temperature: float) -> tuple[Tensor, Tensor]:
        """Return probabilities and Q-values `[levels + 1, batch]` of `inputs[batch, columns]`."""
        q_values = self(inputs[None])[0].T.contiguous()
        has_packet = self.has_packet(inputs)
        logits = q_values / temperature
        logits[:-1].masked_fill_(~has_packet, -torch.inf)
        if not self.config.allow_idle:
            logits[-1].masked_fill_(has_packet, -torch.inf)
        return logits.softmax(0), q_values

    def sample_actions(
        self,
        observations: Tensor,
        mean_action: Tensor,
        temperature: float,
        generator: torch.Generator,
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Sample each device's choice from the Boltzmann policy, and its resource uniformly.

        Args:
            observations: `[agents, cells, features]`.
            mean_action: The moving average of ā, `[cells, levels]`.
            temperature: τ, in units of `reward_unit`.
            generator: The source of randomness.

        Returns:
            The actions and the choices, each `[agents, cells]`, and their ā, `[cells, levels]`.
        """
        config, num_levels, device = self.config, self.config.num_levels, observations.device
        inputs = self.build_inputs(observations, mean_action)
        has_packet = self.has_packet(inputs)
        with torch.no_grad():
            probabilities, _ = self.compute_policy(inputs[has_packet], temperature)
        uniforms = torch.rand(probabilities.shape[1], generator=generator, device=device)
        cdf = probabilities.cumsum(0)[: num_levels - 1 + config.allow_idle]
        choices = torch.full(has_packet.shape, num_levels, device=device)
        choices[has_packet] = (cdf <= uniforms).sum(0)
        resources = torch.randint(
            config.num_resources, choices.shape, generator=generator, device=device
        )
        # Without an idle action, only devices without a packet choose idle: any action will do.
        idle_action = min(get_idle_action(config), config.num_actions - 1)
        actions = join_actions(config, resources, choices).where(choices < num_levels, idle_action)
        counts = (choices[..., None] == torch.arange(num_levels, device=device)).sum(0)
        return actions, choices, counts / config.num_subchannels
