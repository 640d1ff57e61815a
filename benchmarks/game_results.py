"""Regenerate the measured results of docs/q-learning.md, with default hyperparameters.

    python benchmarks/game_results.py [--parts jammer semi] [--first-seed 10]

A learned figure is the mean over the seeds, with the lowest and highest in brackets.
"""

import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, Literal

import numpy as np
import tyro

import gfnoma_baselines
import gfnoma_env
from gfnoma_baselines.tabular import solvers, train

# The games with known solutions, and their independent solutions, are those of the tests.
sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support import games, random_games
from support.one_shot import measure_joint_strategy, measure_payoffs

Part = Literal["solvers", "known", "jammer", "semi", "small", "sensor", "massive"]
ZERO_SUM: dict[str, dict[str, Any]] = {
    "minimax_q": {},
    "friend_or_foe_q": {"foes": ["player_1"]},
    "nash_q": {},
}
PAYOFF_SLOTS = 1_000_000


def print_row(label: str, values: Iterable[Any], digits: int = 3) -> None:
    """Print one row, from a number or a tuple of numbers for each seed."""
    columns = []
    for column in np.array([np.atleast_1d(value) for value in values]).T:
        mean, low, high = (f"{x:.{digits}f}" for x in (column.mean(), column.min(), column.max()))
        columns.append(mean if low == high else f"{mean} ({low} to {high})")
    print(f"  {label:56}{'   '.join(columns)}", flush=True)


def report_solvers(seeds: range) -> None:
    """The largest best-response gap on 10,000 random games, as a fraction of the payoff range."""
    for solver in random_games.SOLVERS:
        print(
            f"  {solver:56}{random_games.compute_max_gap(solver, 10_000, seeds[0]):.1e}", flush=True
        )


def report_known_games(seeds: range) -> None:
    """Games with known solutions."""

    def learn_initial_values(name: str, env: Any, start: int = 0, **settings: Any) -> list[float]:
        return [train(name, env, seed=s, **settings).value("player_0", start) for s in seeds]

    def learn_greedy_payoff(name: str, seed: int) -> float:
        result = train(name, climbing, steps=5_000, seed=seed)
        return games.CLIMBING[*(result.strategy(a, 0).argmax() for a in climbing.possible_agents)]

    def measure_shapley_error(name: str, seed: int, max_cycles: int | None) -> float:
        env = games.RandomZeroSum(seed, max_cycles)
        result = train(name, env, steps=100_000, seed=seed, **ZERO_SUM[name])
        values = [result.value("player_0", state) for state in env.states]
        return np.abs(values - games.compute_shapley_values(env, 0.9)).max()

    def learn_squeeze_reward(name: str, agents: int, seed: int) -> float:
        env, rng = games.GaussianSqueeze(agents), np.random.default_rng(seed)
        result, (observations, _) = train(name, env, steps=5_000, gamma=0, seed=seed), env.reset()
        return np.mean(
            [env.compute_reward(sum(result.act(observations, rng).values())) for _ in range(100)]
        )

    climbing, soccer, grid = games.OneShot([games.CLIMBING] * 2), games.Soccer(), games.GridGame()
    for name in ("friend_or_foe_q", "joint_action_q", "independent_q"):
        print_row(f"climbing, {name}", [learn_greedy_payoff(name, seed) for seed in seeds], 1)
    print_row(
        "repeat or stop", learn_initial_values("minimax_q", games.RepeatOrStop(), steps=5_000), 4
    )
    soccer_start = soccer.state_indices[soccer.INITIAL_POSITIONS, 0]
    print_row("soccer, exact", [games.compute_shapley_values(soccer, 0.9, 1e-6)[soccer_start]], 6)
    print_row("soccer", learn_initial_values("minimax_q", soccer, soccer_start, steps=1_000_000))
    grid_start = grid.state_indices[grid.START]
    print_row(
        "grid game", learn_initial_values("nash_q", grid, grid_start, steps=40_000, gamma=0.99), 2
    )
    commitment = games.OneShot(games.COMMITMENT)
    print_row("commitment, nash_q", learn_initial_values("nash_q", commitment, steps=1_000))
    for kind in ("pure", "mixed"):
        values = learn_initial_values("stackelberg_q", commitment, steps=1_000, commitment=kind)
        print_row(f"commitment, {kind}", values)
    for agents in (100, 200, 500):
        for name in ("mean_field_q", "independent_q"):
            print_row(
                f"squeeze of {agents}, {name}",
                [learn_squeeze_reward(name, agents, s) for s in seeds],
                0,
            )
    for name in ZERO_SUM:
        for max_cycles in (None, 2):
            errors = [measure_shapley_error(name, seed, max_cycles) for seed in seeds]
            print_row(f"random zero-sum, {name}, truncated at {max_cycles}", errors, 4)


def train_policies(name: str, scenario: Any, seeds: range, **settings: Any) -> list[Any]:
    runs = (gfnoma_baselines.train(name, scenario, seed=s, settings=settings) for s in seeds)
    return [run.policy() for run in runs]


