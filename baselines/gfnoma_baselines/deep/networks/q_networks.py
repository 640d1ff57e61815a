"""Action-value networks."""

from typing import NamedTuple, Protocol

import torch
from torch import Tensor

from gfnoma_baselines.deep.networks.mlp import AgentNetworks
from gfnoma_baselines.deep.networks.preprocessing import ObservationPreprocessor
from gfnoma_baselines.deep.networks.recurrent import StackedGRU
from gfnoma_baselines.deep.off_policy.settings import ValueSettings
from gfnoma_baselines.deep.output_layer import argmax_columns, compute_selected_outputs
from gfnoma_env import Config


class QValues(Protocol):
    """The Q-values of a batch `[agents, batch]`. Each method computes only what it returns."""

    def evaluate_actions(self, actions: Tensor, behaviour: Tensor | None = None) -> Tensor:
        """Return Q(s, a) for `actions[agents, batch]`. `behaviour` affects only the gradient."""

    def record_behaviour(self, actions: Tensor) -> Tensor:
        """Return the `behaviour` to replay with `actions`, `[agents, batch, behaviour_width]`."""

    def select_greedy_actions(self) -> Tensor:
        """Return argmax_a Q(s, a), `[agents, batch]`."""

    def sample_actions(self, noise: Tensor) -> Tensor:
        """Sample the Boltzmann policy with Gumbel `noise[agents, batch, noise_width]`."""

    def compute_probabilities(self, greedy: bool) -> Tensor:
        """Return the trained policy's distribution without ε, `[agents, batch, actions]`."""


class QNetworks(AgentNetworks):
    """The Q-networks of all agents, which `compute_q_values` evaluates.

    Calling the module applies only the feed-forward layers. Without `recurrent`, that gives the
    Q-values of all actions, `[agents, batch, actions]`.

    The optional dueling head follows Wang et al., "Dueling Network Architectures for Deep
    Reinforcement Learning". With `recurrent`, a GRU reads the last hidden layer, and its state is
    added to that layer.

    Args:
        config: The environment settings.
        settings: Provides the `architecture_fields`.
        generator: Samples the initial weights.
        num_seeds: The number of seeds in a `SeedStack`.
        num_outputs: The width of a subclass's output layer.
        output_gain: Scales the initial weights of the output layer.
        preprocessor: A subclass's feature selection.

    Attributes:
        state_size: The width of an agent's hidden state, or 0 without `recurrent`.
        noise_width: The Gumbel samples that one action needs.
    """

    behaviour_width = 0
    head: Tensor

    def __init__(
        self,
        config: Config,
        settings: ValueSettings,
        generator: torch.Generator,
        num_seeds: int = 1,
        num_outputs: int | None = None,
        output_gain: float = 1.0,
        preprocessor: ObservationPreprocessor | None = None,
    ) -> None:
        self.dueling = settings.dueling and num_outputs is None
        super().__init__(
            config,
            settings.hidden_sizes,
            num_outputs or config.num_actions + self.dueling,
            settings.share_parameters,
            generator,
            output_gain,
            preprocessor,
            num_seeds,
            settings.network,
        )
        self.num_actions = self.noise_width = config.num_actions
        self.num_networks = len(self.layers[-1][0])
        if self.dueling:
            # Q = V + A − mean(A) is linear, so it is applied to the output layer's weights.
            self.register_buffer("head", make_dueling_head(self.num_actions), persistent=False)
        self.state_size, self.gru = self.num_hidden * settings.recurrent, None
        if settings.recurrent:
            sizes = self.num_networks, self.num_hidden, self.state_size
            self.gru = StackedGRU(*sizes, generator, max(2, settings.sequence_steps))

    def get_output_layer(self) -> tuple[Tensor, Tensor]:
        weight, bias = super().get_output_layer()
        return (weight @ self.head, bias @ self.head) if self.dueling else (weight, bias)

    def compute_q_values(
        self,
        observations: Tensor,
        states: Tensor,
        temperature: float | Tensor,
        is_successor: Tensor | None = None,
    ) -> tuple[QValues, Tensor]:
        """Return the Q-values of `observations[agents, batch, features]`, and the next states.

        Args:
            observations: With `is_successor`, the batch axis is `[sequences, steps]`, flattened.
            states: The hidden state before each observation, `[agents, batch, state_size]`.
            temperature: τ of the Boltzmann policy.
            is_successor: `[agents, sequences, steps]`. Where it is True, the state is recomputed
                from the previous step instead of being read from `states`.
        """
        features = self.preprocess(observations)
        hidden = self.compute_hidden(features)
        if self.gru is not None:
            shape = states.shape
            states = states.reshape(hidden.shape)
            if is_successor is None:
                states = self.gru(hidden, states)
            else:
                states = _unroll_sequences(self.gru, hidden, states, is_successor)
            hidden, states = hidden + states, states.reshape(shape)
        return self.apply_head(observations, features, hidden, states, temperature), states

    def apply_head(
        self,
        observations: Tensor,
        features: Tensor,
        hidden: Tensor,
        states: Tensor,
        temperature: float | Tensor,
    ) -> QValues:
        """Return the Q-values for the last hidden layer, `hidden[networks, rows, units]`."""
        return _LinearQValues(self, hidden, temperature, len(observations))


