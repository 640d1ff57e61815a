"""A rule-based policy for each scenario. Each rule uses only the agent's local observation."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

import gfnoma_env
from gfnoma_baselines.comparators.base import Comparator
from gfnoma_baselines.comparators.features import Features
from gfnoma_baselines.learner import ActionFunction, Arrays
from gfnoma_baselines.open_loop.policy import read_layers
from gfnoma_baselines.policy import encode_one_hot, join_probabilities
from gfnoma_env import Config, InputError, validation
from gfnoma_env.spaces.actions import get_idle_action, join_actions
from gfnoma_env.spaces.features import RATE_SCALE_BPS_HZ

Decision = tuple[np.ndarray | None, np.ndarray | int, np.ndarray | None]
"""Each agent's resource (None: uniformly random), the rank of its power level from the lowest, and
its transmit probability (None: no agent is ever idle)."""


def _read_layer_quartiles(features: Features) -> np.ndarray:
    """Return each agent's quartile of the layers, 0 to 3: its layer if `num_layers=4`."""
    return read_layers(features.config, features.observations) * 4 // features.config.num_layers


def pair_near_with_far(features: Features) -> Decision:
    """Pair device i with device N − 1 − i: the nearer at maximum power, the farther at minimum."""
    config = features.config
    index = np.arange(config.num_agents)
    partner = index[::-1]
    resource = np.minimum(index, partner) % config.num_resources
    return resource, (index <= partner) * config.num_levels, None


def throttle_outer_layers(features: Features) -> Decision:
    """Transmit at maximum power on a random sub-channel, with probability 1, 1, 0.3, 0 by layer."""
    probability = np.array([1, 1, 0.3, 0])[_read_layer_quartiles(features)]
    return None, features.config.num_levels, probability


def transmit_opportunistically(features: Features) -> Decision:
    """Use the sub-channel with the best last gain, at the lowest level that gives an SNR of 1.5.

    Stay idle if that requires over 0.2 W, or over 0.5 W in a packet's last slot or with the
    battery 90% full.
    """
    config, gains = features.config, features["last_gains"]
    max_snr = np.exp2(gains.max(-1) * RATE_SCALE_BPS_HZ) - 1
    required_w = 1.5 * max(config.powers_w) / np.maximum(max_snr, 1e-9)
    max_age = config.deadline_slots - 1
    is_last_slot = np.rint(features["oldest_age"][..., 0] * max_age) == max_age
    limit_w = np.where(is_last_slot | (features["battery"][..., 0] >= 0.9), 0.5, 0.2)
    rank = np.searchsorted(sorted(config.power_levels_w), required_w)
    return gains.argmax(-1), rank, required_w <= limit_w


def back_off_by_layer(features: Features) -> Decision:
    """Transmit with probability 0.5, 0.5, 0.3, 0.2 by layer, the third at minimum power."""
    quartile = _read_layer_quartiles(features)
    rank = np.where(quartile == 2, 0, features.config.num_levels)
    return None, rank, np.array([0.5, 0.5, 0.3, 0.2])[quartile]


def avoid_primary_users(features: Features) -> Decision:
    """Transmit at the middle level, on the sub-channels that are not granted to primary users."""
    config = features.config
    free = np.arange(config.num_resources)[config.num_primary % config.num_resources :]
    return free[np.arange(config.num_agents) % len(free)], config.num_levels // 2, None


def hop_subchannels(features: Features) -> Decision:
    """Hop at random at maximum power; devices after the first stay within the sum-power limit."""
    config, devices = features.config, features.config.roles["device"]
    limit_w = config.max_subchannel_power_w or np.inf
    feasible_count = sum(power_w + max(config.powers_w) <= limit_w for power_w in config.powers_w)
    rank = np.full(config.num_agents, config.num_levels)
    rank[devices.start + 1 : devices.stop] = max(feasible_count - 1, 0)
    return None, rank, None


