"""Each scenario's budget, objective and evaluation seeds. A change to them needs a new VERSION.

The budgets and the leaderboard's rows are in `protocol.toml`. It is outside the source digest, so
editing one scenario there keeps the cached jobs of the others.
"""

import dataclasses
import functools
import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from types import MappingProxyType
from typing import NamedTuple

import gfnoma_env
from gfnoma_baselines.experiments.benchmark import transfer
from gfnoma_baselines.experiments.objectives import REWARD, THROUGHPUT, Objective, get_objective
from gfnoma_baselines.storage import files
from gfnoma_baselines.storage.config_json import serialize_config
from gfnoma_env import Config, InputError, Report, validation
from gfnoma_env.evaluation.rollout import Policy
from gfnoma_env.search.supported_settings import make_search_config

VERSION = 2
FIRST_SEED, NUM_SEEDS = 100, 5
"""The default training seeds. The built-in presets were tuned on the seeds 0 to 9."""

SCORING_SEED = 5_118_640_273_955_081
VALIDATION_SEED = 8_862_017_394_550_213
SPLITS = MappingProxyType(
    {
        "scoring": (SCORING_SEED, 1),
        "validation": (VALIDATION_SEED, 2),
        "curve": (VALIDATION_SEED, 8),
    }
)
"""Each split's seed, and the divisor of `Task.episodes`. Curves use a prefix of the validation."""

CURVE_FRACTIONS = (0, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9)
"""The first policy reported at or after each of these fractions of the budget is evaluated."""

BUDGET_TOLERANCE = 1.05
"""A run within this factor of its budget is ranked, so that it can complete its last rollout."""

ALOHA, OPTIMUM, SCHEDULER = "aloha", "optimum", "central_scheduler"
REFERENCE_SEED = FIRST_SEED
"""The runs of these three algorithms from this seed define every scale."""

MIN_REFERENCE_GAP = 0.05
"""If the references differ by at most this fraction, the raw measure is reported."""

CUSTOM = "custom"
_HELD_OUT_EPISODE_DIVISOR = 4


@dataclass(frozen=True)
class Task:
    """One scenario under the protocol.

    Attributes:
        scenario: Its name in reports and file names.
        config: The environment for training and scoring.
        total_slots: The training budget in environment slots, summed over cells.
        episodes: The number of episodes that score a policy.
        algorithms: The algorithms and algorithm variants that run by default.
        budget: The factor on the protocol's slots that gave `total_slots`.
    """

    scenario: str
    config: Config
    total_slots: int
    episodes: int
    algorithms: tuple[str, ...]
    budget: float = 1.0

    @functools.cached_property
    def changes(self) -> dict[str, object]:
        """The settings that differ from the named scenario, or else from `Config()`."""
        base = PROTOCOL[self.scenario].config if self.scenario in PROTOCOL else Config()
        defaults, values = serialize_config(base), serialize_config(self.config)
        return {
            name: value["function"] if isinstance(value, dict) else value
            for name, value in values.items()
            if value != defaults[name]
        }

    @property
    def objective(self) -> Objective:
        """The measure that a built-in reward stands for, and otherwise the reward itself."""
        return get_objective(self.config)

    @property
    def cell_key(self) -> str:
        """Equal for tasks that differ only in what the agents observe and are rewarded with."""
        ignored = ["observation", *["reward"] * (self.objective is not REWARD)]
        settings = serialize_config(self.config) | dict.fromkeys(ignored)
        return json.dumps([self.objective.unit, settings])

    @property
    def is_standard(self) -> bool:
        """Whether this is an unchanged scenario of `PROTOCOL`."""
        return self.scenario in PROTOCOL and not self.changes

    @property
    def reference_task(self) -> "Task":
        """This task with an observation that the central scheduler can read."""
        if self.config.observation in ("local", "feedback"):
            return self
        return dataclasses.replace(self, config=self.config.replace(observation="local"))

    @property
    def variants(self) -> dict[str, "Task"]:
        """The held-out variants by name. Only standard scenarios without an index have them."""
        if not (self.is_standard and self.config.observation == "feedback"):
            return {}
        episodes = self.episodes // _HELD_OUT_EPISODE_DIVISOR
        return {
            name: Task(f"{self.scenario}/{name}", config, self.total_slots, episodes, ())
            for name, config in transfer.make_variant_configs(self.config).items()
        }

    @property
    def has_optimum(self) -> bool:
        """Whether `gfnoma_env.optimum` applies and maximises the objective."""
        try:
            make_search_config(self.config)
        except gfnoma_env.NoOptimumError:
            return False
        return self.objective is THROUGHPUT

    def scale_slots(self, budget: float) -> int:
        """Return the protocol's slots for this scenario, multiplied by `budget`."""
        return max(round(make_task(self.scenario, self.config).total_slots * budget), 1)

    def evaluate_policy(self, policy: Policy, split: str = "scoring") -> tuple[float, Report]:
        """Evaluate a policy with decentralised execution, unless it declares `is_centralized`.

        Args:
            policy: A batched policy.
            split: A name in `SPLITS`. Tune on "validation" only.

        Returns:
            The objective's value, and the report.
        """
        seed, divisor = SPLITS[validation.Choice(SPLITS)("split", split)]
        report = gfnoma_env.evaluate(
            policy,
            self.config,
            seed=seed,
            episodes=self.episodes // divisor,
            decentralized=not is_centralized(policy),
            with_optimum=False,
            num_threads=1,
        )
        return self.objective.compute_value(report, self.config), report


