"""Contention protocols: each transmission uses a uniformly random resource."""

import math
from abc import abstractmethod
from dataclasses import dataclass

import numpy as np

from gfnoma_baselines.comparators.features import Features
from gfnoma_baselines.comparators.protocols.base import (
    PowerControlledPolicy,
    Protocol,
    get_power_space,
)
from gfnoma_baselines.comparators.tuning import (
    Interval,
    SearchSpace,
    TunedSettings,
    declare_parameter,
)
from gfnoma_baselines.policy import join_probabilities
from gfnoma_env import Config
from gfnoma_env.validation import FloatRange, IntRange


def _count_devices_per_resource(config: Config) -> float:
    return max(config.num_devices / config.num_resources, 1)


class ContentionPolicy(PowerControlledPolicy):
    """A policy that decides only when to transmit."""

    @abstractmethod
    def decide_transmissions(self, features: Features, uniforms: np.ndarray) -> np.ndarray:
        """Update the state, and return whether each device transmits."""

    @abstractmethod
    def compute_transmit_probabilities(self, features: Features) -> np.ndarray:
        """Return the mean of `decide_transmissions` over its random numbers."""

    def compute_slot_probabilities(self, features: Features) -> np.ndarray:
        transmit = self.compute_transmit_probabilities(features)
        levels = self.compute_level_probabilities(features)
        return join_probabilities(self.config, transmit, None, levels)

    def compute_actions(self, features: Features) -> np.ndarray:
        access, resource, power = self.sample_uniforms(3)
        return self.encode_actions(
            self.decide_transmissions(features, access),
            resource * self.config.num_resources,
            self.select_levels(features, power),
        )


@dataclass(frozen=True)
class BackoffSettings(TunedSettings):
    """Hyperparameters of `backoff`. Those that are None are tuned.

    Attributes:
        min_window_slots: The contention window after a success.
        max_stage: The maximum number of times that the window doubles.
    """

    min_window_slots: float | None = declare_parameter(FloatRange(1, 1e9, "slots"))
    max_stage: int | None = declare_parameter(IntRange(0, 30))


class BackoffPolicy(ContentionPolicy):
    """Before each attempt, wait for a uniform fraction of a window that each failure doubles."""

    def initialize_state(self, features: Features) -> None:
        super().initialize_state(features)
        self._stage, self._wait_slots = np.zeros((2, *self.shape))

    def decide_transmissions(self, features: Features, uniforms: np.ndarray) -> np.ndarray:
        restarts, window_slots = self._update_window(features)
        self._wait_slots = np.where(restarts, uniforms * window_slots, self._wait_slots)
        self._wait_slots -= features.read_scalar("has_packet")
        return self._wait_slots < 0

    def compute_transmit_probabilities(self, features: Features) -> np.ndarray:
        restarts, window_slots = self._update_window(features)
        has_packet = features.read_scalar("has_packet")
        return np.where(restarts, has_packet / window_slots, self._wait_slots < has_packet)

    def _update_window(self, features: Features) -> tuple[np.ndarray, np.ndarray]:
        """Return whether each device samples a new wait, and its contention window in slots."""
        transmitted = features.read_scalar("last_power") > 0
        self._stage = np.minimum(self._stage + transmitted, self.get_parameter("max_stage"))
        self._stage *= features.read_scalar("last_decoded") == 0
        window_slots = self.get_parameter("min_window_slots") * np.exp2(self._stage)
        return transmitted | (self.slot == 0), window_slots


class Backoff(Protocol):
    """Binary exponential backoff."""

    name, settings_class, policy_class = "backoff", BackoffSettings, BackoffPolicy

    def get_search_space(self) -> SearchSpace:
        max_window_slots = 4 * _count_devices_per_resource(self.config)
        return get_power_space(self.config) | {
            "min_window_slots": Interval(1, max_window_slots, is_logarithmic=True),
            "max_stage": Interval(1, 8, is_integer=True),
        }


