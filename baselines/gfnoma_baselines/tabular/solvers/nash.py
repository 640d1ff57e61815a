"""Nash equilibria, with a deterministic selection rule so that all players select the same one."""

from collections.abc import Iterator

import numpy as np
from quantecon.game_theory import NormalFormGame, Player, lemke_howson

from gfnoma_baselines.tabular.kernels import FloatArray, IntArray, jit
from gfnoma_baselines.tabular.solvers.central_path import find_path_endpoints
from gfnoma_baselines.tabular.solvers.payoffs import (
    MAX_PIVOTS,
    TOLERANCE,
    compute_best_response_gap,
    make_pure_strategy,
    normalise_strategy,
    rescale_payoffs,
)
from gfnoma_baselines.tabular.solvers.zero_sum import maximin

_PERTURBED_ATTEMPTS = 200
_ROUND_OFF = 1e-12


def nash_equilibrium(payoffs: FloatArray) -> list[FloatArray]:
    """Return the pure equilibrium with the largest total payoff, or else the first mixed one found.

    Args:
        payoffs: `[player, action of player 0, action of player 1, ...]`.

    Returns:
        Each player's action probabilities.

    Raises:
        ArithmeticError: If no method reaches a best-response gap of `TOLERANCE`.
    """
    scaled = rescale_payoffs(payoffs)
    sizes = payoffs.shape[1:]
    flat = scaled.reshape(len(sizes), -1)
    joint = _find_pure_equilibrium(flat, np.array(sizes), payoffs.sum(axis=0).ravel())
    if joint >= 0:
        return [
            make_pure_strategy(int(a), n)
            for a, n in zip(np.unravel_index(joint, sizes), sizes, strict=True)
        ]
    if len(sizes) == 2 and np.abs(flat[0] + flat[1] - 1.0).max() <= _ROUND_OFF:
        return list(maximin(scaled[0]))
    find_candidates = _run_lemke_howson if len(sizes) == 2 else find_path_endpoints
    for strategies in find_candidates(scaled):
        # Both methods can report success with an incorrect solution.
        if compute_best_response_gap(scaled, strategies) <= TOLERANCE:
            return strategies
    raise ArithmeticError(f"no solver found an equilibrium of {payoffs.tolist()}")


@jit
def _find_pure_equilibrium(scaled: FloatArray, sizes: IntArray, totals: FloatArray) -> int:
    """Return the flat index of the joint action, or −1 if there is no pure equilibrium."""
    is_equilibrium = np.ones(len(totals), np.bool_)
    stride = len(totals)
    for player, size in enumerate(sizes):
        stride //= size
        for block in range(0, len(totals), size * stride):
            for first in range(block, block + stride):
                best = 0.0
                for joint in range(first, first + size * stride, stride):
                    best = max(best, scaled[player, joint])
                for joint in range(first, first + size * stride, stride):
                    is_equilibrium[joint] &= scaled[player, joint] >= best - _ROUND_OFF
    selected = -1
    for joint in range(len(totals)):
        if is_equilibrium[joint] and (selected < 0 or totals[joint] > totals[selected]):
            selected = joint
    return selected


def _run_lemke_howson(scaled: FloatArray) -> Iterator[list[FloatArray]]:
    """Yield the Lemke-Howson result for each label, then for perturbed copies of the game."""
    num_labels = sum(scaled.shape[1:])
    game = scaled
    for attempt in range(num_labels + _PERTURBED_ATTEMPTS):
        if attempt >= num_labels:
            game = scaled + np.random.default_rng(attempt).random(scaled.shape) * TOLERANCE / 2
        players = [Player(game[0]), Player(np.ascontiguousarray(game[1].T))]
        try:
            strategies = lemke_howson(NormalFormGame(players), attempt % num_labels, MAX_PIVOTS)
        except ZeroDivisionError:  # A zero pivot in a degenerate tableau.
            continue
        yield [normalise_strategy(weights) for weights in strategies]
