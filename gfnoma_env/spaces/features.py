"""The scalar features that an agent observes about itself. Each is declared here and only here."""

from collections.abc import Callable
from typing import Any, NamedTuple

from numpy import float32

from gfnoma_env.config.schema import Config

RATE_SCALE_BPS_HZ = 20.0
"""Rates are observed as a fraction of this spectral efficiency, which is an SINR of 60 dB."""

AGE_SCALE_SLOTS = 16
"""An age of information a is observed as a / (a + this)."""

_ONE, _AGE_SCALE = float32(1), float32(AGE_SCALE_SLOTS)


class Feature(NamedTuple):
    """One column of the observation, and one block of `state()`.

    Attributes:
        name: The key in `observation_layout` and `state_layout`.
        formula: Returns one agent's value, which must not be negative and is clipped at 1.
            Numba compiles it. Each argument is a float32, looked up by its name: a field of
            `Agents`, a per-agent buffer of `SimulatorState`, `last_` and a field of `Outcome`,
            or a simulator parameter. A feature that reads the last outcome is 0 after a reset.
        is_present: Returns whether a config has the feature.
        in_feedback: Whether the `"feedback"` observation includes it, like the `"local"` one.
    """

    name: str
    formula: Callable[..., Any]
    is_present: Callable[[Config], bool] = lambda config: True
    in_feedback: bool = True


FEATURES = (
    Feature("has_packet", lambda queue_length: queue_length),
    Feature("layer", lambda layer, num_layers: (layer + _ONE) / num_layers, in_feedback=False),
    Feature(
        "last_subchannel",
        lambda last_subchannel, num_subchannels: (last_subchannel + _ONE) / num_subchannels,
        in_feedback=False,
    ),
    Feature("last_power", lambda last_power_w, max_power_w: last_power_w / max_power_w),
    Feature("last_decoded", lambda last_decoded: last_decoded),
    Feature(
        "last_rate",
        lambda last_rate_bps, feature_per_bps: last_rate_bps * feature_per_bps,
        in_feedback=False,
    ),
    Feature(
        "distance",
        lambda distance_m, cell_radius_m: distance_m / cell_radius_m,
        lambda config: config.positions_last,
    ),
    Feature(
        "queue_length",
        lambda queue_length, queue_size: queue_length / queue_size,
        lambda config: config.deadline_slots > 1,
    ),
    Feature(
        "oldest_age",
        lambda oldest_age_slots, deadline_slots: oldest_age_slots / (deadline_slots - _ONE),
        lambda config: config.deadline_slots > 1,
    ),
    Feature(
        "battery",
        lambda battery_j, battery_capacity_j: battery_j / battery_capacity_j,
        lambda config: config.battery_j is not None,
    ),
    Feature(
        "information_age",
        lambda information_age_slots: information_age_slots / (information_age_slots + _AGE_SCALE),
        lambda config: config.reward == "age",
    ),
)


def list_feature_names(config: Config) -> list[str]:
    """Return the names of the features that `config` has, in the order of `FEATURES`."""
    return [feature.name for feature in FEATURES if feature.is_present(config)]


def list_feedback_feature_names(config: Config) -> list[str]:
    """Return those of `list_feature_names` that the `"feedback"` observation includes."""
    return [each.name for each in FEATURES if each.is_present(config) and each.in_feedback]
