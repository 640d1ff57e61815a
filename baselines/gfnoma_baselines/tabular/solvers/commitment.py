"""Strong Stackelberg equilibria: the follower breaks ties in the leader's favour."""

import numpy as np
from quantecon.optimize import linprog_simplex
from scipy.optimize import linprog

from gfnoma_baselines.tabular.kernels import FloatArray
from gfnoma_baselines.tabular.solvers.nash import nash_equilibrium
from gfnoma_baselines.tabular.solvers.payoffs import (
    HIGHS_OPTIONS,
    MAX_PIVOTS,
    TOLERANCE,
    compute_expected_payoffs,
    make_pure_strategy,
    normalise_strategy,
    rescale_payoffs,
)
from gfnoma_baselines.tabular.solvers.zero_sum import maximin

_TIE_TOLERANCE = 1e-12


def pure_commitment(payoffs: FloatArray) -> list[FloatArray]:
    """Solve the game in which player 0 commits to an action that the followers observe.

    Several followers respond with the equilibrium that `nash_equilibrium` selects.

    Args:
        payoffs: `[player, action of player 0, action of player 1, ...]`.

    Returns:
        Each player's action probabilities.
    """
    sizes = payoffs.shape[1:]
    if len(sizes) == 2:
        leader, follower = rescale_payoffs(payoffs)
        is_best_response = follower >= follower.max(axis=1, keepdims=True) - _TIE_TOLERANCE
        action, response = divmod(int(np.where(is_best_response, leader, -1.0).argmax()), sizes[1])
        return [make_pure_strategy(action, sizes[0]), make_pure_strategy(response, sizes[1])]
    outcomes = [
        [make_pure_strategy(action, sizes[0]), *nash_equilibrium(payoffs[1:, action])]
        for action in range(sizes[0])
    ]
    return max(outcomes, key=lambda strategies: compute_expected_payoffs(payoffs, strategies)[0])


def mixed_commitment(payoffs: FloatArray) -> list[FloatArray]:
    """Solve the game in which player 0 commits to a mixed strategy against one follower.

    The follower observes the strategy, not the sampled action. The method is one linear program
    per follower action (Conitzer and Sandholm, "Computing the Optimal Strategy to Commit to").

    Args:
        payoffs: `[2, leader's action, follower's action]`.

    Returns:
        The leader's and the follower's action probabilities.
    """
    leader, follower = rescale_payoffs(payoffs)
    best = pure_commitment(payoffs)
    best_value = best[0] @ leader @ best[1]
    upper_bounds = leader.max(axis=0)
    for response in np.argsort(-upper_bounds, kind="stable"):
        if upper_bounds[response] <= best_value:
            break
        deviation_gains = follower - follower[:, [response]]
        if not _can_induce_response(deviation_gains, leader[:, response] - best_value):
            continue
        strategy = _find_inducing_strategy(deviation_gains, leader[:, response])
        if strategy is not None and strategy @ leader[:, response] > best_value:
            best, best_value = (
                [strategy, make_pure_strategy(response, len(upper_bounds))],
                strategy @ leader[:, response],
            )
    return best


def _can_induce_response(deviation_gains: FloatArray, leader_gains: FloatArray) -> bool:
    """Return False if no strategy induces the response and gains. This prunes most programs."""
    margins = np.column_stack([leader_gains, -deviation_gains])
    _, dual_strategy = maximin(margins)
    return bool((margins @ dual_strategy).max() >= -_TIE_TOLERANCE)


def _find_inducing_strategy(
    deviation_gains: FloatArray, leader_payoffs: FloatArray
) -> FloatArray | None:
    """Return the leader's best strategy under which the follower has no gain from deviating."""
    constraints = (
        np.ascontiguousarray(deviation_gains.T),
        np.zeros(deviation_gains.shape[1]),
        np.ones((1, len(leader_payoffs))),
        np.ones(1),
    )
    simplex_result = linprog_simplex(leader_payoffs.copy(), *constraints, MAX_PIVOTS)
    if simplex_result.success:
        strategy = normalise_strategy(simplex_result.x)
        # By weak duality, any non-negative multipliers bound the leader's payoff from above.
        upper_bound = (
            leader_payoffs - deviation_gains @ np.maximum(simplex_result.lambd[:-1], 0.0)
        ).max()
        if (
            strategy @ deviation_gains
        ).max() <= _TIE_TOLERANCE and strategy @ leader_payoffs >= upper_bound - TOLERANCE:
            return strategy
    highs_result = linprog(-leader_payoffs, *constraints, options=HIGHS_OPTIONS)
    return normalise_strategy(highs_result.x) if highs_result.success else None
