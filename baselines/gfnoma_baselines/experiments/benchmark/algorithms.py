"""A common training interface for the built-in algorithms and for user functions."""

import copy
import dataclasses
import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import gfnoma_env
from gfnoma_baselines import training
from gfnoma_baselines.experiments.benchmark import user_modules
from gfnoma_baselines.experiments.benchmark.hyperparameters import RESERVED_NAMES
from gfnoma_baselines.experiments.benchmark.protocol import ALGORITHM_VARIANTS, OPTIMUM, Task
from gfnoma_baselines.experiments.job_cache import UnsupportedJobError
from gfnoma_baselines.learner import Learner, resolve_settings
from gfnoma_baselines.registry import (
    LEARNERS,
    find_plugin,
    get_learner_class,
    list_plugin_names,
    resolve_algorithm,
)
from gfnoma_baselines.storage.digests import compute_callable_digest
from gfnoma_env import InputError, validation
from gfnoma_env.evaluation.rollout import Policy

Algorithm = str | Callable[..., Policy]
"""A learner's or variant's name, `module:function`, `file.py:function`, or a function."""

ReportCallback = Callable[[int, Policy], None]
"""Receives the number of slots used so far and the current policy, for the learning curve."""

_SIGNATURE = "train(config, seed, total_slots), optionally with report and output_directory"
_OPTIONAL_PARAMETERS = ("report", "output_directory")


@dataclass(frozen=True)
class AlgorithmSpec:
    """An algorithm on one task, as plain values from which any worker can train it.

    Attributes:
        name: A learner's name, "optimum", or `module:function`.
        total_slots: The training budget, or 0 if the algorithm has none.
        privileges: The information it uses that is unavailable to a device.
        settings: Its hyperparameters; for a user function, the digest of its source.
        module_digests: The digests of the modules of a user function, plug-in or network, and of
            their local dependencies.
        hyperparameters: The hyperparameters that the user gave.
        tuned: The names of those that are axes of a grid.
    """

    name: str
    total_slots: int
    privileges: tuple[str, ...]
    settings: dict[str, object]
    module_digests: dict[str, str] = field(default_factory=dict)
    hyperparameters: dict[str, object] = field(default_factory=dict)
    tuned: tuple[str, ...] = ()

    @property
    def is_function(self) -> bool:
        """Whether this is a user function."""
        return ":" in self.name

    @property
    def upload_path(self) -> Path | None:
        """The file of a user function or network, if it is a top-level module."""
        location = self.name if self.is_function else str(self.settings.get("network"))
        module_name = location.rpartition(":")[0]
        has_source = module_name in self.module_digests
        path = user_modules.find_source_file(module_name) if has_source else None
        return path if path and path.name == f"{module_name}.py" else None

    def train_policy(
        self, task: Task, seed: int, report: ReportCallback, output_directory: Path
    ) -> Policy:
        """Return the trained policy, or raise `UnsupportedJobError` if `task` is unsupported."""
        config = task.config
        if self.name == OPTIMUM:
            try:
                return gfnoma_env.optimum(config, num_threads=1)
            except gfnoma_env.NoOptimumError as error:
                raise UnsupportedJobError(str(error)) from None
        if not self.is_function:
            return self._train_learner(task, seed, report, output_directory)
        function = self.import_function()
        parameters = inspect.signature(function).parameters
        keywords = copy.deepcopy(self.hyperparameters)
        if "report" in parameters:
            keywords["report"] = report
        if "output_directory" in parameters:
            output_directory.mkdir(parents=True, exist_ok=True)
            keywords["output_directory"] = output_directory
        policy = function(config, seed, self.total_slots, **keywords)
        if not callable(policy):
            expected = "a policy: a function from observations to actions"
            raise validation.make_value_error(f"The return value of {self.name}", policy, expected)
        return policy

    def import_function(self) -> Callable[..., Policy]:
        """Return the user function."""
        module_name, _, function_name = self.name.rpartition(":")
        return getattr(user_modules.import_current(module_name), function_name)

    def _train_learner(
        self, task: Task, seed: int, report: ReportCallback, output_directory: Path
    ) -> Policy:
        has_started, settings = False, dict(self.settings)
        _import_learner(self.name)
        if _has_network(self.name, settings):
            _, settings["network"] = user_modules.import_callable("network", settings["network"])

        def report_policy(state: training.TrainingState) -> None:
            nonlocal has_started
            has_started = True
            if self.total_slots and state.iteration < state.num_iterations:
                report(state.slots, state.get_run().policy(seed))

        try:
            run = training.train(
                self.name,
                task.scenario if task.is_standard else task.config,
                seed=seed,
                settings=settings,
                out=output_directory,
                overwrite=True,
                callback=report_policy,
                checkpoint_s=1e9,  # A resumed run's slots could not be metered.
            )
        except InputError as error:
            # An error in a user's network is a failure, not an unsupported scenario.
            if has_started or _has_network(self.name, settings):
                raise
            raise UnsupportedJobError(str(error)) from None
        return run.policy(seed)


