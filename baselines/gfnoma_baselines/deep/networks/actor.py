"""The PPO learners' policy network."""

from typing import NamedTuple

import torch
from torch import Tensor

from gfnoma_baselines.deep.networks.action_head import ActionDistribution, ActionHead
from gfnoma_baselines.deep.networks.feedback import FeedbackHistory
from gfnoma_baselines.deep.networks.mlp import AgentNetworks, StackedMLP
from gfnoma_baselines.deep.networks.preprocessing import ObservationPreprocessor
from gfnoma_baselines.deep.networks.recurrent import StackedGRU
from gfnoma_baselines.deep.on_policy.settings import PPOSettings
from gfnoma_env import Config

_OUTPUT_GAIN = 0.01


class ActorState(NamedTuple):
    """What the agents remember. It is zero before an episode, and empty unless `recurrent`."""

    history: Tensor  # [rows, agents, cells]; see `FeedbackHistory`
    hidden: Tensor  # The GRU's state, [networks, batch, units]


class Actor(AgentNetworks):
    """A factorised policy: one categorical over resources, and one over power levels and idle.

    It has resources + levels outputs instead of resources × levels, and generalises a power level
    across resources. With `recurrent`, a GRU reads the last hidden layer, and the output layer
    reads both. The module holds no state: the caller passes an `ActorState` in.

    Args:
        config: The environment settings.
        settings: Provides the `architecture_fields` and the initial policy.
        generator: Samples the initial weights.

    Attributes:
        num_networks: 1 with `share_parameters`, otherwise the number of agents.
        state_size: The width of the GRU's state, or 0 without `recurrent`.
    """

    inputs: ObservationPreprocessor

    def __init__(self, config: Config, settings: PPOSettings, generator: torch.Generator) -> None:
        shared, history = settings.share_parameters, build_history(config, settings)
        preprocessor = ObservationPreprocessor(config, shared, settings.symmetric, history=history)
        head = ActionHead(config, preprocessor, settings.symmetric)
        super().__init__(
            config,
            settings.hidden_sizes,
            head.num_outputs,
            shared,
            generator,
            _OUTPUT_GAIN,
            preprocessor,
            network=settings.network,
        )
        self.config, self.head, self._history = config, head, history
        self.state_size, self.gru = settings.recurrent_size * settings.recurrent, None
        _, bias = self.get_output_layer()
        self.num_networks = count = len(bias)
        if settings.recurrent:
            size, timescale = self.state_size, max(2, settings.sequence_steps)
            self.gru = StackedGRU(count, self.num_hidden, size, generator, timescale)
            self.gru_output = StackedMLP(count, (size, head.num_outputs), generator, _OUTPUT_GAIN)
        with torch.no_grad():
            bias += head.compute_repeat_outputs(settings.initial_repeat_logit)
            if settings.initial_transmit_probability is not None and config.allow_idle:
                bias[..., -1] += head.compute_idle_logit(settings.initial_transmit_probability)

    def make_initial_state(self, num_cells: int) -> ActorState:
        """Return the state before the first observation of an episode."""
        _, bias = self.get_output_layer()
        num_agents, num_rows = (
            self.config.num_agents,
            self._history.num_rows if self._history else 0,
        )
        hidden = bias.new_zeros(len(bias), self.state_size, num_agents * num_cells // len(bias))
        return ActorState(bias.new_zeros(num_rows, num_agents, num_cells), hidden.mT)

    @torch.no_grad()
    def step(
        self, observations: Tensor, state: ActorState
    ) -> tuple[ActionDistribution, Tensor, ActorState]:
        """Process one slot's `observations[agents, cells, features]`, without changing `state`.

        Returns:
            The action distribution, the features `[networks, batch, columns]`, and the next state.
        """
        history = self._history.advance(observations, state.history) if self._history else None
        features = self.merge_agents(self.inputs(observations, history))
        distribution, hidden = self.compute_distribution(features, state.hidden)
        next_state = ActorState(state.history if history is None else history, hidden)
        return distribution, features, next_state

    def compute_distribution(
        self, features: Tensor, hidden: Tensor, is_successor: Tensor | None = None
    ) -> tuple[ActionDistribution, Tensor]:
        """Return the action distribution, and the GRU's state after each row of `features`.

        Args:
            features: `[networks, batch, columns]`. With `is_successor`, the batch axis is
                `[steps, sequences]`, flattened.
            hidden: The GRU's state before the first step, `[networks, sequences, state_size]`.
            is_successor: `[steps, sequences]`; False where a step begins an episode.
        """
        weight, bias = self.get_output_layer()
        activations = self.compute_hidden(features)
        outputs = torch.baddbmm(bias.mT, weight.mT, activations.mT)
        if self.gru is not None:
            if is_successor is None:
                hidden = self.gru(activations, hidden)
            else:
                hidden = self.gru.unroll(activations, hidden, is_successor)
            outputs = outputs + self.gru_output.compute_transposed(hidden)
        resource_logits, level_logits = self.head(outputs, features)
        log_probs = resource_logits.log_softmax(1), level_logits.log_softmax(1)
        return ActionDistribution(self.config, *log_probs), hidden

    def merge_agents(self, values: Tensor) -> Tensor:
        """Convert `[agents, batch, ...]` to `[networks, batch, ...]`."""
        return values.flatten(0, 1)[None] if self.shared else values


def build_history(config: Config, settings: PPOSettings) -> FeedbackHistory | None:
    """Return the record of the feedback that a recurrent, symmetric actor keeps, or None."""
    if not (settings.recurrent and settings.symmetric and config.observation == "feedback"):
        return None
    return FeedbackHistory(config, True, settings.frame_slots, settings.window_slots)