@dataclass(frozen=True)
class PseudoBayesianSettings(TunedSettings):
    """Hyperparameters of `pseudo_bayesian`. Those that are None are tuned.

    Attributes:
        target_load: The intended number of senders per resource; 1 on a collision channel.
        arrival_estimate: The assumed arrivals per resource and slot; 1/e on a collision channel.
        failure_increment: The increase of the backlog estimate for each resource with a failure;
            1/(e − 2) on a collision channel.
    """

    target_load: float | None = declare_parameter(FloatRange(1e-3, 1e3))
    arrival_estimate: float | None = declare_parameter(FloatRange(0, 1))
    failure_increment: float | None = declare_parameter(FloatRange(0, 1e3))


class PseudoBayesianPolicy(ContentionPolicy):
    """Transmit with probability `target_load` / the estimated backlog per resource."""

    def initialize_state(self, features: Features) -> None:
        super().initialize_state(features)
        self._backlog = np.zeros(self.shape)

    def decide_transmissions(self, features: Features, uniforms: np.ndarray) -> np.ndarray:
        failure_fraction = np.einsum("car->ca", features["failures"]) / self.config.num_resources
        change = failure_fraction * (1 + self.get_parameter("failure_increment")) - 1
        self._backlog = (self._backlog + change).clip(0) + self.get_parameter("arrival_estimate")
        return uniforms * self._backlog < self.get_parameter("target_load")

    def compute_transmit_probabilities(self, features: Features) -> np.ndarray:
        self.decide_transmissions(features, np.zeros(self.shape))  # Updates the backlog.
        target_load = self.get_parameter("target_load")
        return target_load / np.maximum(self._backlog, target_load)


class PseudoBayesian(Protocol):
    """Rivest's pseudo-Bayesian broadcast, with its constants tuned to the receiver."""

    name, observations = "pseudo_bayesian", ("feedback",)
    settings_class, policy_class = PseudoBayesianSettings, PseudoBayesianPolicy

    def get_search_space(self) -> SearchSpace:
        return get_power_space(self.config) | {
            "target_load": Interval(0.25, 8, is_logarithmic=True),
            "arrival_estimate": Interval(0, 2 / math.e),
            "failure_increment": Interval(0.05, 8, is_logarithmic=True),
        }


@dataclass(frozen=True)
class ThresholdAlohaSettings(TunedSettings):
    """Hyperparameters of `threshold_aloha`. Those that are None are tuned.

    Attributes:
        threshold_slots: The age of information from which a device contends.
        probability: Its transmit probability per slot from then on.
    """

    threshold_slots: float | None = declare_parameter(FloatRange(0, 1e9, "slots"))
    probability: float | None = declare_parameter(FloatRange(0, 1))


class ThresholdAlohaPolicy(ContentionPolicy):
    """Slotted ALOHA among the devices whose last delivery is at least `threshold_slots` old."""

    def initialize_state(self, features: Features) -> None:
        super().initialize_state(features)
        self._age_slots = np.zeros(self.shape)

    def decide_transmissions(self, features: Features, uniforms: np.ndarray) -> np.ndarray:
        threshold_slots = self.get_parameter("threshold_slots")
        if self.slot == 0:  # A random initial age, so that devices do not all start together.
            self._age_slots = self.sample_uniforms(1)[0] * threshold_slots
        self._age_slots = self._age_slots * (features.read_scalar("last_decoded") == 0) + 1
        return (self._age_slots >= threshold_slots) & (uniforms < self.get_parameter("probability"))

    def compute_transmit_probabilities(self, features: Features) -> np.ndarray:
        contends = self.decide_transmissions(features, np.zeros(self.shape))
        if self.slot == 0:  # The mean over the random initial age.
            contends = np.ones(self.shape) / self.get_parameter("threshold_slots").clip(1)
        return contends * self.get_parameter("probability")


class ThresholdAloha(Protocol):
    """Threshold ALOHA, which minimises the age of information."""

    name = "threshold_aloha"
    settings_class, policy_class = ThresholdAlohaSettings, ThresholdAlohaPolicy

    def get_search_space(self) -> SearchSpace:
        load = _count_devices_per_resource(self.config)
        return get_power_space(self.config) | {
            "threshold_slots": Interval(0, 3 * load),
            "probability": Interval(0.5 / load, min(16 / load, 1), is_logarithmic=True),
        }