def load_algorithm(algorithm: Algorithm) -> str | AlgorithmSpec:
    """Validate the name of a learner or variant, or import a user function.

    Returns:
        The name, or the function's specification without a budget.

    Raises:
        InputError: If the name is unknown, or the function cannot be imported or called.
    """
    if callable(algorithm):
        algorithm = user_modules.get_location("algorithm", algorithm)
    if not isinstance(algorithm, str) or ":" not in algorithm:
        plugin_names = list_plugin_names()
        if algorithm in plugin_names:
            _import_learner(algorithm)  # A broken plug-in is an error before any job runs.
            if algorithm in ALGORITHM_VARIANTS:
                raise InputError(f"{algorithm!r} names both a plug-in and a leaderboard variant.")
        names = [*LEARNERS, OPTIMUM, *ALGORITHM_VARIANTS, *plugin_names]
        return validation.Choice(names)("algorithm", algorithm)
    location, _, function_name = algorithm.rpartition(":")
    module = user_modules.import_location(location)
    function = getattr(module, function_name, None)
    if not callable(function):
        raise InputError(f"{location} has no function {function_name!r}. Define {_SIGNATURE}.")
    signature = inspect.signature(function)
    try:
        names = [name for name in _OPTIONAL_PARAMETERS if name in signature.parameters]
        signature.bind_partial(1, 2, 3, **dict.fromkeys(names))
    except TypeError:
        raise InputError(f"{algorithm} takes {signature}, but must be {_SIGNATURE}.") from None
    privileges = getattr(function, "privileges", ())
    if not isinstance(privileges, list | tuple) or not all(isinstance(p, str) for p in privileges):
        expected = 'a tuple of strings, such as ("global state",)'
        raise validation.make_value_error(f"{algorithm}.privileges", privileges, expected)
    digests = user_modules.compute_module_digests(module.__name__)
    digest = digests.get(module.__name__) or compute_callable_digest(function)  # In a notebook.
    name = f"{module.__name__}:{function_name}"
    return AlgorithmSpec(name, 0, tuple(privileges), {"source_sha256": digest}, digests)


def list_hyperparameter_names(
    algorithm: str | AlgorithmSpec, task: Task, given_names: Sequence[str]
) -> list[str]:
    """Return the names that `algorithm` accepts: all `given_names` if it takes `**kwargs`."""
    if not isinstance(algorithm, AlgorithmSpec):
        # The defaults can be invalid at a small budget that the given values make valid.
        task = dataclasses.replace(task, total_slots=task.scale_slots(1))
        return list(make_spec(algorithm, task).settings)
    parameters = list(inspect.signature(algorithm.import_function()).parameters.values())
    if any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters):
        return list(given_names)
    return [each.name for each in parameters[3:] if each.name not in RESERVED_NAMES]


def make_spec(
    algorithm: str | AlgorithmSpec,
    task: Task,
    hyperparameters: Mapping[str, object] | None = None,
    tuned: Sequence[str] = (),
) -> AlgorithmSpec:
    """Resolve a loaded algorithm's settings and budget.

    Raises:
        UnsupportedJobError: If the algorithm has no settings for the task's config.
        InputError: If a hyperparameter is invalid or missing.
    """
    given = dict(hyperparameters or {})
    if isinstance(algorithm, str) and algorithm in ALGORITHM_VARIANTS:
        algorithm, fixed = ALGORITHM_VARIANTS[algorithm]
        given = fixed | given
    if isinstance(algorithm, AlgorithmSpec):
        signature = inspect.signature(algorithm.import_function())
        names = [name for name in _OPTIONAL_PARAMETERS if name in signature.parameters]
        try:
            signature.bind(1, 2, 3, **dict.fromkeys(names), **given)
        except TypeError as error:
            raise InputError(f"{algorithm.name} takes {signature}: {error}.") from None
        spec = dataclasses.replace(algorithm, total_slots=task.total_slots)
    elif algorithm == OPTIMUM:
        spec = AlgorithmSpec(OPTIMUM, 0, ("a central plan",), {})
    else:
        spec = _make_learner_spec(resolve_algorithm(algorithm, task.config), task, given)
    tuned = tuple(name for name in tuned if name in given)
    return dataclasses.replace(spec, hyperparameters=given, tuned=tuned)


def _make_learner_spec(name: str, task: Task, given: Mapping[str, object]) -> AlgorithmSpec:
    learner_class, digests = _import_learner(name)
    try:
        defaults = learner_class.select_base_settings(task.config, "tuned", given)
    except InputError as error:
        raise UnsupportedJobError(str(error)) from None
    changes, locations = dict(given), {}
    if _has_network(name, given):
        location, changes["network"] = user_modules.import_callable("network", given["network"])
        locations = {"network": location}
        digests |= user_modules.compute_module_digests(location.rpartition(":")[0]) or {
            location: compute_callable_digest(changes["network"])  # In a notebook.
        }
    settings, total_slots = resolve_settings(learner_class, task.config, "tuned", changes), 0
    learner_class.warn_ignored_settings(defaults, settings)
    if learner_class.has_slot_budget(settings):
        total_slots = task.total_slots
        try:
            settings = dataclasses.replace(settings, total_slots=total_slots)
        except InputError as error:
            raise UnsupportedJobError(str(error)) from None
    privileges = learner_class.get_privileges(settings)
    values = dataclasses.asdict(settings) | locations
    return AlgorithmSpec(name, total_slots, privileges, values, digests)


def _import_learner(name: str) -> tuple[type[Learner], dict[str, str]]:
    """Return a learner's class and, for a plug-in, the digests of its current source."""
    learner_class = get_learner_class(name)
    if not (plugin := find_plugin(name)):
        return learner_class, {}
    user_modules.import_current(plugin.module)
    return get_learner_class(name), user_modules.compute_module_digests(plugin.module)


def _has_network(name: str, settings: Mapping[str, object]) -> bool:
    """Return True if `settings` sets the hyperparameter `network` of a deep learner."""
    if settings.get("network") is None:
        return False
    from gfnoma_baselines.deep.base import DeepLearner

    return issubclass(get_learner_class(name), DeepLearner)
