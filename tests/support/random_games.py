"""Random, mostly degenerate normal-form games, and a reference best-response gap."""

import numpy as np

from gfnoma_baselines.tabular import solvers

KINDS = ("normal", "ties", "copies", "near_copies", "sparse", "low_rank", "magnitudes", "offset")


def sample_game(rng, sizes):
    """Return payoffs [players, *sizes] of a random kind, scaled per player by 1e-9 to 1e9."""
    shape = (len(sizes), *sizes)
    payoffs = rng.normal(size=shape)
    kind = rng.choice(KINDS)
    if rng.random() < 0.5:  # Negatively correlated payoffs have few pure equilibria.
        payoffs -= 0.9 * payoffs.mean(axis=0)
    if kind == "ties":
        payoffs = rng.integers(0, 3, shape).astype(float)
    elif kind in ("copies", "near_copies"):
        for axis, size in enumerate(sizes, start=1):
            payoffs = payoffs.take(rng.integers(0, size, size), axis=axis)
        if kind == "near_copies":
            payoffs += rng.normal(size=shape) * 10.0 ** rng.uniform(-14, -5)
    elif kind == "sparse":
        payoffs *= rng.random(shape) < 0.2
    elif kind == "low_rank":
        first, rest = rng.normal(size=(*shape[:2], 2)), rng.normal(size=(2, *sizes[1:]))
        payoffs = np.tensordot(first, rest, 1)
    elif kind == "magnitudes":
        payoffs *= 10.0 ** rng.uniform(-10, 0, shape)
    elif kind == "offset":
        payoffs += 1e6
    return payoffs * 10.0 ** rng.uniform(-9, 9, (len(sizes),) + (1,) * len(sizes))


def compute_gap(payoffs, strategies, players=None):
    """Return the largest gain from a unilateral deviation, relative to the payoff range."""
    for strategy in strategies:
        assert strategy.min() >= 0 and abs(strategy.sum() - 1) < 1e-9
    gaps = [0.0]
    for player in range(len(strategies)) if players is None else players:
        gains = payoffs[player] - payoffs[player].min()
        payoff_range = gains.max()
        for other in reversed(range(len(strategies))):
            if other != player:
                gains = np.tensordot(gains, strategies[other], (other, 0))
        if payoff_range > 0:
            gaps.append((gains.max() - gains @ strategies[player]) / payoff_range)
    return max(gaps)


# The solver, the number of players, the maximum action count, and the best-responding players.
SOLVERS = {
    "maximin": (lambda payoffs: solvers.maximin(payoffs[0]), 2, 33, None),
    "nash, 2 players": (solvers.nash_equilibrium, 2, 33, None),
    "nash, 3 players": (solvers.nash_equilibrium, 3, 5, None),
    "nash, 4 players": (solvers.nash_equilibrium, 4, 4, None),
    "pure commitment": (solvers.pure_commitment, 2, 33, [1]),
    "mixed commitment": (solvers.mixed_commitment, 2, 9, [1]),
}


def compute_max_gap(solver, num_games, seed):
    """Return the largest gap of `SOLVERS[solver]` over `num_games` random games."""
    solve, num_players, max_actions, responders = SOLVERS[solver]
    rng, max_gap = np.random.default_rng(seed), 0.0
    for _ in range(num_games):
        max_size = rng.integers(2, max_actions + 1)
        payoffs = sample_game(rng, rng.integers(1, max_size + 1, num_players))
        if solver == "maximin":
            payoffs[1] = -payoffs[0]
        max_gap = max(max_gap, compute_gap(payoffs, solve(payoffs), responders))
    return max_gap
