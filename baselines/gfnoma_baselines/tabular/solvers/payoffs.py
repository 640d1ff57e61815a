"""Payoff normalisation and solution verification, common to all solvers."""

from collections.abc import Sequence

import numpy as np

from gfnoma_baselines.tabular.kernels import FloatArray, jit
from gfnoma_env import InputError

# The largest best-response gap that a solver accepts, as a fraction of a player's payoff range.
TOLERANCE = 2e-7
# Pivoting can cycle on a degenerate game.
MAX_PIVOTS = 10_000
# HiGHS's default feasibility tolerances, 1e-7, are too close to TOLERANCE.
HIGHS_OPTIONS = {"primal_feasibility_tolerance": 1e-10, "dual_feasibility_tolerance": 1e-10}


def rescale_payoffs(payoffs: FloatArray) -> FloatArray:
    """Map each player's payoffs onto [0, 1], which changes no best response.

    Pivoting compares against absolute tolerances, so it fails on very small or large payoffs.
    """
    rows = np.ascontiguousarray(payoffs, dtype=np.float64).reshape(len(payoffs), -1)
    return _rescale_rows(rows).reshape(payoffs.shape)


def compute_expected_payoffs(payoffs: FloatArray, strategies: Sequence[FloatArray]) -> FloatArray:
    """Return each player's expected payoff when all sample independently from `strategies`."""
    for strategy in reversed(strategies):
        payoffs = payoffs @ strategy
    return payoffs


def compute_best_response_gap(payoffs: FloatArray, strategies: Sequence[FloatArray]) -> float:
    """Return the largest gain from a unilateral deviation, relative to the payoff range."""
    gaps = []
    for player, player_payoffs in enumerate(rescale_payoffs(payoffs)):
        others = [*strategies[:player], *strategies[player + 1 :]]
        gains = compute_expected_payoffs(np.moveaxis(player_payoffs, player, 0), others)
        gaps.append(gains.max() - gains @ strategies[player])
    return float(np.max(gaps))


@jit
def _rescale_rows(payoffs: FloatArray) -> FloatArray:
    scaled = np.zeros(payoffs.shape)
    for player in range(len(payoffs)):
        low = high = payoffs[player, 0]
        for payoff in payoffs[player]:
            if not np.isfinite(payoff):
                raise InputError("payoffs must be finite numbers.")
            low, high = min(low, payoff), max(high, payoff)
        if high > low:
            for joint in range(payoffs.shape[1]):
                scaled[player, joint] = (payoffs[player, joint] - low) / (high - low)
    return scaled


@jit
def normalise_strategy(weights: FloatArray) -> FloatArray:
    """Clip `weights` at 0 and scale them to sum to 1. All zeros give NaN, failing any check."""
    strategy = np.zeros(len(weights))
    total = 0.0
    for action in range(len(weights)):
        if weights[action] > 0.0:
            strategy[action] = weights[action]
            total += weights[action]
    for action in range(len(weights)):
        strategy[action] /= total
    return strategy


def make_pure_strategy(action: int, size: int) -> FloatArray:
    """Return the one-hot strategy of `action` among `size` actions."""
    strategy = np.zeros(size)
    strategy[action] = 1.0
    return strategy
