"""The kinds of policy in a sweep. A comparator is tuned at each point, and the others are fixed."""

import contextlib
import dataclasses
import functools
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import cloudpickle
import numpy as np

import gfnoma_env
from gfnoma_baselines import power_pool
from gfnoma_baselines.comparators.base import Comparator
from gfnoma_baselines.experiments.sweep.points import format_value
from gfnoma_baselines.learner import get_field_names, resolve_settings
from gfnoma_baselines.policy import validate_same_roles
from gfnoma_baselines.power_pool.assignment import resolve_assignment
from gfnoma_baselines.power_pool.pool import Pool
from gfnoma_baselines.registry import get_learner_class
from gfnoma_baselines.storage import digests, runs
from gfnoma_baselines.storage.runs import Run
from gfnoma_env import Config, InputError, Report

TUNING_SEED = 0


@dataclass(frozen=True)
class SweepPolicy(ABC):
    """A picklable policy that can be evaluated in many cells.

    Attributes:
        options: A comparator's hyperparameters, or a pool's `subchannels`.
    """

    options: Mapping[str, Any] = field(default_factory=dict, kw_only=True)

    def get_stored_config(self) -> Config | None:
        """Return the cell that the policy was trained or designed in, if it has one."""
        return None

    def list_option_names(self, config: Config) -> list[str]:
        """Return the names that `options` may have."""
        return []

    def set_default_option(self, config: Config, name: str, value: Any) -> "SweepPolicy":
        """Return a copy with this option, if the policy accepts it and has no value for it."""
        if name not in self.list_option_names(config):
            return self
        return dataclasses.replace(self, options={name: value, **self.options})

    @abstractmethod
    def describe_inputs(self) -> object:
        """Return JSON values that determine the policy, apart from `options`."""

    @abstractmethod
    def validate_config(self, config: Config) -> None:
        """Raise `InputError` if the policy cannot act in the cell."""

    @abstractmethod
    def evaluate(self, config: Config, seed: int, episodes: int | None) -> tuple[Report, str]:
        """Return the policy's report in the cell, and its parameters as text."""


@dataclass(frozen=True)
class ComparatorPolicy(SweepPolicy):
    """A comparator, tuned to each cell on episodes other than the evaluated ones."""

    name: str
    full_tuning: bool = False

    def list_option_names(self, config: Config) -> list[str]:
        return get_field_names(get_learner_class(self.name).get_default_settings(config, "tuned"))

    def describe_inputs(self) -> object:
        return [self.name, self.full_tuning]

    def validate_config(self, config: Config) -> None:
        self._build_comparator(config)

    def evaluate(self, config: Config, seed: int, episodes: int | None) -> tuple[Report, str]:
        comparator = self._build_comparator(config)
        comparator.uses_quick_search = not self.full_tuning
        weights, settings = comparator.search_parameters(), comparator.settings
        run = Run(self.name, "custom", "tuned", TUNING_SEED, config, settings, weights=weights)
        parameters = {name: value for name, value in vars(settings).items() if value is not None}
        for name, array in weights.items():
            if name.endswith("level") and not config.power_pool_w:
                name = name.removesuffix("level") + "power_w"
                array = np.take(config.powers_w, array.astype(int))
            if array.size <= config.num_layers:
                parameters[name] = array.squeeze().tolist()
        return _evaluate(run.policy(), config, seed, episodes), _format_parameters(parameters)

    def _build_comparator(self, config: Config) -> Comparator:
        learner = get_learner_class(self.name)
        assert issubclass(learner, Comparator)
        settings = resolve_settings(learner, config, "tuned", self.options)
        return learner(config, settings, TUNING_SEED)


@dataclass(frozen=True)
class PoolPolicy(SweepPolicy):
    """A power pool, deployed as in `evaluate_pool`."""

    pool: Pool

    def get_stored_config(self) -> Config | None:
        return self.pool.config

    def list_option_names(self, config: Config) -> list[str]:
        return ["subchannels"]

    def describe_inputs(self) -> object:
        return ["pool", self.pool.power_w, self.pool.objective]

    def validate_config(self, config: Config) -> None:
        if config.power_pool_w:
            raise InputError("The cell's power_pool_w conflicts with this pool.")
        deployed = power_pool.deployed_config(self.pool, config)
        resolve_assignment(deployed, self.options.get("subchannels"), self.pool.objective)

    def evaluate(self, config: Config, seed: int, episodes: int | None) -> tuple[Report, str]:
        report = power_pool.evaluate_pool(
            self.pool, config, seed=seed, episodes=episodes, num_threads=1, **self.options
        )
        parameters = {"subchannels": report.subchannels, "power_w": self.pool.power_w}
        return report, _format_parameters(parameters)


