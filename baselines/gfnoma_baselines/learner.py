"""The interface through which an algorithm is trained, checkpointed, resumed and loaded."""

import dataclasses
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import MISSING
from typing import Any, ClassVar, Generic, Self, TypeVar

import numpy as np

from gfnoma_env import Config, InputError, validation

Arrays = dict[str, np.ndarray]
ActionFunction = Callable[[np.ndarray], np.ndarray]
"""Maps observations `[cells, agents, features]` to actions `[cells, agents]`.

A stateful one also has `reset()`. One that knows its distribution has
`compute_probabilities(observations)`, which returns the probabilities `[cells, agents, actions]` of
the next call's actions, and changes neither the recurrent state nor the random stream.
"""

SettingsT = TypeVar("SettingsT")


class MissingCodeError(InputError):
    """An intact run needs code that is not available: a user's network, or a plug-in."""


class Learner(ABC, Generic[SettingsT]):
    """One algorithm training on one config from one seed. All methods are deterministic.

    Args:
        config: The environment settings.
        settings: The hyperparameters: a frozen, self-validating dataclass of JSON values.
        seed: The root seed of all random streams.

    Attributes:
        presets: The preset names that `get_default_settings` accepts.
        num_iterations: The number of `run_iteration` calls in a run. Each takes seconds at most.

    Raises:
        InputError: If the algorithm does not support `config`.
    """

    presets: ClassVar[tuple[str, ...]] = ("tuned",)
    num_iterations: int

    def __init__(self, config: Config, settings: SettingsT, seed: int) -> None:
        self.config, self.settings, self.seed = config, settings, seed

    @classmethod
    @abstractmethod
    def get_default_settings(cls, config: Config, preset: str) -> SettingsT:
        """Return the hyperparameters of `preset` for `config`."""

    @classmethod
    def select_base_settings(
        cls, config: Config, preset: str, changes: Mapping[str, Any]
    ) -> SettingsT:
        """Return the defaults that `changes` will override, where a preset has several variants."""
        return cls.get_default_settings(config, preset)

    @classmethod
    def has_slot_budget(cls, settings: SettingsT) -> bool:
        """Return True if `settings` declares `total_slots`, the training length over all cells."""
        return "total_slots" in get_field_names(settings)

    @classmethod
    def supports_device(cls, settings: SettingsT) -> bool:
        """Return True if `settings` declares `device`, so that training can run on a GPU."""
        return "device" in get_field_names(settings)

    @classmethod
    def is_stochastic(cls, settings: SettingsT) -> bool:
        """Return True if the trained policy samples its actions, False if it is deterministic."""
        return False

    @classmethod
    def get_privileges(cls, settings: SettingsT) -> tuple[str, ...]:
        """Return the privileged information that training uses, such as "global state"."""
        return ()

    @classmethod
    def supports_any_device_count(cls, config: Config, settings: SettingsT) -> bool:
        """Return True if `build_policy` accepts the weights under another `num_devices`."""
        return False

    @classmethod
    def can_stack_seeds(cls, settings: SettingsT) -> bool:
        """Return True if `stack_seeds` trains several seeds faster than sequential runs."""
        return False

    @classmethod
    def stack_seeds(
        cls, config: Config, settings: SettingsT, count: int, learners: Iterable[Self]
    ) -> "SeedGroup":
        """Batch `count` learners that are at the same iteration and differ only in their seed."""
        raise NotImplementedError

    @abstractmethod
    def run_iteration(self) -> dict[str, float]:
        """Run one training iteration.

        Returns:
            Metrics with the same keys in every iteration, including `slots` (cumulative), and the
            devices' `reward` and `throughput_bps` (means per cell and slot).
        """

    @abstractmethod
    def get_state(self) -> Arrays:
        """Return all state that `run_iteration` changes, including random generators."""

    @abstractmethod
    def load_state(self, state: Arrays) -> None:
        """Restore the `get_state` result of a learner that was built with the same arguments."""

    @abstractmethod
    def get_weights(self) -> Arrays:
        """Return a copy of the arrays that `build_policy` needs, without changing any state."""

    @classmethod
    def get_warm_start_settings(
        cls, defaults: SettingsT, source: object, overrides: Collection[str]
    ) -> dict[str, Any]:
        """Return the values of `source` that a warm start uses, except for `overrides`."""
        return {}

    def validate_warm_start(self, config: Config, settings: object) -> None:
        """Raise `InputError` unless weights trained with these arguments have the same meaning."""

    @classmethod
    def warn_ignored_settings(cls, defaults: SettingsT, settings: SettingsT) -> None:
        """Issue a `NoEffectWarning` for each change from `defaults` that `settings` ignores."""

    def load_weights(self, weights: Arrays) -> None:
        """Initialise the policy from the `weights` of an earlier run."""
        raise InputError(f"{type(self).__name__} cannot start from another run's weights.")

    @classmethod
    @abstractmethod
    def build_policy(
        cls, config: Config, settings: SettingsT, weights: Arrays, seed: int
    ) -> ActionFunction:
        """Build the trained policy. It must not call the `config` callbacks: they may be absent."""


