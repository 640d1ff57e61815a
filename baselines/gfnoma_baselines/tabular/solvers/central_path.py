"""Equilibria of games with three or more players, by path following (homotopy).

On the path every action's probability p and regret r have p·r = μ·w, for fixed weights w. At a
large μ the strategies are the weights; as μ falls to 0 they become an equilibrium. The path may
turn back in μ, so it is followed by arc length (Allgower and Georg, "Numerical Continuation
Methods"). A point is (ln p of all actions, each player's value, ln μ).
"""

from collections.abc import Iterator

import numpy as np

from gfnoma_baselines.tabular.kernels import FloatArray, IntArray, jit
from gfnoma_baselines.tabular.solvers.payoffs import TOLERANCE, normalise_strategy

_MAX_ATTEMPTS = 50
_MAX_STEPS = 3_000
_INITIAL_MU = 2.0


def find_path_endpoints(scaled: FloatArray) -> Iterator[list[FloatArray]]:
    """Yield the endpoints of paths with different weights, for `scaled` payoffs in [0, 1]."""
    shape = scaled.shape[1:]
    sizes = np.array(shape)
    for attempt in range(_MAX_ATTEMPTS):
        # Unequal weights prevent a bifurcation in a symmetric game.
        rng = np.random.default_rng(attempt)
        weights = np.concatenate([normalise_strategy(rng.uniform(0.1, 1.0, (n,))) for n in shape])
        start = np.concatenate(
            [np.log(weights), np.full(len(sizes), _INITIAL_MU + 0.5), [np.log(_INITIAL_MU)]]
        )
        # A player's gap on the path is at most Σ p·r = μ.
        end = _follow_path(
            start, scaled.reshape(len(sizes), -1), sizes, weights, np.log(TOLERANCE / 2)
        )
        if end is not None:
            yield [normalise_strategy(part) for part in np.split(np.exp(end), sizes.cumsum())[:-1]]


def _follow_path(
    point: FloatArray, scaled: FloatArray, sizes: IntArray, weights: FloatArray, final_log_mu: float
) -> FloatArray | None:
    tangent = np.zeros(len(point))
    tangent[-1] = -1.0
    step_length = 0.0
    for _ in range(_MAX_STEPS):
        corrected = _correct_point(point + step_length * tangent, tangent, scaled, sizes, weights)
        # A sharp turn in one step is a jump to another part of the path.
        if corrected is None or (step_length and corrected[1] @ tangent < 0.95):
            step_length /= 2
            if step_length < 1e-9:
                return None
            continue
        point, tangent = corrected
        if point[-1] <= final_log_mu:
            return point
        step_length = 1.5 * step_length or 1.0
    return None


def _correct_point(
    point: FloatArray, tangent: FloatArray, scaled: FloatArray, sizes: IntArray, weights: FloatArray
) -> tuple[FloatArray, FloatArray] | None:
    """Apply Newton's method orthogonally to `tangent`; return the new point and its tangent."""
    max_distance = 1.0
    for _ in range(8):
        jacobian, targets = _linearise_equations(point, tangent, scaled, sizes, weights)
        try:
            change, direction = np.linalg.solve(jacobian, targets).T
        except np.linalg.LinAlgError:
            return None
        distance = np.abs(change).max()
        if not distance <= max_distance:
            return None
        point, max_distance = point + change, distance / 2
        if distance < 1e-5:
            return point, direction / np.linalg.norm(direction)
    return None


@jit
def _linearise_equations(
    point: FloatArray, tangent: FloatArray, scaled: FloatArray, sizes: IntArray, weights: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Return the Jacobian of the path equations, with `tangent` as its last row, and two
    right-hand sides, whose solutions are the Newton step and the next tangent.
    """
    num_players, num_actions = len(sizes), len(weights)
    probabilities = np.exp(point[:num_actions])
    jacobian, targets = np.zeros((len(point), len(point))), np.zeros((len(point), 2))
    actions = np.empty(num_players, np.int64)
    # An action's equation is: its payoff + μ·w/p − the player's value = 0.
    for joint in range(scaled.shape[1]):
        remainder, start, joint_probability = joint, num_actions, 1.0
        for player in range(num_players - 1, -1, -1):
            start -= sizes[player]
            actions[player] = start + remainder % sizes[player]
            remainder //= sizes[player]
            joint_probability *= probabilities[actions[player]]
        for player, player_action in enumerate(actions):
            term = scaled[player, joint] * joint_probability / probabilities[player_action]
            targets[player_action, 0] -= term
            for other in actions:
                if other != player_action:
                    jacobian[player_action, other] += term
    start = 0
    for player, size in enumerate(sizes):
        value_index = num_actions + player
        targets[value_index, 0] = 1.0
        for action in range(start, start + size):
            regret = np.exp(point[-1]) * weights[action] / probabilities[action]
            targets[action, 0] += point[value_index] - regret
            jacobian[action, action], jacobian[action, -1] = -regret, regret
            jacobian[action, value_index] = -1.0
            # A player's equation is: Σ p − 1 = 0.
            targets[value_index, 0] -= probabilities[action]
            jacobian[value_index, action] = probabilities[action]
        start += size
    for column in range(len(point)):
        jacobian[-1, column] = tangent[column]
    targets[-1, 1] = 1.0
    return jacobian, targets
