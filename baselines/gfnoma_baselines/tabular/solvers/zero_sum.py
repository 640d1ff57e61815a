"""The maximin strategies of a two-player zero-sum game."""

import numpy as np
from quantecon.optimize import minmax
from quantecon.optimize.linprog_simplex import PivOptions
from scipy.optimize import linprog

from gfnoma_baselines.tabular.kernels import FloatArray, jit
from gfnoma_baselines.tabular.solvers.payoffs import (
    HIGHS_OPTIONS,
    MAX_PIVOTS,
    TOLERANCE,
    normalise_strategy,
    rescale_payoffs,
)


def maximin(matrix: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Solve a zero-sum matrix game.

    Args:
        matrix: The row player's payoffs, `[rows, columns]`.

    Returns:
        The optimal action probabilities of the row player and of the column player.

    Raises:
        ArithmeticError: If no method reaches a duality gap of `TOLERANCE`.
    """
    scaled = rescale_payoffs(matrix[None])[0]
    # The simplex tableau is quadratic in the row count, so a tall game is transposed.
    if scaled.shape[0] > scaled.shape[1]:
        columns, rows = _solve_scaled_game(np.ascontiguousarray(1.0 - scaled.T))
        return rows, columns
    return _solve_scaled_game(scaled)


def _solve_scaled_game(scaled: FloatArray) -> tuple[FloatArray, FloatArray]:
    rows, columns = _run_simplex(scaled)
    if _compute_duality_gap(scaled, rows, columns) <= TOLERANCE:
        return rows, columns
    for method in ("highs-ds", "highs-ipm"):
        rows, columns = _run_highs(scaled, method)
        if _compute_duality_gap(scaled, rows, columns) <= TOLERANCE:
            return rows, columns
    raise ArithmeticError(f"no solver found the maximin strategies of {scaled.tolist()}")


@jit
def _run_simplex(scaled: FloatArray) -> tuple[FloatArray, FloatArray]:
    # Compiled, because a call from Python spends 20 µs on type dispatch and 2 µs solving.
    _, rows, columns = minmax(scaled, MAX_PIVOTS, PivOptions(1e-9, 1e-9, 1e-13))
    return normalise_strategy(rows), normalise_strategy(columns)


def _run_highs(scaled: FloatArray, method: str) -> tuple[FloatArray, FloatArray]:
    """Solve with HiGHS: 300 times slower than `_run_simplex`, but robust if near-singular."""
    num_rows, num_columns = scaled.shape
    # With positive payoffs, the variables are the column strategy divided by the game value.
    solution = linprog(
        -np.ones(num_columns), scaled + 1.0, np.ones(num_rows), method=method, options=HIGHS_OPTIONS
    )
    if not solution.success:
        return np.full(num_rows, np.nan), np.full(num_columns, np.nan)
    return normalise_strategy(-solution.ineqlin.marginals), normalise_strategy(solution.x)


@jit
def _compute_duality_gap(scaled: FloatArray, rows: FloatArray, columns: FloatArray) -> float:
    """Return the best-response payoff against `columns` minus the worst case of `rows`."""
    column_payoffs, row_payoffs = np.zeros(len(columns)), np.zeros(len(rows))
    for row in range(len(rows)):
        for column in range(len(columns)):
            column_payoffs[column] += rows[row] * scaled[row, column]
            row_payoffs[row] += columns[column] * scaled[row, column]
    return row_payoffs.max() - column_payoffs.min()
