"""The frameworks as `Learner`s, for `gfnoma train`."""

import json
import math
from typing import ClassVar

import numpy as np

from gfnoma_baselines.learner import (
    ActionFunction,
    Arrays,
    Learner,
    derive_seed,
    merge_arrays,
    select_arrays,
)
from gfnoma_baselines.tabular.loop import TrainingLoop, validate_game
from gfnoma_baselines.tabular.settings import BatchSettings
from gfnoma_baselines.tabular.sources.batch import (
    BatchSource,
    RowIndexer,
    TablePolicy,
    build_framework,
)
from gfnoma_env import Config, batch_env

_MIN_ITERATIONS, _MAX_STEPS_PER_ITERATION = 40, 500
_VALIDATION_CELLS, _VALIDATION_SLOTS = 8, 100


class TabularLearner(Learner[BatchSettings]):
    """Trains one framework on a batch of cells. The weights are its strategies, values and Q."""

    framework_name: ClassVar[str]
    samples_actions: ClassVar[bool] = True
    privileges: ClassVar[tuple[str, ...]] = (
        "all agents' observations, actions and rewards",
        "a team's shared randomness",
    )

    def __init__(self, config: Config, settings: BatchSettings, seed: int) -> None:
        super().__init__(config, settings, seed)
        framework = build_framework(self.framework_name, config, settings)
        indexer, env_seed = RowIndexer(framework, config), derive_seed(seed, "environment")
        validation_source = BatchSource(batch_env(config, _VALIDATION_CELLS), indexer, env_seed)
        validate_game(framework, validation_source, _VALIDATION_SLOTS)
        env = batch_env(config, settings.num_cells, num_threads=1, copy=False)
        self._source = BatchSource(env, indexer, env_seed)
        self._loop = TrainingLoop(framework, derive_seed(seed, "learner"))
        self._loop.tables.resize(indexer.num_rows)
        self._total_steps = steps = framework.settings.steps
        self._iteration_steps = min(math.ceil(steps / _MIN_ITERATIONS), _MAX_STEPS_PER_ITERATION)
        self.num_iterations = math.ceil(steps / self._iteration_steps)

    @classmethod
    def get_default_settings(cls, config: Config, preset: str) -> BatchSettings:
        # Without queues or batteries an action affects no later slot, and γ > 0 only adds variance.
        steps, gamma = (16_000, 0.5) if config.has_memory else (4_000, 0.0)
        num_cells = min(max(4096 // config.num_agents, 1), 256)
        return BatchSettings(total_slots=steps * num_cells, num_cells=num_cells, gamma=gamma)

    @classmethod
    def is_stochastic(cls, settings: BatchSettings) -> bool:
        return cls.samples_actions

    @classmethod
    def get_privileges(cls, settings: BatchSettings) -> tuple[str, ...]:
        return cls.privileges

    def run_iteration(self) -> dict[str, float]:
        loop, num_cells = self._loop, self.settings.num_cells
        steps = min(self._iteration_steps, self._total_steps - loop.steps_done)
        self._source.rate_sum_bps = 0.0
        rewards = loop.run_steps(self._source, steps)
        role_rewards = {role: rewards[span].mean() for role, span in self.config.roles.items()}
        return {
            "slots": loop.steps_done * num_cells,
            "reward": role_rewards.pop("device"),
            "throughput_bps": self._source.rate_sum_bps / (steps * num_cells),
        } | {f"{role}_reward": reward for role, reward in role_rewards.items()}

    def get_state(self) -> Arrays:
        loop = self._loop
        loop_json = json.dumps(
            {"steps_done": loop.steps_done, "random": loop.rng.bit_generator.state}
        )
        tables = {name: array.copy() for name, array in loop.tables.get_arrays().items()}
        return {
            "loop": np.frombuffer(loop_json.encode(), np.uint8),
            "rows": self._source.rows.copy(),
            **merge_arrays(tables=tables, env=self._source.env.snapshot()),
        }

    def load_state(self, state: Arrays) -> None:
        # The kernels index with `rows` and do not check bounds.
        rows, num_rows = state["rows"].astype(np.int64), self._source.num_rows
        shapes_match = rows.shape == self._source.rows.shape and len(state["tables/q"]) == num_rows
        if not (shapes_match and rows.min() >= 0 and rows.max() < num_rows):
            raise ValueError(f"its rows do not match tables of {num_rows} rows.")
        loop_state = json.loads(state["loop"].tobytes())
        self._loop.tables.load_arrays(select_arrays(state, "tables"))
        self._loop.steps_done = loop_state["steps_done"]
        self._loop.rng.bit_generator.state = loop_state["random"]
        self._source.env.restore(select_arrays(state, "env"))
        self._source.rows = rows

    def get_weights(self) -> Arrays:
        tables = self._loop.tables
        return {
            "strategies": tables.policy.copy(),
            "values": tables.values.copy(),
            "q": tables.q.astype(np.float32),
        }

    @classmethod
    def build_policy(
        cls, config: Config, settings: BatchSettings, weights: Arrays, seed: int
    ) -> ActionFunction:
        framework = build_framework(cls.framework_name, config, settings)
        strategies = weights["strategies"]
        if not cls.samples_actions:  # Ties and unvisited states select the lowest action.
            strategies = np.arange(strategies.shape[-1]) == strategies.argmax(-1, keepdims=True)
        return TablePolicy(framework, config, strategies, seed)


class IndependentQ(TabularLearner):
    framework_name, samples_actions, privileges = "independent_q", False, ()


class JointActionQ(TabularLearner):
    framework_name, samples_actions, privileges = "joint_action_q", False, ("all agents' actions",)


class MinimaxQ(TabularLearner):
    framework_name = "minimax_q"


class FriendOrFoeQ(TabularLearner):
    framework_name = "friend_or_foe_q"


class NashQ(TabularLearner):
    framework_name = "nash_q"


class StackelbergQ(TabularLearner):
    framework_name = "stackelberg_q"


class MeanFieldQ(TabularLearner):
    framework_name, privileges = "mean_field_q", ("the mean action",)
