"""Training runs, their file format, and loading.

Loading unpickles nothing, and imports only the installed learner that a run names.
"""

import contextlib
import dataclasses
import hashlib
import platform
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from importlib import metadata
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from gfnoma_baselines.learner import (
    ActionFunction,
    Arrays,
    MissingCodeError,
    derive_seed,
    restore_settings,
)
from gfnoma_baselines.policy import Policy
from gfnoma_baselines.registry import (
    describe_plugin,
    find_plugin,
    get_learner_class,
    list_plugin_names,
    resolve_algorithm,
)
from gfnoma_baselines.storage import config_json, files
from gfnoma_baselines.storage.digests import compute_callable_digest
from gfnoma_env import Config, InputError, validation

FORMAT_VERSION = 1
DESCRIPTION_FILE = "run.json"
METRICS_FILE = "metrics.csv"
METRICS_BACKUP_FILE = ".metrics.json"
"""The exact metrics, which survive the user's edits of `metrics.csv`."""
CHECKPOINT_FILE = "checkpoint.safetensors"
WEIGHTS_FILE = "weights.safetensors"
"""Written last: a run is finished once this file exists."""
STAGING_DIRECTORY = ".pending"
"""Holds a run that is to replace the one in the parent directory."""

_RECORDED_PACKAGES = ("gfnoma-env", "numpy", "numba", "torch")


@dataclass(frozen=True)
class Run:
    """A training run.

    Attributes:
        algorithm: The learner's name.
        scenario: The name of the scenario that `config` derives from, or "custom".
        preset: The preset that `settings` derives from.
        seed: The seed of the networks, the exploration and the environment.
        config: All environment settings.
        settings: All hyperparameters, as the learner's dataclass.
        started_from: The SHA-256 digest of the initial weights, or None without `start_from`.
        metrics: One row per iteration, with `slots`, `reward`, `throughput_bps` and more.
        weights: The arrays of the trained policy.
    """

    algorithm: str
    scenario: str
    preset: str
    seed: int
    config: Config
    settings: Any
    started_from: str | None = None
    metrics: list[dict[str, float]] = field(default_factory=list, repr=False)
    weights: Arrays = field(default_factory=dict, repr=False, compare=False)

    def policy(self, seed: int = 0) -> Policy:
        """Build the trained policy.

        Args:
            seed: The seed of a sampling policy's random stream.

        Returns:
            A new policy, greedy or sampling according to the algorithm and `settings`.
        """
        learner = get_learner_class(self.algorithm)
        settings, weights = self.settings, self.weights

        def build_act(config: Config, seed: int) -> ActionFunction:
            return learner.build_policy(config, settings, weights, derive_seed(seed, "policy"))

        is_resizable = learner.supports_any_device_count(self.config, settings)
        return Policy(build_act, self.config, seed, learner.is_stochastic(settings), is_resizable)


def load_run(folder: str | PathLike[str], *, network: Callable[..., object] | None = None) -> Run:
    """Load a finished run.

    Args:
        folder: The run directory.
        network: The hyperparameter `network`, if the run has one. `Run.policy` requires it.

    Returns:
        The run's settings, weights and metrics. Unreadable metrics are empty, with a warning.

    Raises:
        InputError: If the run is missing, unfinished, corrupt, or from a newer release.
    """
    directory = validation.validate_path("folder", folder)
    run = load_run_without_metrics(directory, network)
    run.metrics.extend(read_metrics(_find_finished_run(directory)))
    return run


def load(
    folder: str | PathLike[str], seed: int = 0, *, network: Callable[..., object] | None = None
) -> Policy:
    """Load the policy of a finished run.

    Args:
        folder: The run directory.
        seed: The seed of a sampling policy's random stream.
        network: The hyperparameter `network`, if the run has one. Its code is not stored.

    Returns:
        The policy, greedy or sampling as the run records.

    Raises:
        InputError: If the run is missing, unfinished, corrupt, or from a newer release, or if its
            network or plug-in is missing.
    """
    directory = validation.validate_path("folder", folder)
    return load_run_without_metrics(directory, network).policy(seed)


def load_run_without_metrics(directory: Path, network: Callable[..., object] | None = None) -> Run:
    """Load the settings and weights of a finished run, and check that they match."""
    directory = _find_finished_run(directory)
    run = read_description(directory)
    if not (directory / WEIGHTS_FILE).is_file():
        raise InputError(
            f"The run in {directory} is not finished: it has no {WEIGHTS_FILE}. "
            "Repeat its training command with --resume."
        )
    run.weights.update(read_arrays(directory / WEIGHTS_FILE))
    if network is not None:
        return attach_network(run, network)
    with contextlib.suppress(MissingCodeError), report_corrupt_file(directory / WEIGHTS_FILE):
        run.policy()
    return run


def attach_network(run: Run, network: Callable[..., object]) -> Run:
    """Return `run` with `network` in place of its placeholder, and check that the weights fit."""
    stored = getattr(run.settings, "network", None)
    if not isinstance(stored, config_json.AbsentFunction):
        raise InputError("network was given, but the run was trained without one.")
    run = dataclasses.replace(run, settings=dataclasses.replace(run.settings, network=network))
    is_modified = compute_callable_digest(network) != stored.sha256
    try:
        run.policy()
    except InputError as error:
        raise InputError(f"The run was trained with network={stored.name}. {error}") from error
    if is_modified:
        warnings.warn(
            f"network has other code or arguments than {stored.name} had in training, or Python's "
            "minor version differs. The weights fit, but the policy may not be the trained one.",
            stacklevel=4,
        )
    return run


