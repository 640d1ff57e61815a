"""The measure by which policies are compared in a cell."""

from collections.abc import Callable
from typing import NamedTuple

from gfnoma_env import Config, Report


class Objective(NamedTuple):
    """The quantity that ranks policies: its unit, its value, and −1 if lower is better."""

    unit: str
    compute_value: Callable[[Report, Config], float]
    sign: int = 1


THROUGHPUT = Objective("kbit/s", lambda report, _: report.throughput_bps.mean / 1e3)
_PACKETS = Objective(
    "packets per sub-channel",
    lambda report, config: report.packets_per_slot.mean / config.num_subchannels,
)
_DELIVERY = Objective("decoded / arrived", lambda report, _: report.delivery.mean)
_AGE = Objective("mean age in slots", lambda report, _: report.age_of_information_slots.mean, -1)
REWARD = Objective("reward per slot", lambda report, _: report.reward_per_slot.mean)
# The reward "paper" pays for wasting slots, so its throughput is ranked instead.
_OBJECTIVES = {"throughput": THROUGHPUT, "paper": THROUGHPUT, "packets": _PACKETS, "age": _AGE}


def get_objective(config: Config) -> Objective:
    """Return the measure that a built-in reward stands for, and otherwise the reward itself."""
    if not isinstance(config.reward, str) or config.energy_price:
        return REWARD
    if config.reward == "packets" and config.traffic == "periodic":
        return _DELIVERY
    return _OBJECTIVES.get(config.reward, REWARD)
