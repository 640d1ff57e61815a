"""The factorised action distribution, and the head that computes it from a network's outputs."""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn

from gfnoma_baselines.deep.networks.preprocessing import ObservationPreprocessor
from gfnoma_env import Config
from gfnoma_env.spaces.actions import get_idle_action, join_actions, split_actions

# Gains differ little between sub-channels, relative to their spread over the cell.
_GAIN_LOGIT_SCALE = 10.0
# Keeping a resource requires a logit of several nats.
_FEEDBACK_LOGIT_SCALE = 2.0


class ActionHead(nn.Module):
    """Computes logits over the resources, and over the power levels and idle. It has no weights.

    Args:
        config: The environment settings.
        preprocessor: Defines the columns of the features.
        symmetric: If False, the outputs are the logits. If True, the head is equivariant to
            permutations of the resources: the outputs are the weights of a resource's logit in that
            resource's own features, which are its last gain and its `FeedbackHistory` blocks.
            Without any, the resource is uniform. With `observation="feedback"`, one more output is
            added to the logit of the last power level, and idle competes with the resources'
            logits, so that a device can wait until one of them is high.

    Attributes:
        num_outputs: The number of network outputs that the head reads. The last is idle's logit,
            if `allow_idle` is set.
    """

    _uniform_logits: Tensor

    def __init__(
        self, config: Config, preprocessor: ObservationPreprocessor, symmetric: bool
    ) -> None:
        super().__init__()
        self._config, self._symmetric = config, symmetric
        self._num_inputs, self._num_gains = preprocessor.num_inputs, preprocessor.num_gains
        self._num_blocks = preprocessor.num_feedback_features
        num_weights = 1 + self._num_blocks + bool(self._num_blocks)
        self._sizes = (
            num_weights if symmetric else config.num_resources,
            config.num_levels + config.allow_idle,
        )
        self.num_outputs = sum(self._sizes)
        uniform_logits = torch.zeros(1, config.num_resources, 1)
        self.register_buffer("_uniform_logits", uniform_logits, persistent=False)

    def forward(self, outputs: Tensor, features: Tensor) -> tuple[Tensor, Tensor]:
        """Return the resource and level logits, each `[networks, choices, batch]`.

        Uniform logits have size 1 on the first and last axes. The batch axis is last because torch
        vectorises over the last axis.

        Args:
            outputs: `[networks, num_outputs, batch]`.
            features: The preprocessed observations, `[networks, batch, columns]`.
        """
        config, num_gains = self._config, self._num_gains
        weights, level_logits = outputs.split_with_sizes(self._sizes, dim=1)
        if not self._symmetric:
            return weights, level_logits
        columns, logits = features[..., self._num_inputs :].mT.contiguous(), self._uniform_logits
        if num_gains:
            logits = _GAIN_LOGIT_SCALE * weights[:, :1] * columns[:, :num_gains]
            if config.num_pilots:
                logits = logits[:, :, None].expand(-1, -1, config.num_pilots, -1).flatten(1, 2)
        if not self._num_blocks:
            return logits, level_logits
        _, block_weights, repeat_weight = (_FEEDBACK_LOGIT_SCALE * weights).split_with_sizes(
            (1, self._num_blocks, 1), dim=1
        )
        logits = logits + combine_blocks(block_weights, columns[:, num_gains : -config.num_levels])
        power_logits, idle_logit = level_logits.tensor_split([config.num_levels], dim=1)
        power_logits = torch.addcmul(power_logits, repeat_weight, columns[:, -config.num_levels :])
        if not config.allow_idle:
            return logits, power_logits
        transmit_logit = logits.logsumexp(1, keepdim=True) - math.log(config.num_resources)
        return logits, torch.cat([power_logits.log_softmax(1), idle_logit - transmit_logit], 1)

    def compute_idle_logit(self, transmit_probability: float) -> float:
        """Return the last output that gives `transmit_probability` if all others are 0."""
        num_choices = 1 if self._num_blocks else self._config.num_levels
        return math.log(num_choices * (1 / transmit_probability - 1))

    def compute_repeat_outputs(self, logit: float) -> Tensor:
        """Return the outputs that add `logit` to the last resource, if the features show it."""
        outputs = torch.zeros(self.num_outputs)
        if self._num_blocks:  # The first two blocks are the device's own success and failure.
            outputs[1:3] = logit / _FEEDBACK_LOGIT_SCALE
        return outputs


def combine_blocks(weights: Tensor, blocks: Tensor) -> Tensor:
    """Return each resource's weighted sum of its features, `[networks, resources, batch]`.

    Args:
        weights: `[networks, blocks, batch]`.
        blocks: `[networks, blocks × resources, batch]`.
    """
    return (weights[:, :, None] * blocks.unflatten(1, (weights.shape[1], -1))).sum(1)


class ActionDistribution(NamedTuple):
    """Independent categoricals over the resources, and over the power levels and idle.

    The log-probabilities have the shapes of `ActionHead`'s logits.
    """

    config: Config
    resource_log_probs: Tensor
    level_log_probs: Tensor

    def sample_actions(self, generator: torch.Generator) -> Tensor:
        """Return actions `[networks, batch]`."""
        config, shape = self.config, self.level_log_probs[:, :1].shape
        resources = _sample_categorical(self.resource_log_probs, shape, generator)
        levels = _sample_categorical(self.level_log_probs, shape, generator)
        actions = join_actions(config, resources, levels)
        return torch.where(levels == config.num_levels, get_idle_action(config), actions)

    def compute_log_probabilities(self, actions: Tensor) -> Tensor:
        """Return the log-probabilities of `actions[networks, batch]`."""
        transmits = actions != get_idle_action(self.config)
        resources, levels = split_actions(self.config, actions)
        levels = torch.where(transmits, levels, self.config.num_levels)
        resource_log_probs = _gather(self.resource_log_probs, resources * transmits)
        return _gather(self.level_log_probs, levels) + transmits * resource_log_probs

    def compute_probabilities(self) -> Tensor:
        """Return the probability of every action, `[networks, batch, actions]`."""
        config, actions = self.config, torch.arange(self.config.num_actions)
        transmits = actions != get_idle_action(config)
        resources, levels = split_actions(config, actions)
        level_log_probs = self.level_log_probs.mT[..., levels.where(transmits, config.num_levels)]
        resource_log_probs = self.resource_log_probs.mT[..., resources * transmits]
        return (level_log_probs + resource_log_probs.where(transmits, 0)).exp()

    def compute_entropy(self) -> Tensor:
        """Return the sum of the two factors' entropies, `[networks, batch]`."""
        return _compute_entropy(self.resource_log_probs) + _compute_entropy(self.level_log_probs)


def _gather(log_probs: Tensor, choices: Tensor) -> Tensor:
    expanded = log_probs.expand(len(choices), -1, choices.shape[1])
    return expanded.gather(1, choices[:, None]).squeeze(1)


def _compute_entropy(log_probs: Tensor) -> Tensor:
    return -(log_probs.exp() * log_probs).sum(1)


def _sample_categorical(log_probs: Tensor, shape: torch.Size, generator: torch.Generator) -> Tensor:
    """Sample choices `[networks, batch]` by inverting the CDF at uniform numbers of `shape`."""
    cdf = log_probs[:, :-1].exp().cumsum(1)
    uniforms = torch.rand(shape, generator=generator, device=log_probs.device)
    return torch.ge(uniforms, cdf, out=uniforms.new_empty(0)).sum(1).long()
