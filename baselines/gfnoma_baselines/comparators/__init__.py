"""Comparators that do not learn. Training one searches the simulator for its best parameters.

GF-OMA, and fixed power with learned sub-channels, are `dqn` or `ddqn` in a cell with
`access="oma"` or with one power level.
"""

from gfnoma_baselines.comparators.power_control import (
    BestPool,
    ChannelInversion,
    FixedPower,
    FractionalPowerControl,
)
from gfnoma_baselines.comparators.protocols.contention import (
    Backoff,
    PseudoBayesian,
    ThresholdAloha,
)
from gfnoma_baselines.comparators.protocols.reservation import Reservation
from gfnoma_baselines.comparators.protocols.tdma import Tdma
from gfnoma_baselines.comparators.random_access import Aloha, Random
from gfnoma_baselines.comparators.rules import Rule
from gfnoma_baselines.comparators.scheduler.comparator import CentralScheduler

__all__ = [
    "Aloha",
    "Backoff",
    "BestPool",
    "CentralScheduler",
    "ChannelInversion",
    "FixedPower",
    "FractionalPowerControl",
    "PseudoBayesian",
    "Random",
    "Reservation",
    "Rule",
    "Tdma",
    "ThresholdAloha",
]