def _unroll_sequences(
    gru: StackedGRU, inputs: Tensor, stored_states: Tensor, is_successor: Tensor
) -> Tensor:
    """Return the state after each row of `inputs[networks, sequences × steps, units]`."""
    shape = (len(inputs), -1, is_successor.shape[-1])
    steps = (
        tensor.reshape(*shape, width).unbind(2)
        for tensor, width in (
            (inputs, inputs.shape[-1]),
            (stored_states, gru.hidden_size),
            (is_successor, 1),
        )
    )
    states: list[Tensor] = []
    for step_inputs, stored_state, continues in zip(*steps, strict=True):
        state = torch.where(continues, states[-1], stored_state) if states else stored_state
        states.append(gru(step_inputs, state))
    return torch.stack(states, 2).flatten(1, 2)


class _LinearQValues(NamedTuple):
    """`QValues` that are the outputs of the last layer of `network` for the inputs `hidden`."""

    network: QNetworks
    hidden: Tensor
    temperature: float | Tensor
    num_agents: int

    def record_behaviour(self, actions: Tensor) -> Tensor:
        return self.hidden.new_empty(*actions.shape, 0)

    def evaluate_actions(self, actions: Tensor, behaviour: Tensor | None = None) -> Tensor:
        indices = actions.reshape(len(self.hidden), -1)
        layer = self.network.get_output_layer()
        return compute_selected_outputs(self.hidden, *layer, indices).view(actions.shape)

    def select_greedy_actions(self) -> Tensor:
        weight, bias = self._get_advantage_layer()
        return argmax_columns(torch.bmm(weight, self.hidden.mT), bias).view(self.num_agents, -1)

    def sample_actions(self, noise: Tensor) -> Tensor:
        weight, bias = self._get_advantage_layer()
        noise = noise.reshape(*self.hidden.shape[:2], -1).mT
        if isinstance(self.temperature, Tensor):
            values = (noise * self.temperature).baddbmm(weight, self.hidden.mT)
        else:
            values = noise.baddbmm(weight, self.hidden.mT, beta=self.temperature)
        return argmax_columns(values, bias).view(self.num_agents, -1)

    def compute_probabilities(self, greedy: bool) -> Tensor:
        if greedy or not self.temperature:
            actions = self.select_greedy_actions()
            return torch.nn.functional.one_hot(actions, self.network.num_actions).float()
        weight, bias = self._get_advantage_layer()
        logits = torch.baddbmm(bias, weight, self.hidden.mT).mT / self.temperature
        return logits.softmax(-1).reshape(self.num_agents, -1, self.network.num_actions)

    def _get_advantage_layer(self) -> tuple[Tensor, Tensor]:
        """Return the transposed layer without the dueling terms, which all actions share."""
        weight, bias = self.network.layers[-1]
        return weight.mT[:, : self.network.num_actions], bias.mT[:, : self.network.num_actions]


def make_dueling_head(num_actions: int, dueling: bool = True) -> Tensor:
    """Return the matrix that maps outputs (A, V) to V + A − mean(A), or else the identity."""
    identity = torch.eye(num_actions)
    if not dueling:
        return identity
    return torch.cat([identity - 1 / num_actions, torch.ones(1, num_actions)])