RULES: dict[str, Callable[[Features], Decision]] = {
    "layered": pair_near_with_far,
    "poisson": throttle_outer_layers,
    "sensor": transmit_opportunistically,
    "massive": back_off_by_layer,
    "semi": avoid_primary_users,
    "jammer": hop_subchannels,
}


@dataclass(frozen=True)
class RuleSettings:
    """Hyperparameters of `rule`.

    Attributes:
        rule: The name of the scenario whose rule is used.
    """

    rule: str

    def __post_init__(self) -> None:
        validation.validate_fields(self, {"rule": validation.Choice(RULES)})


class RulePolicy:
    """A rule as a batched policy. Primary users and jammers always transmit."""

    def __init__(self, config: Config, rule: str, seed: int) -> None:
        self._config, self._rule, self._rng = config, RULES[rule], np.random.default_rng(seed)
        self._level_by_rank = np.argsort(config.power_levels_w[: config.num_levels])

    def __call__(self, observations: np.ndarray) -> np.ndarray:
        config, shape = self._config, observations.shape[:2]
        resource, level, probability = self._apply_rule(observations)
        transmits = probability is None or self._rng.random(shape) < probability
        if resource is None:
            resource = self._rng.integers(config.num_resources, size=shape)
        actions = np.broadcast_to(join_actions(config, resource, level), shape)
        return np.where(transmits, actions, get_idle_action(config))

    def compute_probabilities(self, observations: np.ndarray) -> np.ndarray:
        """Return the action probabilities `[cells, agents, actions]`."""
        config = self._config
        resource, level, probability = self._apply_rule(observations)
        return join_probabilities(
            config,
            np.ones(observations.shape[:2]) if probability is None else probability,
            None if resource is None else encode_one_hot(resource, config.num_resources),
            encode_one_hot(level, config.num_levels),
        )

    def _apply_rule(self, observations: np.ndarray) -> Decision:
        """Return the rule's decision, with level indices in place of ranks."""
        config = self._config
        resource, rank, device_probability = self._rule(Features(config, observations))
        level = self._level_by_rank[np.clip(rank, 0, config.num_levels - 1)]
        if device_probability is None:
            return resource, level, None
        if not config.allow_idle:
            raise InputError("This rule leaves devices idle, so it requires allow_idle=True.")
        probability, devices = np.ones(observations.shape[:2]), config.roles["device"]
        probability[:, devices] = device_probability[:, devices]
        return resource, level, probability


class Rule(Comparator):
    """The rule of the scenario that a config most resembles."""

    def __init__(self, config: Config, settings: RuleSettings, seed: int) -> None:
        if not isinstance(config.observation, str):
            raise InputError("rule reads the built-in observation, so it supports no Observer.")
        if config.observation == "feedback" and settings.rule in ("layered", "semi", "jammer"):
            raise InputError(
                f"rule={settings.rule!r} assigns actions by agent index, which "
                "observation='feedback' does not provide. Use reservation or aloha."
            )
        super().__init__(config, settings, seed)
        # An unsupported config raises here, before a run directory is created.
        RulePolicy(config, settings.rule, seed)(gfnoma_env.batch_env(config).reset(seed=0))

    @classmethod
    def get_default_settings(cls, config: Config, preset: str) -> RuleSettings:
        matches = {
            "jammer": config.num_jammers,
            "semi": config.num_primary,
            "sensor": config.fading_correlation,
            "massive": config.traffic == "burst",
            "poisson": config.traffic == "poisson",
        }
        return RuleSettings(next((name for name in matches if matches[name]), "layered"))

    @classmethod
    def is_stochastic(cls, settings: RuleSettings) -> bool:
        return settings.rule in ("poisson", "massive", "jammer")

    def search_parameters(self) -> Arrays:
        return {}

    @classmethod
    def build_policy(
        cls, config: Config, settings: RuleSettings, weights: Arrays, seed: int
    ) -> ActionFunction:
        return RulePolicy(config, settings.rule, seed)