def is_centralized(policy: Policy) -> bool:
    """Return the optional attribute by which a policy declares that it reads all agents' rows."""
    return validation.validate_bool("is_centralized", getattr(policy, "is_centralized", False))


class AlgorithmVariant(NamedTuple):
    """A built-in algorithm with fixed hyperparameters, which has its own label."""

    algorithm: str
    hyperparameters: dict[str, object]


_TABLES = files.read_toml(Path(__file__).with_name("protocol.toml"))

ALGORITHM_VARIANTS = MappingProxyType(
    {label: AlgorithmVariant(**table) for label, table in _TABLES["algorithm_variants"].items()}
)
PROTOCOL = MappingProxyType(
    {
        name: Task(
            name,
            gfnoma_env.scenario(name),
            validation.IntRange(1)(f"total_slots of {name} in protocol.toml", table["total_slots"]),
            table["episodes"],
            tuple(table["algorithms"]),
        )
        for name, table in _TABLES["scenarios"].items()
    }
)


def make_tasks(
    scenarios: Sequence[str | Config], budget: float, settings: Mapping[str, object]
) -> list[Task]:
    """Return a task for each distinct scenario.

    A `Config` that equals a scenario of the protocol is that scenario. Any other is named "custom",
    "custom_2" and so on; see `make_task`.

    Args:
        scenarios: Names in `PROTOCOL`, or configs.
        budget: A factor on the protocol's `total_slots`.
        settings: Fields of `Config` to override in every scenario.

    Raises:
        InputError: If an argument is invalid, or a scenario has primary users or jammers.
    """
    budget = validation.FloatRange(1e-6, 1e6)("budget", budget)
    tasks: dict[str, Task] = {}
    for scenario in scenarios:
        config = gfnoma_env.scenario(scenario, **settings)
        if config.num_agents > config.num_devices:
            raise InputError(
                f"{repr(scenario) if isinstance(scenario, str) else 'The config'} has primary "
                "users or jammers, so it is a game: a higher reward may only mean a weaker "
                f"opponent. Train it with gfnoma train. The benchmark has {', '.join(PROTOCOL)}."
            )
        if isinstance(scenario, str):
            task = PROTOCOL[validation.Choice(PROTOCOL)("scenario", scenario)]
        else:
            task = _make_custom_task(config, list(tasks.values()))
        total_slots = task.scale_slots(budget)
        task = dataclasses.replace(task, config=config, total_slots=total_slots, budget=budget)
        tasks.setdefault(task.scenario, task)
    return list(tasks.values())


def make_task(name: str, config: Config) -> Task:
    """Return the task `name` with `config`.

    A name that is not in `PROTOCOL` takes the budget and the episode count of the scenario nearest
    in `num_devices`, among those that do or do not use the "feedback" observation, as `config`.
    """
    if name in PROTOCOL:
        return dataclasses.replace(PROTOCOL[name], config=config)
    nearest = min(
        PROTOCOL.values(),
        key=lambda task: (
            (task.config.observation == "feedback") != (config.observation == "feedback"),
            abs(math.log(task.config.num_devices / config.num_devices)),
        ),
    )
    excluded = (OPTIMUM, *ALGORITHM_VARIANTS)
    algorithms = tuple(name for name in nearest.algorithms if name not in excluded)
    return dataclasses.replace(nearest, scenario=name, config=config, algorithms=algorithms)


def _make_custom_task(config: Config, existing: Sequence[Task]) -> Task:
    for task in (*existing, *PROTOCOL.values()):
        if task.config == config:
            return task
    index = 1 + sum(task.scenario not in PROTOCOL for task in existing)
    return make_task(CUSTOM if index == 1 else f"{CUSTOM}_{index}", config)
