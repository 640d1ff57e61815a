"""Random play and tuned ALOHA, which `gfnoma train` prints beside a run's result."""

import numpy as np

import gfnoma_env
from gfnoma_baselines.cli._display import console
from gfnoma_baselines.comparators.random_access import Aloha, AlohaSettings, RandomPolicy
from gfnoma_baselines.comparators.tuning import SearchBudget, SearchSpace
from gfnoma_baselines.experiments.objectives import get_objective
from gfnoma_baselines.learner import ActionFunction, Arrays
from gfnoma_baselines.open_loop.objective import limit_episode_length
from gfnoma_baselines.storage.runs import Run
from gfnoma_env import Config, Report
from gfnoma_env.spaces.observations import count_observation_features

# Both are in agent-slots of a cell with one antenna and a short observation.
EVALUATION_COST, TUNING_COST = 25_000_000, 25_000_000
_POPULATION_SIZE, _GENERATION_COUNT = 16, 3
_MAX_TUNING_EPISODE_SLOTS = 500
_TUNING_EPISODE_COUNT = 2 * _POPULATION_SIZE * (_GENERATION_COUNT + 1)
"""ALOHA's two searches run about this many episodes if each candidate gets one per round."""

_LABELS = {"random": "random play", "aloha": "tuned ALOHA"}


class _QuickAloha(Aloha):
    """ALOHA whose two searches cost `TUNING_COST` together."""

    def tune_weights(self, space: SearchSpace, budget: SearchBudget) -> Arrays:
        agent_slots = int(TUNING_COST / 2 * self.config.num_agents / _estimate_cost(self.config))
        budget = SearchBudget(agent_slots, _POPULATION_SIZE, _GENERATION_COUNT)
        return super().tune_weights(space, budget)


class _DeviceSubstitution:
    """Replaces the devices' actions of a run's policy, which still controls the other agents."""

    def __init__(self, run: Run, device_policy: ActionFunction) -> None:
        self._policy, self._device_policy = run.policy(), device_policy
        self._devices = run.config.roles["device"]

    def reset(self) -> None:
        self._policy.reset()

    def __call__(self, observations: np.ndarray) -> np.ndarray:
        actions = self._policy(observations).copy()
        actions[:, self._devices] = self._device_policy(observations)[:, self._devices]
        return actions


class Comparison:
    """Evaluates the two baselines at a bounded cost, once for all seeds of a command.

    Args:
        config: The cell of the runs.
    """

    def __init__(self, config: Config) -> None:
        self._config, self._objective = config, get_objective(config)
        self._is_game = config.num_agents > config.num_devices
        self._aloha_weights: Arrays = {}
        self._values: dict[str, float] = {}
        affordable_slots = int(TUNING_COST / _TUNING_EPISODE_COUNT / _estimate_cost(config))
        self._tuning_slots = min(affordable_slots, _MAX_TUNING_EPISODE_SLOTS)

    def print_table(self, run: Run, report: Report) -> None:
        """Print the objective of `run`, whose evaluation is `report`, and of the baselines."""
        max_slots = max(int(EVALUATION_COST / _estimate_cost(self._config)), 1)
        config = limit_episode_length(self._config, min(report.slots_per_episode, max_slots))
        episodes = min(report.episodes, max_slots // config.max_cycles)

        def evaluate_policy(policy: ActionFunction) -> Report:
            return gfnoma_env.evaluate(policy, config, episodes=episodes, with_optimum=False)

        scope = "the same episodes"
        if (episodes, config.max_cycles) != (report.episodes, report.slots_per_episode):
            report = evaluate_policy(run.policy())
            scope = f"the first {config.max_cycles:,} slots of {episodes:,} of those episodes"
        names = [name for name in _LABELS if name != run.algorithm]
        if is_aloha_omitted := "aloha" in names and not self._tuning_slots:
            names.remove("aloha")
        for name in names:
            if self._is_game or name not in self._values:
                policy = self._build_baseline(name)
                policy = _DeviceSubstitution(run, policy) if self._is_game else policy
                self._values[name] = self._objective.compute_value(evaluate_policy(policy), config)

        unit, compute_value, sign = self._objective
        value = compute_value(report, config)
        rows = {run.algorithm: value} | {_LABELS[name]: self._values[name] for name in names}
        opponents = ", against the run's other agents" * self._is_game
        lines = [f"\nOn {scope}{opponents}: {unit}, {'higher' if sign > 0 else 'lower'} is better"]
        width = max(map(len, rows))
        lines += [f"  {label:{width}}  {each:.5g}" for label, each in rows.items()]
        if is_aloha_omitted:
            lines.append("The cell is too large to tune ALOHA here: run gfnoma train aloha.")
        elif "aloha" in names and self._tuning_slots < min(config.max_cycles, 100):
            lines.append(f"ALOHA was tuned on episodes cut to {self._tuning_slots} slots.")
        if better := [_LABELS[name] for name in names if sign * (self._values[name] - value) > 0]:
            lines.append(f"{run.algorithm} is worse than {' and '.join(better)} in this cell.")
        console.print("\n".join(lines), soft_wrap=True)

    def _build_baseline(self, name: str) -> ActionFunction:
        if name == "random":
            return RandomPolicy(self._config, 0)
        if not self._aloha_weights:
            config = limit_episode_length(self._config, self._tuning_slots)
            self._aloha_weights = _QuickAloha(config, AlohaSettings(), 0).search_parameters()
        return Aloha.build_policy(self._config, AlohaSettings(), self._aloha_weights, 0)


def _estimate_cost(config: Config) -> float:
    """Return the approximate cost of one slot, in the unit of `EVALUATION_COST`."""
    gain_count = config.num_subchannels * bool(config.fading_correlation)
    width = count_observation_features(config) + 8 * gain_count
    return config.num_agents * (max(width / 32, 1) + config.num_antennas**2 / 8 - 1 / 8)
