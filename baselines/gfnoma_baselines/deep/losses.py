"""Learning rules as pure functions. Episodes end only by truncation, so every target bootstraps."""

from collections.abc import Sequence

import torch
from torch import Tensor

from gfnoma_baselines.deep.torch_utils import argmax


def select_action_values(q_values: Tensor, actions: Tensor) -> Tensor:
    """Return the entries of `q_values[..., actions]` at the indices `actions[...]`."""
    return q_values.gather(-1, actions[..., None]).squeeze(-1)


def compute_greedy_value(target_q_values: Tensor) -> Tensor:
    """Return DQN's bootstrap value max_a Q̄(s′, a), reducing the last axis.

    Mnih et al., "Human-level control through deep reinforcement learning".
    """
    return target_q_values.amax(-1)


def compute_double_q_value(online_q_values: Tensor, target_q_values: Tensor) -> Tensor:
    """Return double DQN's bootstrap value Q̄(s′, argmax_a Q(s′, a)), reducing the last axis.

    Van Hasselt, Guez and Silver, "Deep Reinforcement Learning with Double Q-learning".
    """
    return select_action_values(target_q_values, argmax(online_q_values))


def compute_hysteretic_loss(td_errors: Tensor, hysteresis: float) -> Tensor:
    """Return squared TD errors, with negative errors weighted by `hysteresis`.

    A negative error is often caused by another agent's exploration. Matignon, Laurent and
    Le Fort-Piat, "Hysteretic Q-learning".

    Args:
        td_errors: Target minus value, of any shape.
        hysteresis: The weight, from 0 to 1. With 1, this is the standard squared error.
    """
    return torch.nn.functional.leaky_relu(td_errors, hysteresis) * td_errors


def compute_gae(
    td_errors: Tensor, truncated: Sequence[bool], gamma: float, gae_lambda: float
) -> Tensor:
    """Return the advantages Σ_k (γλ)^k·δ_{t+k}, with each sum ending at a truncation.

    Schulman et al., "High-Dimensional Continuous Control Using Generalized Advantage Estimation".

    Args:
        td_errors: The one-step errors δ, `[steps, ...]`.
        truncated: Whether each step ended an episode.
        gamma: The discount factor γ.
        gae_lambda: The trace decay λ.
    """
    advantages = td_errors.clone()
    for step in reversed(range(len(td_errors) - 1)):
        if not truncated[step]:
            advantages[step].add_(advantages[step + 1], alpha=gamma * gae_lambda)
    return advantages


def compute_clipped_objective(log_ratios: Tensor, advantages: Tensor, clip: float) -> Tensor:
    """Return PPO's surrogate objective min(ρ·A, clip(ρ)·A), element-wise.

    Schulman et al., "Proximal Policy Optimization Algorithms".

    Args:
        log_ratios: log ρ, the new minus the old log-probability of each action.
        advantages: A, of the same shape.
        clip: ρ is clipped to [1 − clip, 1 + clip].
    """
    ratios = log_ratios.exp()
    return torch.minimum(ratios * advantages, ratios.clamp(1 - clip, 1 + clip) * advantages)
