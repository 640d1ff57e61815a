"""Constants that compiled code reads. An edit to this file invalidates the kernel cache."""

ACCESS = ("noma", "oma", "collision")
TRAFFIC = ("saturated", "poisson", "burst", "periodic")
REWARDS = ("throughput", "paper", "packets", "energy_efficiency", "fair", "age")
FAILURE_CAUSES = (
    "none",
    "power_constraint",
    "pilot_collision",
    "sic_depth",
    "outage",
    "block_error",
    "collision",
)
"""The meaning of each value of `Outcome.failure`."""

TOLERANCE = 1e-6
"""Relative tolerance in comparisons with the power constraint, minimum rate and battery level."""
