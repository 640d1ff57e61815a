"""Open-loop power control: a device's position alone sets its power."""

from typing import NamedTuple

import numpy as np

from gfnoma_baselines.policy import encode_one_hot, join_probabilities
from gfnoma_env import Config, InputError, observation_layout
from gfnoma_env.config.constants import TOLERANCE
from gfnoma_env.spaces.actions import get_idle_action, join_actions


class OpenLoopRule(NamedTuple):
    """A power level and a transmit probability for each layer, or for equally wide rings.

    A leading axis holds candidate rules. The field names are keys in stored weights.

    Attributes:
        level: `[..., rings]`, indices into `power_levels_w`.
        probability: `[..., rings]`, the probability that a device with a packet transmits.
    """

    level: np.ndarray
    probability: np.ndarray

    @classmethod
    def from_levels(cls, level: np.ndarray) -> "OpenLoopRule":
        """Return the rules with these levels and a transmit probability of 1."""
        return cls(level, np.ones(level.shape))

    def select_candidates(self, index: np.ndarray | slice | int) -> "OpenLoopRule":
        """Index the leading axis."""
        return OpenLoopRule(self.level[index], self.probability[index])

    def sample_actions(
        self, config: Config, ring: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        """Return actions `[..., cells, agents]` on random resources, for `ring[cells, agents]`.

        All candidates use the same random numbers. Primary users and jammers always transmit.
        """
        resource = rng.integers(config.num_resources, size=ring.shape)
        actions = join_actions(config, resource, self.level.take(ring, axis=-1))
        if self.probability.min() < 1:
            devices = config.roles["device"]
            uniform_samples = rng.random((len(ring), config.num_devices))
            is_idle = uniform_samples >= self.probability.take(ring[:, devices], axis=-1)
            actions[..., devices][is_idle] = get_idle_action(config)
        return actions


class OpenLoopPolicy:
    """One `OpenLoopRule` with random sub-channels, as a batched policy."""

    def __init__(self, config: Config, rule: OpenLoopRule, seed: int) -> None:
        self._config, self._rule, self._rng = config, rule, np.random.default_rng(seed)

    def __call__(self, observations: np.ndarray) -> np.ndarray:
        ring = read_rings(self._config, observations, len(self._rule.level))
        return self._rule.sample_actions(self._config, ring, self._rng)

    def compute_probabilities(self, observations: np.ndarray) -> np.ndarray:
        """Return the action probabilities `[cells, agents, actions]`."""
        config, rule = self._config, self._rule
        ring, devices = read_rings(config, observations, len(rule.level)), config.roles["device"]
        transmit = np.ones(ring.shape)
        transmit[:, devices] = rule.probability[ring[:, devices]]
        levels = encode_one_hot(rule.level[ring], config.num_levels)
        return join_probabilities(config, transmit, None, levels)


class ConstantPolicy:
    """A batched policy that returns the same joint action in every cell."""

    def __init__(self, actions: np.ndarray) -> None:
        self._actions = actions

    def __call__(self, observations: np.ndarray) -> np.ndarray:
        return np.tile(self._actions, (len(observations), 1))


def require_levels(config: Config) -> None:
    """Raise `InputError` if `power_pool_w` already fixes the powers."""
    if config.power_pool_w:
        raise InputError(
            f"power_pool_w is {config.power_pool_w}, which leaves no power to choose. "
            "Set power_pool_w=None, so that power_levels_w applies."
        )


def _get_position_layout(config: Config) -> dict[str, slice]:
    """Return the observed columns of the layer, and of the distance that determines it."""
    layout = observation_layout(config) if isinstance(config.observation, str) else {}
    return {name: layout[name] for name in ("layer", "distance") if name in layout}


def is_layer_known(config: Config) -> bool:
    """Return True if every agent observes its layer, or the placement fixes it."""
    has_fixed_layers = config.home_layers is not None and config.num_agents == config.num_devices
    return has_fixed_layers or config.num_layers == 1 or bool(_get_position_layout(config))


def require_known_layer(config: Config) -> None:
    """Raise `InputError` unless `is_layer_known`."""
    if not is_layer_known(config):
        raise InputError(
            "A power for each layer requires that agents know their layer: set "
            "observation='local', or use placement='layered' with devices only."
        )


def read_layers(config: Config, observations: np.ndarray) -> np.ndarray:
    """Return each agent's layer index `[cells, agents]`, from `[cells, agents, features]`."""
    if not (layout := _get_position_layout(config)):
        require_known_layer(config)
        return np.broadcast_to(config.home_layers or 0, observations.shape[:2])
    if "layer" not in layout:
        # A layer includes its outer edge, to within the rounding of the observed distance.
        edges = np.array(config.layer_bounds_m[1:-1]) / config.cell_radius_m * (1 + TOLERANCE)
        return np.searchsorted(edges, observations[..., layout["distance"].start])
    feature = observations[..., layout["layer"].start]
    return np.rint(feature * config.num_layers).astype(np.intp) - 1


def read_rings(config: Config, observations: np.ndarray, ring_count: int) -> np.ndarray:
    """Return each agent's ring index `[cells, agents]`: 0, its layer, or its binned distance."""
    if ring_count == 1:
        return np.zeros(observations.shape[:2], np.intp)
    if ring_count == config.num_layers:
        return read_layers(config, observations)
    scaled_distance = observations[..., observation_layout(config)["distance"].start] * ring_count
    return np.minimum(scaled_distance.astype(np.intp), ring_count - 1)
