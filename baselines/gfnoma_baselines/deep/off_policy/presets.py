"""Default hyperparameters of the Q-learners."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from gfnoma_baselines.deep.off_policy.credit import supports_count_baseline
from gfnoma_baselines.deep.off_policy.settings import ValueSettings
from gfnoma_baselines.deep.presets import has_shared_network, is_anonymous, needs_coordination
from gfnoma_env import Config
from gfnoma_env.spaces.observations import count_observation_features

# Training lengths of about 20 seconds on one core, with a soft and with a linear head.
_AGENT_SLOTS = 10_240_000
_MAX_Q_VALUES = 768_000_000


def build_paper_settings(config: Config) -> ValueSettings:
    """Return Table III of Fayaz et al.: one cell, 500 episodes, and ε from 1 to 0.01.

    The paper gives no discount, batch size, replay size, target period or ε schedule. These are
    common choices, with a target update after each episode, as in its Remark 3.
    """
    return ValueSettings(
        total_slots=500 * config.max_cycles,
        num_cells=1,
        hidden_sizes=(250, 120, 64),
        learning_rate=1e-3,
        gamma=0.9,
        batch_size=32,
        replay_size=10_000,
        target_period=config.max_cycles,
        exploration_share=0.6,
        share_parameters=is_anonymous(config),
        greedy=not is_anonymous(config),
    )


def build_value_settings(config: Config, has_team_loss: bool = False) -> ValueSettings:
    """Return the Q-learners' tuned preset."""
    if _needs_sampling(config):
        return _build_soft_settings(config, supports_count_baseline(config) and not has_team_loss)
    return build_linear_settings(config)


def requires_linear_head(changes: Mapping[str, Any]) -> bool:
    """Return True if these overrides select the linear head, or apply only to it."""
    if "head" in changes:
        return changes["head"] == "linear"
    return (
        changes.get("temperature") == 0
        or "dueling" in changes
        or any(changes.get(name) is True for name in ("greedy", "learn_pool"))
    )


def build_linear_settings(config: Config) -> ValueSettings:
    """Return the preset of a linear head: many cells, a short replay, Boltzmann exploration.

    Many cells reduce the reward's variance, and a short replay buffer limits non-stationarity.
    Uniformly random actions mostly violate a sub-channel's power constraint, so they carry little
    information about near-optimal actions.
    """
    shared = has_shared_network(config)
    num_cells = max(1, 4096 // config.num_agents) if shared else 512
    q_values_per_slot = config.num_agents * max(config.num_actions, 32)
    total_slots = min(_get_total_slots(config), _MAX_Q_VALUES // q_values_per_slot)
    num_cells = min(num_cells, total_slots // 1900)
    settings = ValueSettings(
        total_slots=total_slots,
        num_cells=num_cells,
        hidden_sizes=(32,) if shared else (16,),
        share_parameters=shared,
        gamma=0.9 if config.has_memory else 0.1,  # Without memory, γ only adds variance.
        batch_size=num_cells,
        replay_size=8 * num_cells,
        target_period=50,
        initial_epsilon=0.05,
        temperature=0.015,
        final_temperature_share=0.07,
        reward_deviation=0.075,
        dueling=True,
        hysteresis=1.0 if shared or config.num_agents > config.num_devices else 0.2,
    )
    if config.has_memory or not shared:
        return settings
    # One of many devices changes the reward little: lower the temperature, and decay the step size.
    return dataclasses.replace(
        settings,
        gamma=0.0,
        temperature=0.005,
        final_temperature_share=0.1,
        final_learning_rate_share=0.0,
    )


def _get_total_slots(config: Config) -> int:
    """Return a training length of 5 to 20 seconds on one core."""
    if needs_coordination(config):
        return max(8_000_000 // max(config.num_agents, 8), 10_000)
    if not has_shared_network(config):
        return 500_000 if config.num_agents <= 3 else 2_000_000
    return 1_000_000 if config.num_agents <= 16 else 200_000 if config.num_agents <= 256 else 10_000


def _estimate_load(config: Config) -> float:
    """Return the mean number of new packets per slot and resource."""
    packets = config.arrival_rate or config.num_devices / (config.period_slots or 1)
    return min(packets, config.num_devices) / config.num_resources


def _needs_sampling(config: Config) -> bool:
    """Return True unless the cell has a few saturated devices, which learn separate networks."""
    if needs_coordination(config) or config.traffic != "saturated":
        return True
    return config.num_agents > 32 or config.num_actions > 128 or _estimate_load(config) > 6


def _build_soft_settings(config: Config, has_baseline: bool) -> ValueSettings:
    """Return the preset of cells in which devices must randomise: one network with a soft head.

    The replay buffer holds four steps, because a device's best action depends on the others'
    current policies. Only batteries justify the variance that γ adds to a team's reward.
    """
    is_symmetric = config.observation in ("local", "feedback")
    gamma = 0.9 if config.battery_j else 0.0
    width = count_observation_features(config) * (2 if is_anonymous(config) else 1)
    agent_slots = _AGENT_SLOTS * min(1, 64 / width) * (0.6 if gamma else 1)
    total_slots = min(max(int(agent_slots / config.num_agents), 1000), 1_000_000)
    num_cells = max(1, min(2048 // config.num_agents, total_slots // 2000))
    # One device's effect, relative to the reward's standard deviation, falls as 1/√resources.
    effect = config.num_resources**-0.5
    temperature = 0.004 * effect if has_baseline else 0.003
    if config.reward == "age":  # Devices of equal age must not all transmit at once.
        temperature = max(0.02 * effect, 0.003)
    return ValueSettings(
        total_slots=total_slots,
        num_cells=num_cells,
        hidden_sizes=(32,),
        share_parameters=True,
        head="equivariant" if is_symmetric else "soft",
        count_baseline=has_baseline,
        transmit_prior=min(0.5, 1 / _estimate_load(config)),
        learning_rate=4e-3 if has_baseline or config.num_agents <= 64 else 2e-3,
        final_learning_rate_share=0.0,
        gamma=gamma,
        batch_size=num_cells,
        replay_size=4 * num_cells,
        target_period=20,
        initial_epsilon=0.0,
        final_epsilon=0.0,
        temperature=temperature,
        reward_deviation=0.3,
        dueling=True,
        greedy=False,
    )