def report_jammer(seeds: range) -> None:
    """The devices' reward × 100 against the jammer's best response, and its % of the value."""
    matrix = 100 * measure_payoffs("jammer", PAYOFF_SLOTS)[0].reshape(36, 6)
    value = games.solve_matrix_games(matrix[None])[0][0]

    def print_worst_case(label: str, strategies: Iterable[np.ndarray]) -> None:
        worst_rewards = [(strategy @ matrix).min() for strategy in strategies]
        print_row(label, [(reward, 100 * reward / value) for reward in worst_rewards], 2)

    print_row("the game's value", [value], 2)
    for name in (*ZERO_SUM, "joint_action_q", "independent_q"):
        policies = train_policies(name, "jammer", seeds)
        print_worst_case(
            name, [measure_joint_strategy(p, 1_000_000).sum(axis=2).ravel() for p in policies]
        )
    print_worst_case("uniform", [np.full(36, 1 / 36)])


def report_semi(seeds: range) -> None:
    """The primary's % of slots at 0.4 W and at 0.8 W, and its and the devices' reward × 100."""
    payoffs = 100 * measure_payoffs("semi", PAYOFF_SLOTS)[:2].reshape(2, 7, 49)

    def summarise_strategy(strategy: np.ndarray) -> tuple[float, ...]:
        by_power = 100 * strategy.sum(axis=1)[:6].reshape(2, 3).sum(axis=0)
        return (*by_power[1:], *(payoffs * strategy).sum(axis=(1, 2)))

    solutions: list[tuple[Callable[..., Any], str, dict[str, str]]] = [
        (solvers.nash_equilibrium, "nash_q", {}),
        (solvers.pure_commitment, "stackelberg_q", {}),
        (solvers.mixed_commitment, "stackelberg_q", {"commitment": "mixed"}),
    ]
    for solve, name, settings in solutions:
        print_row(
            f"{solve.__name__} of the measured payoffs",
            [summarise_strategy(np.outer(*solve(payoffs)))],
            2,
        )
        policies = train_policies(name, "semi", seeds, **settings)
        print_row(
            name,
            [
                summarise_strategy(measure_joint_strategy(policy).reshape(7, 49))
                for policy in policies
            ],
            2,
        )


def report_small_cell(seeds: range) -> None:
    """The % of the optimal throughput, for 4 devices on 2 sub-channels with 3 power levels."""
    config = gfnoma_env.scenario(num_devices=4, num_subchannels=2, power_levels_w=(0.1, 0.5, 0.9))
    for name in ("friend_or_foe_q", "joint_action_q", "mean_field_q", "independent_q"):
        reports = [
            gfnoma_env.evaluate(policy, config) for policy in train_policies(name, config, seeds)
        ]
        print_row(name, [100 * report.share_of_optimum.mean for report in reports], 1)


def compare_policies(
    scenario: str, names: Iterable[str], seeds: range, **extra_policies: Any
) -> None:
    def evaluate_reward(policy: Any) -> float:
        return gfnoma_env.evaluate(policy, scenario, num_threads=1).reward_per_slot.mean

    for name in names:
        print_row(name, map(evaluate_reward, train_policies(name, scenario, seeds)))
    for name in ("rule", "random"):
        print_row(name, map(evaluate_reward, train_policies(name, scenario, seeds[:1])))
    for name, policy in extra_policies.items():
        print_row(name, [evaluate_reward(policy)])


def report_sensor(seeds: range) -> None:
    """Reward per slot on `sensor`."""
    compare_policies("sensor", ["independent_q"], seeds)


def report_massive(seeds: range) -> None:
    """Reward per slot on `massive`."""
    config, rng = gfnoma_env.scenario("massive"), np.random.default_rng(seeds[0])

    def transmit_at_max_power(observations: np.ndarray) -> np.ndarray:
        subchannels = rng.integers(config.num_subchannels, size=observations.shape[:2])
        return gfnoma_env.encode_actions(config, subchannels, config.num_levels - 1)

    compare_policies(
        "massive",
        ["deep_mean_field_q", "independent_q"],
        seeds,
        always_transmit=transmit_at_max_power,
    )


PARTS = {
    "solvers": report_solvers,
    "known": report_known_games,
    "jammer": report_jammer,
    "semi": report_semi,
    "small": report_small_cell,
    "sensor": report_sensor,
    "massive": report_massive,
}


def main(parts: tuple[Part, ...] = (), first_seed: int = 0, num_seeds: int = 5) -> None:
    """Print the results.

    Args:
        parts: The parts to measure; by default all.
        first_seed: The first of the training seeds.
        num_seeds: The number of training seeds.
    """
    for part in parts or PARTS:
        print(f"{part}: {PARTS[part].__doc__}")
        PARTS[part](range(first_seed, first_seed + num_seeds))


if __name__ == "__main__":
    tyro.cli(main)
