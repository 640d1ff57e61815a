"""Default hyperparameters of the PPO learners."""

import dataclasses

from gfnoma_baselines.deep.on_policy.credit import find_difference_credit_problem
from gfnoma_baselines.deep.on_policy.settings import PPOSettings
from gfnoma_baselines.deep.presets import has_shared_network, is_anonymous, needs_coordination
from gfnoma_env import Config, Sampler

_MAX_FRAME_RESOURCES = 256


def build_ppo_settings(config: Config) -> PPOSettings:
    """Return PPO's tuned preset: one-step rollouts if slots are independent, else long ones."""
    if needs_coordination(config):
        return _build_recurrent_settings(config)
    if config.has_memory or _has_varying_load(config):
        return _build_sequential_settings(config)
    return _build_one_step_settings(config)


def _build_one_step_settings(config: Config) -> PPOSettings:
    """Return the preset for independent slots, where a discount only adds variance."""
    settings = PPOSettings(
        total_slots=500_000 if config.num_agents <= 3 else _count_slots(config, 16e6, 2_000_000),
        num_cells=1,
        learning_rate=5e-3,
        gamma=0.0,
        initial_transmit_probability=_get_initial_transmit_probability(config),
    )
    if not has_shared_network(config):
        num_cells = min(1024, settings.total_slots // 1000)
        greedy = config.num_agents == config.num_devices
        return dataclasses.replace(settings, num_cells=num_cells, greedy=greedy)
    settings = dataclasses.replace(
        settings,
        total_slots=_count_slots(config, 12.8e6),
        num_cells=max(1, 8192 // config.num_agents),
        share_parameters=True,
    )
    is_small = config.num_agents <= 64 and config.num_subchannels <= 4
    if is_small or find_difference_credit_problem(config):
        return settings
    return dataclasses.replace(
        settings,
        total_slots=_count_slots(config, 10e6),
        learning_rate=1e-2,
        final_learning_rate_share=0.05,
        initial_entropy=0.01,
        credit="difference",
        normalize_rewards=True,
        symmetric=True,
    )


def _build_sequential_settings(config: Config) -> PPOSettings:
    """Return the preset for queues, batteries or a varying load."""
    shared = has_shared_network(config)
    has_credit = shared and not find_difference_credit_problem(config)
    is_random_access = shared and config.num_agents == config.num_devices
    return PPOSettings(
        total_slots=_count_slots(config, 12e6),
        num_cells=max(1, 768 // config.num_agents),
        hidden_sizes=(32, 32) if config.battery_j else (32,),
        share_parameters=shared,
        learning_rate=1e-2,
        final_learning_rate_share=0.0 if config.battery_j else 0.05,
        gamma=0.985 if config.battery_j else 0.5,
        gae_lambda=0.7 if config.battery_j else 0.8,
        # A rollout must span a complete burst; otherwise the policy overfits to the current load.
        rollout_steps=min(config.max_cycles, 200) if _has_varying_load(config) else 25,
        minibatches=8,
        initial_entropy=0.005 if config.traffic == "burst" else 0.03,
        credit="difference" if has_credit else "reward",
        normalize_rewards=True,
        initial_transmit_probability=_get_initial_transmit_probability(config),
        symmetric=is_random_access and config.num_subchannels > 1 and config.observation == "local",
    )


def _build_recurrent_settings(config: Config) -> PPOSettings:
    """Return the preset for devices that must coordinate over the slots of an episode."""
    base, anonymous = _build_sequential_settings(config), is_anonymous(config)
    frame_slots = config.period_slots or 1
    has_frame = anonymous and frame_slots * config.num_resources <= _MAX_FRAME_RESOURCES
    settings = dataclasses.replace(
        base,
        total_slots=_count_slots(config, 5e6 * min(1, 14 / (10 + config.num_resources))),
        num_cells=max(1, 1024 // config.num_agents),
        hidden_sizes=(32, 32),
        gamma=base.gamma if config.has_memory else 0.9,
        rollout_steps=base.rollout_steps if _has_varying_load(config) else 20,
        minibatches=base.minibatches if _has_varying_load(config) else 4,
        initial_entropy=0.02,
        symmetric=anonymous,
        recurrent=True,
        frame_slots=frame_slots if has_frame else 1,
    )
    if not config.has_memory and anonymous and config.traffic == "saturated":
        # Keeping a resource pays only if others keep theirs: a memoryless start is a saddle point.
        is_small = config.num_agents <= 16 and config.num_resources <= 4
        return dataclasses.replace(
            settings,
            total_slots=_count_slots(config, 14e6, 1_800_000) if is_small else settings.total_slots,
            final_learning_rate_share=0.0,
            learning_rate=7e-3,
            initial_entropy=0.05,
            initial_repeat_logit=1.5,
        )
    if config.reward != "age":
        return settings
    settings = dataclasses.replace(
        settings,
        learning_rate=6e-3,
        final_learning_rate_share=0.0,
        initial_entropy=0.01,
        window_slots=16 if anonymous else 0,
    )
    if config.num_subchannels > 1 or settings.credit != "difference":
        return settings
    # Difference credit ignores that another device's lost packet is soon repeated. With one
    # sub-channel it also removes little noise, so the unbiased team reward is better.
    settings = dataclasses.replace(settings, gamma=0.9, credit="reward", critic_input="reward")
    if (
        anonymous and config.num_agents <= 32 and not config.num_pilots
    ):  # Taking turns is slow to learn.
        return dataclasses.replace(settings, total_slots=_count_slots(config, 16e6))
    return settings


def _has_varying_load(config: Config) -> bool:
    return config.traffic == "burst" or isinstance(config.traffic, Sampler)


def _count_slots(config: Config, agent_slots: float, max_slots: int = 1_000_000) -> int:
    """Return the slots that take about as long as `agent_slots` do with at most 4 resources."""
    slots = agent_slots / config.num_agents * min(1, 132 / (128 + config.num_resources))
    return max(min(int(float(f"{slots:.2g}")), max_slots), 1000)


def _get_initial_transmit_probability(config: Config) -> float | None:
    """Return 2 / backlog per resource if that is over 4, where random actions decode no packet."""
    backlog: float = config.num_devices
    if config.arrival_rate is not None:
        backlog = min(backlog, config.arrival_rate * config.deadline_slots)
    elif config.period_slots:
        backlog *= min(1, config.deadline_slots / config.period_slots)
    load = backlog / config.num_resources
    return 2 / load if config.allow_idle and load > 4 else None
