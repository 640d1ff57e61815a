"""Feature selection and standardisation of observations."""

import torch
from torch import Tensor, nn

from gfnoma_baselines.deep.networks.feedback import FeedbackHistory
from gfnoma_env import Config, validation
from gfnoma_env.spaces.observations import count_observation_features, observation_layout

_VECTOR_FEATURES = ("last_gains", "last_resource", "decoded_counts")
_FEEDBACK_INPUT_STD = 0.3


class ObservationPreprocessor(nn.Module):
    """Maps observations `[agents, batch, features]` to `[agents, batch, columns]`.

    Args:
        config: The environment settings.
        shared: Whether agents share a network. The agent's index is then appended in binary with
            `observation="rates"`, which is equal for all agents, and its role with `"feedback"`.
        symmetric: Select inputs that are invariant to permutations of agents and resources: the
            agent's scalar features, and summaries of the gains and of the broadcast feedback.
        num_seeds: The number of seeds in a `SeedStack`.
        history: With `symmetric` and `observation="feedback"`, defines the per-resource features.
            By default they are the last slot's.

    Attributes:
        num_inputs: The number of leading columns, which are the network's input.
        num_gains: The number of columns that follow: each sub-channel's gain, if `symmetric` is
            set and gains are observed.
        num_feedback_features: The number of blocks of `num_resources` columns that follow, if
            `symmetric` is set with `observation="feedback"`. The last power level, one-hot, is
            then the final block. These columns are not standardised.
    """

    scale: Tensor
    shift: Tensor
    _index_bits: Tensor
    _relative_powers: Tensor

    def __init__(
        self,
        config: Config,
        shared: bool,
        symmetric: bool,
        num_seeds: int = 1,
        history: FeedbackHistory | None = None,
    ) -> None:
        super().__init__()
        if symmetric and config.observation not in ("local", "feedback"):
            allowed = "False unless observation is 'local' or 'feedback'"
            raise validation.make_value_error("symmetric", True, allowed)
        self._layout = observation_layout(config) if symmetric else {}
        index_bits = _encode_agents(config, shared).repeat(num_seeds, 1)[:, None]
        self.register_buffer("_index_bits", index_bits, persistent=False)
        powers = torch.tensor(config.powers_w[: config.num_levels]) / max(config.powers_w)
        self.register_buffer("_relative_powers", powers, persistent=False)
        self.num_gains = config.num_subchannels if "last_gains" in self._layout else 0
        self._history = (history or FeedbackHistory(config)) if "failures" in self._layout else None
        self.num_feedback_features = self._history.num_blocks if self._history else 0
        vector_starts = [self._layout[key].start for key in _VECTOR_FEATURES if key in self._layout]
        self._num_scalars = min(vector_starts, default=0)
        example = torch.zeros(len(index_bits), 1, count_observation_features(config))
        num_columns = self._select_features(example).shape[-1]
        self.num_inputs = num_columns - self.num_gains
        if self.num_feedback_features:
            self.num_inputs -= self.num_feedback_features * config.num_resources + len(powers)
        self.register_buffer("scale", torch.ones(num_columns))
        self.register_buffer("shift", torch.zeros(num_columns))

    def forward(self, observations: Tensor, history: Tensor | None = None) -> Tensor:
        """Return the columns. `history` is the result of `FeedbackHistory.advance`, if any."""
        features = self._select_features(observations, history)
        if self._history:  # Keep the batch axis innermost in memory.
            return features.mul_(self.scale).add_(self.shift)
        contiguous = features.new_empty(features.shape)
        return torch.addcmul(self.shift, features, self.scale, out=contiguous)

    def fit_statistics(self, observations: Tensor) -> None:
        """Set `scale` and `shift` to give `observations` zero mean and unit variance."""
        std, mean = torch.std_mean(self._select_features(observations), dim=(0, 1), correction=0)
        start, end = self.num_inputs, self.num_inputs + self.num_gains
        # A common scale preserves the order of the gains.
        std[start:end], mean[start:end] = std[end - 1].item(), mean[end - 1].item()
        std[end:], mean[end:] = 1, 0
        if self._history:  # Under random actions most packets collide, so feedback is atypical.
            std[:start], mean[:start], mean[: self._num_scalars] = _FEEDBACK_INPUT_STD, 0, 0.5
            summary_std, summary_mean = self._history.get_summary_statistics()
            summaries = slice(start - len(summary_std), start)
            std[summaries], mean[summaries] = summary_std, summary_mean
        self.scale.copy_(torch.where(std > 1e-6, 1 / std.clamp(min=0.05), 1))
        self.shift.copy_(-mean * self.scale)

    def _select_features(self, observations: Tensor, history: Tensor | None = None) -> Tensor:
        index_bits = []
        if self._index_bits.numel():
            index_bits = [self._index_bits.expand(-1, observations.shape[1], -1)]
        if not self._layout:
            return torch.cat([observations, *index_bits], -1) if index_bits else observations
        blocks = {name: observations[..., columns] for name, columns in self._layout.items()}
        inputs, vectors = [observations[..., : self._num_scalars]], []
        if not self._history:
            inputs.append(blocks["decoded_counts"].mean(-1, keepdim=True))
        if "role" in blocks:
            inputs.append(blocks["role"])
        if self.num_gains:
            inputs.append(blocks["last_gains"].amax(-1, keepdim=True))
            vectors.append(blocks["last_gains"])
        if not self._history:
            return torch.cat(inputs + vectors, -1)
        history = self._history.advance(observations) if history is None else history
        summaries, feedback = self._history.extract_features(history)
        inputs, vectors = (
            [x.permute(2, 0, 1) for x in xs] for xs in (inputs + index_bits, vectors)
        )
        ratios = blocks["last_power"][..., 0].contiguous() / self._relative_powers[:, None, None]
        last_level = ((ratios - 1).abs() < 1e-5).float()
        return torch.cat([*inputs, *summaries, *vectors, feedback, last_level]).permute(1, 2, 0)


def _encode_agents(config: Config, shared: bool) -> Tensor:
    """Return the bits `[agents, bits]` that a shared network needs beside the observation."""
    agents, devices = torch.arange(config.num_agents)[:, None], config.roles["device"]
    if shared and config.observation == "feedback" and len(config.roles) > 1:
        return torch.cat([agents < devices.start, agents >= devices.stop], 1).long()
    num_bits = (config.num_agents - 1).bit_length() * (shared and config.observation == "rates")
    return (agents >> torch.arange(num_bits)) & 1