class SeedGroup:
    """The seeds that train in lockstep, with one list entry each. The base class holds one seed."""

    def __init__(self, learner: Learner[Any]) -> None:
        self.learner = learner

    def run_iteration(self) -> list[dict[str, float]]:
        """Return `Learner.run_iteration` for each seed."""
        return [self.learner.run_iteration()]

    def get_states(self) -> list[Arrays]:
        """Return `Learner.get_state` for each seed."""
        return [self.learner.get_state()]

    def get_weights(self) -> list[Arrays]:
        """Return `Learner.get_weights` for each seed."""
        return [self.learner.get_weights()]


def get_field_names(settings: Any) -> list[str]:
    """Return the field names of a dataclass."""
    return [field.name for field in dataclasses.fields(settings)]


def resolve_settings(
    learner: type[Learner[Any]], config: Config, preset: str, changes: Mapping[str, Any]
) -> Any:
    """Return the hyperparameters of `preset` for `config`, overridden by `changes`."""
    preset = validation.Choice(learner.presets)("preset", preset)
    defaults = learner.select_base_settings(config, preset, changes)
    if not dataclasses.is_dataclass(type(defaults)):
        name = f"The result of {learner.__name__}.get_default_settings"
        raise validation.make_value_error(name, defaults, "a dataclass instance")
    names, changes = get_field_names(defaults), dict(changes)
    for name, value in changes.items():
        if name not in names:
            raise validation.make_unknown_name_error("learner setting", name, names)
        if isinstance(value, list) and isinstance(getattr(defaults, name), tuple):
            changes[name] = tuple(value)  # JSON and TOML have no tuples.
    return dataclasses.replace(defaults, **changes)


def restore_settings(
    learner: type[Learner[Any]], config: Config, preset: str, stored: Mapping[str, Any]
) -> Any:
    """Return the hyperparameters of a stored run.

    A field that was added after the run was stored gets its dataclass default, which must
    reproduce the earlier behaviour, and not the value of today's preset.
    """
    declared = {
        field.name: field.default if field.default_factory is MISSING else field.default_factory()
        for field in dataclasses.fields(resolve_settings(learner, config, preset, {}))
    }
    defaults = {name: value for name, value in declared.items() if value is not MISSING}
    return resolve_settings(learner, config, preset, defaults | dict(stored))


def derive_seed(seed: int, purpose: str) -> int:
    """Derive a 63-bit seed for `purpose`, so that its stream is independent of small user seeds."""
    words = np.random.SeedSequence(seed, spawn_key=tuple(purpose.encode()))
    return int(words.generate_state(1, np.uint64)[0]) >> 1


def merge_arrays(**groups: Mapping[str, np.ndarray]) -> Arrays:
    """Merge dicts of arrays into one, with keys `group/name`."""
    return {f"{group}/{name}": array for group in groups for name, array in groups[group].items()}


def select_arrays(arrays: Mapping[str, np.ndarray], name: str) -> Arrays:
    """Extract the group `name` from a `merge_arrays` result."""
    prefix = f"{name}/"
    return {key.removeprefix(prefix): arrays[key] for key in arrays if key.startswith(prefix)}
