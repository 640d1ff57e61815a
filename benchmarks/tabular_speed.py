"""Steps per second of the tabular learners and of OpenSpiel's, both on OpenSpiel's `markov_soccer`.

    pip install open_spiel nashpy cvxpy ecos
    python benchmarks/tabular_speed.py

Both players learn, with γ = 0.9, α = 0.1 and ε = 0.2, from the game's observation tensor. Rounds
alternate between the libraries, and the median CPU time is reported, without compilation.
"""

import statistics
import time
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pyspiel
import tyro
from gymnasium.spaces import Discrete
from open_spiel.python import rl_environment
from open_spiel.python.algorithms import tabular_multiagent_qlearner as joint
from open_spiel.python.algorithms.tabular_qlearner import QLearner
from pettingzoo import ParallelEnv

from gfnoma_baselines.tabular import train

GAMMA, ALPHA, EPSILON = 0.9, 0.1, 0.2
AGENTS = ["player_0", "player_1"]


class Soccer(ParallelEnv):
    """OpenSpiel's game behind PettingZoo's interface, in place of `rl_environment`."""

    possible_agents = AGENTS

    def __init__(self) -> None:
        self._game = pyspiel.load_game("markov_soccer")

    def action_space(self, agent: str) -> Discrete:
        return Discrete(5)

    def reset(self, seed: int | None = None, options: Any = None) -> tuple[dict, dict]:
        if seed is not None:
            self._rng = np.random.default_rng(seed)
        self._state, self.agents = self._game.new_initial_state(), AGENTS
        return self._get_observations(), {}

    def step(self, actions: dict[str, int]) -> tuple[dict, dict, dict, dict, dict]:
        self._state.apply_actions([actions[agent] for agent in AGENTS])
        observations, terminated = self._get_observations(), self._state.is_terminal()
        rewards = dict(zip(AGENTS, self._state.rewards(), strict=True))
        return (
            observations,
            rewards,
            dict.fromkeys(AGENTS, terminated),
            dict.fromkeys(AGENTS, False),
            {},
        )

    def _get_observations(self) -> dict[str, list[float]]:
        while self._state.is_chance_node():
            outcomes = self._state.chance_outcomes()  # They are equally likely in this game.
            self._state.apply_action(outcomes[int(self._rng.random() * len(outcomes))][0])
        return {agent: self._state.observation_tensor(i) for i, agent in enumerate(AGENTS)}


def train_gfnoma(framework: str, settings: dict[str, Any], steps: int) -> None:
    train(
        framework,
        Soccer(),
        steps=steps,
        gamma=GAMMA,
        learning_rate=ALPHA,
        initial_exploration=EPSILON,
        final_exploration=EPSILON,
        discretise=tuple,
        **settings,
    )


def train_open_spiel(solver: Callable[[], Any] | None, steps: int) -> None:
    """Run the loop of OpenSpiel's examples, whose default α and ε equal ALPHA and EPSILON."""
    env = rl_environment.Environment("markov_soccer")
    learners = [
        joint.MultiagentQLearner(player, 2, [5, 5], solver(), discount_factor=GAMMA)
        if solver
        else QLearner(player, 5, discount_factor=GAMMA)
        for player in range(2)
    ]
    time_step, actions = env.reset(), [None, None]
    for _ in range(steps):
        extra = (actions,) if solver else ()
        actions = [learner.step(time_step, *extra).action for learner in learners]
        time_step = env.step(actions)
        if time_step.last():
            for learner in learners:
                learner.step(time_step, *((actions,) if solver else ()))
            time_step, actions = env.reset(), [None, None]


def measure_step_rate(run_training: Callable[[int], None], steps: int) -> float:
    start = time.process_time()
    run_training(steps)
    return steps / (time.process_time() - start)


def main(rounds: int = 3, steps: int = 100_000, slow_steps: int = 40) -> None:
    """Print a table of steps per second.

    Args:
        rounds: Runs of each learner.
        steps: Steps in a run.
        slow_steps: Steps in a run of OpenSpiel's Nash-Q or Stackelberg-Q.
    """
    warnings.simplefilter("ignore")  # nashpy warns of every degenerate game.
    comparisons = [
        ("independent_q", {}, None),
        ("nash_q", {}, joint.TwoPlayerNashSolver),
        ("stackelberg_q", {"commitment": "mixed"}, joint.StackelbergEqSolver),
    ]
    print(f"{'steps per second':16}{'gfnoma':>10}{'OpenSpiel':>12}{'ratio':>10}")
    for framework, settings, solver in comparisons:
        run_gfnoma, run_open_spiel = (
            partial(train_gfnoma, framework, settings),
            partial(train_open_spiel, solver),
        )
        run_gfnoma(5_000), run_open_spiel(2)
        open_spiel_steps = slow_steps if solver else steps
        rates = [
            (
                measure_step_rate(run_gfnoma, steps),
                measure_step_rate(run_open_spiel, open_spiel_steps),
            )
            for _ in range(rounds)
        ]
        gfnoma_rate, open_spiel_rate = map(statistics.median, zip(*rates, strict=True))
        ratio = gfnoma_rate / open_spiel_rate
        print(f"{framework:16}{gfnoma_rate:10,.0f}{open_spiel_rate:12,.1f}{ratio:9,.1f}×")


if __name__ == "__main__":
    tyro.cli(main)