def _find_finished_run(directory: Path) -> Path:
    """Return the staging directory if a kill interrupted its move into `directory`."""
    candidates = (directory, directory / STAGING_DIRECTORY)
    return next((path for path in candidates if (path / WEIGHTS_FILE).exists()), directory)


def get_package_versions() -> dict[str, str]:
    """Return the versions of Python and of the packages that results depend on."""
    packages = {name: metadata.version(name) for name in _RECORDED_PACKAGES}
    return {"python": platform.python_version(), **packages}


def describe_run(run: Run) -> dict[str, Any]:
    """Return the content of `run.json`."""
    learner, plugin = get_learner_class(run.algorithm), find_plugin(run.algorithm)
    return {
        "format": FORMAT_VERSION,
        "algorithm": run.algorithm,
        **({"plugin": describe_plugin(plugin)} if plugin else {}),
        "scenario": run.scenario,
        "preset": run.preset,
        "seed": run.seed,
        "started_from": run.started_from,
        "policy": "sampling" if learner.is_stochastic(run.settings) else "greedy",
        "privileges": list(learner.get_privileges(run.settings)),
        "config": config_json.serialize_config(run.config),
        "settings": config_json.serialize_settings(run.settings),
        "versions": get_package_versions(),
    }


def read_description(directory: Path) -> Run:
    """Read `run.json` as a run without metrics or weights."""
    path = directory / DESCRIPTION_FILE
    if not path.is_file():
        seed_run = min(directory.glob(f"seed-*/{DESCRIPTION_FILE}"), default=None)
        hint = f" Select one seed, such as {seed_run.parent}." if seed_run else ""
        raise InputError(f"{directory} contains no run: it has no {DESCRIPTION_FILE}.{hint}")
    with report_corrupt_file(path):
        stored = files.read_json(path)
        version = validation.IntRange(1)("format", stored["format"])
    if version > FORMAT_VERSION:
        raise InputError(
            f"{directory} has run format {version}, from a newer release. This release reads up to "
            f"format {FORMAT_VERSION}: upgrade gfnoma-env."
        )
    with report_corrupt_file(path):
        config = config_json.deserialize_config(stored["config"])
        algorithm, preset = resolve_algorithm(stored["algorithm"], config), stored["preset"]
        if "plugin" in stored and algorithm not in list_plugin_names():
            raise MissingCodeError(
                f"The run in {directory} was trained by the learner {algorithm!r} of the package "
                f"{stored['plugin']}, which is not installed."
            )
        learner = get_learner_class(algorithm)
        stored_settings = config_json.deserialize_settings(stored["settings"])
        settings = restore_settings(learner, config, preset, stored_settings)
        seed = validation.IntRange(0)("seed", stored["seed"])
        scenario = str(stored["scenario"])
        return Run(algorithm, scenario, preset, seed, config, settings, stored["started_from"])


def read_metrics(directory: Path) -> list[dict[str, float]]:
    """Read a finished run's metrics from the backup, or else from `metrics.csv`."""
    with contextlib.suppress(InputError, KeyError):
        return files.read_json(directory / METRICS_BACKUP_FILE)["metrics"]
    try:
        rows = files.read_csv(directory / METRICS_FILE)
        if rows and all({"slots", "reward", "throughput_bps"} <= row.keys() for row in rows):
            return rows
        cause = f"{directory / METRICS_FILE} lacks slots, reward or throughput_bps."
    except InputError as error:
        cause = str(error)
    warnings.warn(f"The run is loaded without metrics. {cause}", stacklevel=3)
    return []


@contextlib.contextmanager
def report_corrupt_file(path: Path) -> Iterator[None]:
    """Convert errors from parsing the content of `path` into an `InputError` that names it."""
    try:
        yield
    except MissingCodeError:
        raise
    except KeyError as error:
        raise InputError(f"{path} is damaged: it lacks {error}.") from error
    except (ValueError, TypeError, IndexError, AttributeError, RuntimeError) as error:
        cause = " ".join(str(error).split()).removeprefix(f"{path} is ")
        raise InputError(f"{path} is damaged: {cause}") from error


def compute_digest(arrays: Arrays) -> str:
    """Return the SHA-256 digest of named arrays."""
    hasher = hashlib.sha256()
    for name in sorted(arrays):
        hasher.update(name.encode() + np.asarray(arrays[name]).tobytes())
    return hasher.hexdigest()


def encode_arrays(arrays: Arrays) -> bytes:
    """Encode `arrays` as safetensors, with a digest for detecting corruption."""
    from safetensors.numpy import save

    contiguous = {name: np.require(array, requirements="C") for name, array in arrays.items()}
    return save(contiguous, {"sha256": compute_digest(contiguous)})


def read_arrays(path: Path) -> Arrays:
    """Read an `encode_arrays` file, and verify its digest."""
    from safetensors import SafetensorError, safe_open

    with report_corrupt_file(path):
        try:
            with safe_open(path, "numpy") as file:
                arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
                expected_digest = file.metadata()["sha256"]
        except SafetensorError as error:
            raise ValueError(error) from error
        if compute_digest(arrays) != expected_digest:
            raise ValueError("its arrays do not match their digest.")
    return arrays
