"""Q-networks for cells in which devices must randomise."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from gfnoma_baselines.deep.networks.action_head import ActionDistribution, ActionHead
from gfnoma_baselines.deep.networks.mlp import StackedMLP
from gfnoma_baselines.deep.networks.preprocessing import ObservationPreprocessor
from gfnoma_baselines.deep.networks.q_networks import QNetworks, QValues
from gfnoma_baselines.deep.off_policy.settings import ValueSettings
from gfnoma_baselines.deep.output_layer import argmax_columns
from gfnoma_env import Config, Observer, validation
from gfnoma_env.spaces.actions import get_idle_action, join_actions
from gfnoma_env.spaces.observations import observation_layout

_MAX_IMPORTANCE_RATIO = 3.0
_OUTPUT_GAIN = 0.01
_VALUE_HIDDEN_SIZE = 16


class SoftQNetworks(QNetworks):
    """A dueling network Q(s, a) = V(s) + τ·log(π(a|s) / π₀(a)), with a factorised π.

    π is therefore the Boltzmann policy ∝ π₀·exp(Q/τ) for the prior π₀. The advantages' gradient has
    zero mean under π, so errors of V, which exceed one device's effect on a large team's reward,
    do not bias them. Schulman, Chen and Abbeel, "Equivalence Between Policy Gradients and Soft
    Q-Learning".

    Importance ratios keep that mean at zero for replayed actions. Without them, a falling reward
    pushes π away from its predecessors, and so accelerates the change that caused the fall.

    The arguments are those of `QNetworks`.

    Attributes:
        log_priors: log π₀ of each action other than idle, which are equally likely, and of idle.
    """

    behaviour_width = 1
    inputs: ObservationPreprocessor

    def __init__(
        self,
        config: Config,
        settings: ValueSettings,
        generator: torch.Generator,
        num_seeds: int = 1,
    ) -> None:
        symmetric, shared = settings.head == "equivariant", settings.share_parameters
        if symmetric and config.observation not in ("local", "feedback"):
            expected = "'linear' or 'soft' unless observation is 'local' or 'feedback'"
            raise validation.make_value_error("head", settings.head, expected)
        preprocessor = ObservationPreprocessor(config, shared, symmetric, num_seeds)
        head = ActionHead(config, preprocessor, symmetric)
        super().__init__(
            config, settings, generator, num_seeds, head.num_outputs, _OUTPUT_GAIN, preprocessor
        )
        self.config, self.action_head = config, head
        self.noise_width = config.num_resources + config.num_levels + config.allow_idle
        sizes = (self.num_inputs + self.state_size, _VALUE_HIDDEN_SIZE, 1)
        self.value_stream = StackedMLP(self.num_networks, sizes, generator)
        transmit_prior = settings.transmit_prior if config.allow_idle else 1
        self.log_priors = (
            math.log(transmit_prior / (config.num_resources * config.num_levels)),
            math.log(1 - settings.transmit_prior),
        )
        if config.allow_idle:
            with torch.no_grad():
                self.get_output_layer()[1][..., -1] += head.compute_idle_logit(transmit_prior)
        layout = {} if isinstance(config.observation, Observer) else observation_layout(config)
        self._packet_columns = None if config.traffic == "saturated" else layout.get("has_packet")

    def apply_head(
        self,
        observations: Tensor,
        features: Tensor,
        hidden: Tensor,
        states: Tensor,
        temperature: float | Tensor,
    ) -> QValues:
        weight, bias = self.get_output_layer()
        logits = self.action_head(torch.baddbmm(bias.mT, weight.mT, hidden.mT), features)
        policy = ActionDistribution(self.config, *(each.log_softmax(1) for each in logits))
        value_inputs = features[..., : self.num_inputs]
        if self.state_size:
            value_inputs = torch.cat([value_inputs, states.detach().reshape(hidden.shape)], -1)
        advantage_scale = temperature
        if self._packet_columns:  # Without a packet, all actions have the same effect.
            has_packet = observations[..., self._packet_columns].reshape(len(hidden), -1)
            advantage_scale = has_packet * temperature
        return _SoftQValues(self, policy, value_inputs, advantage_scale, len(observations))


class _SoftQValues(NamedTuple):
    """The `QValues` of a `SoftQNetworks`. Its tensors have the axes `[networks, rows]`."""

    network: SoftQNetworks
    policy: ActionDistribution
    value_inputs: Tensor
    advantage_scale: float | Tensor
    num_agents: int

    def record_behaviour(self, actions: Tensor) -> Tensor:
        rows = actions.reshape(len(self.value_inputs), -1)
        return self.policy.compute_log_probabilities(rows).view(*actions.shape, 1)

    def evaluate_actions(self, actions: Tensor, behaviour: Tensor | None = None) -> Tensor:
        rows = actions.reshape(len(self.value_inputs), -1)
        log_priors = torch.where(
            rows != get_idle_action(self.policy.config), *self.network.log_priors
        )
        log_probs = self.policy.compute_log_probabilities(rows)
        if behaviour is not None:
            ratios = (log_probs.detach() - behaviour.reshape(rows.shape)).exp()
            log_probs = log_probs.detach().lerp(log_probs, ratios.clamp(max=_MAX_IMPORTANCE_RATIO))
        advantages = log_probs - log_priors
        values = self.network.value_stream(self.value_inputs).squeeze(-1)
        return (values + self.advantage_scale * advantages).view(actions.shape)

    def select_greedy_actions(self) -> Tensor:
        config, resource_log_probs, level_log_probs = self.policy
        transmit_log_prior, idle_log_prior = self.network.log_priors
        offsets = resource_log_probs.amax(1, keepdim=True) - transmit_log_prior + idle_log_prior
        power_scores, idle_score = level_log_probs.tensor_split([config.num_levels], dim=1)
        resource_scores = resource_log_probs.expand(len(idle_score), -1, idle_score.shape[-1])
        return self._join_factors(
            resource_scores, torch.cat([power_scores + offsets, idle_score], 1)
        )

    def sample_actions(self, noise: Tensor) -> Tensor:
        config, resource_log_probs, level_log_probs = self.policy
        noise = noise.reshape(*self.value_inputs.shape[:2], -1).mT
        resource_noise, level_noise = noise.tensor_split([config.num_resources], dim=1)
        return self._join_factors(
            resource_noise + resource_log_probs, level_noise + level_log_probs
        )

    def compute_probabilities(self, greedy: bool) -> Tensor:
        probabilities = self.policy.compute_probabilities()
        return probabilities.reshape(self.num_agents, -1, probabilities.shape[-1])

    def _join_factors(self, resource_scores: Tensor, level_scores: Tensor) -> Tensor:
        """Return the actions `[agents, batch]` with the highest score in each factor."""
        config, levels = self.policy.config, argmax_columns(level_scores)
        actions = join_actions(config, argmax_columns(resource_scores), levels)
        actions = actions.where(levels < config.num_levels, get_idle_action(config))
        return actions.view(self.num_agents, -1)


def build_q_networks(
    config: Config, settings: ValueSettings, generator: torch.Generator, num_seeds: int = 1
) -> QNetworks:
    """Return the networks that `settings.head` selects."""
    network_class = QNetworks if settings.head == "linear" else SoftQNetworks
    return network_class(config, settings, generator, num_seeds)