@dataclass(frozen=True)
class RunPolicy(SweepPolicy):
    """A trained run. Its devices keep their power pool, and stay unable to idle if they were."""

    run: Run

    def get_stored_config(self) -> Config:
        return self.run.config

    def describe_inputs(self) -> object:
        learner_digest = digests.compute_callable_digest(get_learner_class(self.run.algorithm))
        return [runs.describe_run(self.run), runs.compute_digest(self.run.weights), learner_digest]

    def validate_config(self, config: Config) -> None:
        trained, policy = self.run.config, self.run.policy()
        if trained.num_layers != config.num_layers:
            raise InputError(f"The run was trained with num_layers={trained.num_layers}.")
        validate_same_roles(trained, config, policy.supports_any_device_count)
        policy.validate_config(self._adapt_config(config))

    def evaluate(self, config: Config, seed: int, episodes: int | None) -> tuple[Report, str]:
        config, policy = self._adapt_config(config), self.run.policy()
        parameters = {"algorithm": self.run.algorithm, "seed": self.run.seed}
        parameters |= {"power_w": config.power_pool_w} if config.power_pool_w else {}
        return _evaluate(policy, config, seed, episodes), _format_parameters(parameters)

    def _adapt_config(self, config: Config) -> Config:
        trained = self.run.config
        if trained.power_pool_w and not config.power_pool_w:
            config = config.replace(power_pool_w=trained.power_pool_w)
        return config.replace(allow_idle=config.allow_idle and trained.allow_idle)

    def __getstate__(self) -> bytes:
        return _pickle_with_code(vars(self), getattr(self.run.settings, "network", None))

    def __setstate__(self, state: bytes) -> None:
        vars(self).update(cloudpickle.loads(state))


@dataclass(frozen=True)
class CallablePolicy(SweepPolicy):
    """A user's batched policy as a pickle, so that every point starts from the same state."""

    pickled: bytes = field(repr=False)
    digest: str

    @classmethod
    def from_callable(cls, function: Callable[[np.ndarray], Any]) -> "CallablePolicy":
        """Return the policy of `function` in its current state."""
        return cls(_pickle_with_code(function, function), digests.compute_callable_digest(function))

    def describe_inputs(self) -> object:
        return ["callable", self.digest]

    def validate_config(self, config: Config) -> None:
        if hasattr(function := cloudpickle.loads(self.pickled), "validate_config"):
            function.validate_config(config)

    def evaluate(self, config: Config, seed: int, episodes: int | None) -> tuple[Report, str]:
        return _evaluate(cloudpickle.loads(self.pickled), config, seed, episodes), ""


def _pickle_with_code(value: object, function: object) -> bytes:
    """Pickle `value`, with the module of the user's `function` by value: workers may lack it."""
    inner = function.func if isinstance(function, functools.partial) else function
    module_name = getattr(inner, "__module__", None) or "builtins"
    with contextlib.ExitStack() as stack:
        if module_name in sys.modules and not digests.is_library_module(module_name):
            cloudpickle.register_pickle_by_value(sys.modules[module_name])
            stack.callback(cloudpickle.unregister_pickle_by_value, sys.modules[module_name])
        try:
            return cloudpickle.dumps(value)
        except Exception as error:
            raise InputError(f"{function!r} cannot be pickled: {error}") from error


def _evaluate(
    policy: Callable[[np.ndarray], Any], config: Config, seed: int, episodes: int | None
) -> Report:
    return gfnoma_env.evaluate(
        policy, config, seed=seed, episodes=episodes, with_optimum=False, num_threads=1
    )


def _format_parameters(parameters: Mapping[str, Any]) -> str:
    def round_value(value: Any) -> Any:
        if isinstance(value, list | tuple):
            return list(map(round_value, value))
        return float(f"{value:.4g}") if isinstance(value, float) else value

    return " ".join(f"{name}={format_value(round_value(v))}" for name, v in parameters.items())
