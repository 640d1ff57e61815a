import numpy as np
import pytest
from scipy.optimize import linprog

from gfnoma_baselines.tabular import solvers
from gfnoma_baselines.tabular.solvers import nash, zero_sum
from support.games import COMMITMENT
from support.random_games import compute_gap, compute_max_gap, sample_game


@pytest.mark.parametrize(
    ("solver", "num_games"),
    [
        ("maximin", 10_000),
        ("nash, 2 players", 10_000),
        ("nash, 3 players", 1_000),
        ("nash, 4 players", 200),
        ("pure commitment", 10_000),
        ("mixed commitment", 2_000),
    ],
)
def test_no_player_gains_by_deviating(solver, num_games):
    assert compute_max_gap(solver, num_games, seed=0) < 1e-6


def test_best_response_gap_matches_the_reference():
    rng = np.random.default_rng(0)
    for _ in range(200):
        sizes = rng.integers(1, 5, rng.integers(1, 4))
        payoffs = rng.normal(size=(len(sizes), *sizes))
        strategies = [rng.dirichlet(np.ones(size)) for size in sizes]
        expected = compute_gap(payoffs, strategies)
        assert solvers.compute_best_response_gap(payoffs, strategies) == pytest.approx(
            expected, abs=1e-12
        )


def test_maximin_recovers_from_an_incorrect_simplex_result(monkeypatch):
    monkeypatch.setattr(
        zero_sum, "_run_simplex", lambda _: (np.array([1.0, 0]), np.array([1.0, 0]))
    )
    rows, columns = solvers.maximin(np.array([[3.0, -1], [-2, 1]]))
    assert rows == pytest.approx([3 / 7, 4 / 7])
    assert columns == pytest.approx([2 / 7, 5 / 7])


def test_nash_recovers_from_an_incorrect_lemke_howson_result(monkeypatch):
    lemke_howson = nash.lemke_howson
    incorrect = (np.array([1.0, 0]), np.array([1.0, 0]))
    monkeypatch.setattr(
        nash,
        "lemke_howson",
        lambda game, label, max_pivots: lemke_howson(game, label) if label else incorrect,
    )
    rows, columns = solvers.nash_equilibrium(np.array([[[3.0, 0], [0, 1]], [[0, 1], [2, 0]]]))
    assert rows == pytest.approx([2 / 3, 1 / 3])
    assert columns == pytest.approx([1 / 4, 3 / 4])


def test_nash_selects_the_pure_equilibrium_with_the_largest_total():
    payoffs = np.array([np.diag([3.0, 2, 1]), np.diag([1.0, 4, 4.5])])
    assert np.array(solvers.nash_equilibrium(payoffs)).tolist() == [[0, 1, 0], [0, 1, 0]]


@pytest.mark.parametrize(
    ("solve", "value"),
    [(solvers.nash_equilibrium, 2), (solvers.pure_commitment, 3), (solvers.mixed_commitment, 3.5)],
)
def test_leader_value_in_the_commitment_game(solve, value):
    assert solvers.compute_expected_payoffs(COMMITMENT, solve(COMMITMENT))[0] == pytest.approx(
        value
    )


def test_mixed_commitment_matches_one_linear_program_per_response():
    rng = np.random.default_rng(1)
    for game in range(150):
        rows, columns = rng.integers(1, 7, 2)
        shape = (2, rows, columns)
        payoffs = rng.normal(size=shape) if game % 2 else rng.integers(0, 4, shape).astype(float)
        leader, follower = payoffs
        programs = [
            linprog(-leader[:, a], follower.T - follower[:, a], [0] * columns, [[1] * rows], [1])
            for a in range(columns)
        ]
        strategy, response = solvers.mixed_commitment(payoffs * 1e-7)
        assert strategy @ leader @ response == pytest.approx(
            max(-program.fun for program in programs if program.success), abs=1e-6
        )


def test_several_followers_respond_with_an_equilibrium():
    rng = np.random.default_rng(2)
    for _ in range(100):
        payoffs = sample_game(rng, rng.integers(1, 4, 3))
        assert compute_gap(payoffs, solvers.pure_commitment(payoffs), players=[1, 2]) < 1e-6
    # A third player with one action does not change the commitment game.
    padded = np.concatenate([COMMITMENT, np.zeros((1, 2, 2))])[..., None]
    assert solvers.compute_expected_payoffs(padded, solvers.pure_commitment(padded))[0] == 3


def test_payoffs_must_be_finite():
    with pytest.raises(ValueError, match="finite"):
        solvers.maximin(np.array([[0.0, np.nan]]))
