"""Solvers of normal-form games. Each rescales the payoffs and verifies its solution.

A game is an array `payoffs[player, action of player 0, action of player 1, ...]`.
"""

from gfnoma_baselines.tabular.solvers.commitment import mixed_commitment, pure_commitment
from gfnoma_baselines.tabular.solvers.nash import nash_equilibrium
from gfnoma_baselines.tabular.solvers.payoffs import (
    compute_best_response_gap,
    compute_expected_payoffs,
)
from gfnoma_baselines.tabular.solvers.zero_sum import maximin

__all__ = [
    "compute_best_response_gap",
    "compute_expected_payoffs",
    "maximin",
    "mixed_commitment",
    "nash_equilibrium",
    "pure_commitment",
]
