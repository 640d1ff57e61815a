"""Writing run directories, so that a kill at any moment leaves a consistent, resumable state."""

import contextlib
import json
import re
import warnings
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from gfnoma_baselines.learner import Arrays, Learner, get_field_names, merge_arrays, select_arrays
from gfnoma_baselines.storage import event_files, files, runs
from gfnoma_baselines.storage.locking import remove_if_empty
from gfnoma_baselines.storage.output_directory import OutputDirectory
from gfnoma_baselines.storage.runs import (
    CHECKPOINT_FILE,
    DESCRIPTION_FILE,
    METRICS_BACKUP_FILE,
    METRICS_FILE,
    STAGING_DIRECTORY,
    WEIGHTS_FILE,
    Run,
)
from gfnoma_env import InputError

# In order of removal, so that an interrupted removal never leaves weights without their run.json.
_RUN_FILES = (WEIGHTS_FILE, CHECKPOINT_FILE, METRICS_BACKUP_FILE, METRICS_FILE, DESCRIPTION_FILE)
_STAGED_FILES = tuple(f"{STAGING_DIRECTORY}/{name}" for name in _RUN_FILES)
_STAGED_EVENTS = f"{STAGING_DIRECTORY}/{event_files.DIRECTORY}"


class RunDirectory(OutputDirectory):
    """The output directory of one run.

    A run that replaces others is *staged*: it is written to a subdirectory until `commit`.

    Attributes:
        is_finished: True once the run's weights are stored.
        replaces: None unless the run is staged. Otherwise, the other run directories that
            committing removes, relative to `train`'s `out`.
    """

    def __init__(self, path: Path) -> None:
        super().__init__(path, _is_legacy_run_file)
        self.is_finished = False
        self.replaces: list[str] | None = None
        self._description: dict[str, Any] = {}

    @property
    def _prefix(self) -> Path:
        return Path() if self.replaces is None else Path(STAGING_DIRECTORY)

    @property
    def event_directory(self) -> Path:
        """The directory of the TensorBoard events of the run that is being written."""
        return self.path / self._prefix / event_files.DIRECTORY

    def contains_run(self) -> bool:
        """Return True if the directory contains a generated file of a run, staged or not."""
        return any(map(self.is_generated, _RUN_FILES + _STAGED_FILES))

    def resume(self, run: Run, description: dict[str, Any]) -> bool:
        """Load the stored metrics and weights into `run`. Return False if no run is stored."""
        self._description, errors = description, []
        for path in (self.path / STAGING_DIRECTORY, self.path):
            if not (path / DESCRIPTION_FILE).exists():
                continue
            if difference := _find_difference(path, description):
                errors.append(f"Cannot resume {self.path}: it was started with {difference}.")
                continue
            if path != self.path:
                self.replaces = files.read_json(path / DESCRIPTION_FILE).get("replaces", [])
            self.is_finished = (path / WEIGHTS_FILE).exists()
            if self.is_finished:
                run.weights.update(runs.load_run_without_metrics(path).weights)
                run.metrics.extend(runs.read_metrics(path))
            elif (path / CHECKPOINT_FILE).exists():
                arrays = runs.read_arrays(path / CHECKPOINT_FILE)
                with runs.report_corrupt_file(path / CHECKPOINT_FILE):
                    run.metrics.extend(json.loads(arrays["metrics"].tobytes()))
            return True
        if errors:
            raise InputError(errors[0])
        return False

    def check_run_replaceable(self) -> None:
        """Raise `InputError` if writing the run would replace a user's file."""
        if self.replaces is not None or not self.is_finished:
            self.check_replaceable(*_RUN_FILES, *_STAGED_FILES)

    def start(self, description: dict[str, Any]) -> None:
        """Write the description of a new run, and discard any earlier staged run."""
        self._description = description
        event_files.remove_events(self.path / _STAGED_EVENTS)
        event_files.remove_events(self.event_directory)
        self.remove_generated(*_STAGED_FILES)
        staging = {} if self.replaces is None else {"replaces": self.replaces}
        self.write_bytes(self._prefix / DESCRIPTION_FILE, files.encode_json(description | staging))

    def save_checkpoint(self, state: Arrays, metrics: list[dict[str, float]]) -> None:
        """Store `state` and `metrics` in one file, so that the two are always consistent."""
        encoded_metrics = np.frombuffer(json.dumps(metrics).encode(), np.uint8)
        arrays = merge_arrays(learner=state) | {"metrics": encoded_metrics}
        self.write_bytes(self._prefix / CHECKPOINT_FILE, runs.encode_arrays(arrays))
        self._write_metrics_table(metrics)

    def load_checkpoint(self, learner: Learner[Any]) -> None:
        """Restore `learner` from the checkpoint."""
        path = self.path / self._prefix / CHECKPOINT_FILE
        arrays = runs.read_arrays(path)
        with runs.report_corrupt_file(path):
            learner.load_state(select_arrays(arrays, "learner"))

    def save_result(self, run: Run) -> None:
        """Write the metrics and weights, and then remove the checkpoint."""
        self._write_metrics_table(run.metrics)
        backup = json.dumps({"metrics": run.metrics}).encode()
        self.write_bytes(self._prefix / METRICS_BACKUP_FILE, backup)
        self.write_bytes(self._prefix / WEIGHTS_FILE, runs.encode_arrays(run.weights))
        self.remove_generated(self._prefix / CHECKPOINT_FILE)
        self.is_finished = True

    def commit(self, run: Run) -> None:
        """Replace the directory's run with the finished `run`, if that is staged."""
        if self.replaces is not None:
            self.replaces = None
            self.remove_generated(WEIGHTS_FILE, CHECKPOINT_FILE)
            self.write_bytes(DESCRIPTION_FILE, files.encode_json(self._description))
            event_files.move_events(self.path / _STAGED_EVENTS, self.event_directory)
            self.save_result(run)
            self.remove_generated(*reversed(_STAGED_FILES))

    def remove_run(self) -> None:
        """Remove the generated files of the run."""
        for name in (_STAGED_EVENTS, event_files.DIRECTORY):
            event_files.remove_events(self.path / name)
        self.remove_generated(*_STAGED_FILES, *_RUN_FILES)
        remove_if_empty(self.path / ".lock")  # The lock file of earlier releases.

    def _write_metrics_table(self, metrics: list[dict[str, float]]) -> None:
        # A table that the user edits during training is preserved, and must not abort the run.
        with contextlib.suppress(InputError):
            self.write_bytes(self._prefix / METRICS_FILE, files.encode_csv(metrics))


@contextlib.contextmanager
def open_run_directories(
    root: Path,
    runs_by_name: Mapping[str, Run],
    description: dict[str, Any],
    resume: bool,
    overwrite: bool,
) -> Iterator[list[RunDirectory]]:
    """Lock and check all run directories before writing to any, and commit them on normal exit.

    Args:
        root: The `out` argument of `train`.
        runs_by_name: Each run by its directory relative to `root`: "." or "seed-N". Resuming loads
            stored metrics and weights into it.
        description: The `describe_run` result that the runs share, apart from the seed.
        resume: Continue the stored runs.
        overwrite: Replace all runs under `root`, once the new ones are finished.

    Yields:
        The directory of each run.
    """
    stored_names = _list_run_directories(root)
    obsolete_names = [name for name in stored_names if name not in runs_by_name]
    with contextlib.ExitStack() as stack:
        directories = [stack.enter_context(RunDirectory(root / name)) for name in runs_by_name]
        new_runs = []
        for directory, run in zip(directories, runs_by_name.values(), strict=True):
            run_description = description | {"seed": run.seed}
            is_new = not (resume and directory.resume(run, run_description))
            directory.check_run_replaceable()
            if is_new:
                new_runs.append((directory, run_description))
                if overwrite and (stored_names or directory.contains_run()):
                    directory.replaces = obsolete_names
                elif directory.contains_run():
                    raise InputError(
                        f"{directory.path} already contains a run. Choose another directory, "
                        "continue the run with --resume, or replace it with --overwrite."
                    )
        replaced_names = {name for each in directories for name in each.replaces or ()}
        obsolete_directories = [
            stack.enter_context(RunDirectory(root / name))
            for name in obsolete_names
            if name in replaced_names
        ]
        for directory, run_description in new_runs:
            directory.start(run_description)
        yield directories
        for directory in obsolete_directories:
            directory.remove_run()
        for directory, run in zip(directories, runs_by_name.values(), strict=True):
            directory.commit(run)
    for directory in obsolete_directories:
        remove_if_empty(directory.path)


def read_preset_values(root: Path, template: Run, seeds: Sequence[int] | None) -> dict[str, Any]:
    """Return the hyperparameters that the run to resume took from its preset.

    Presets change between releases, and a resumed run keeps the values that it started with. If
    `run.json` does not list the user's overrides, all stored values count as preset values.

    Args:
        root: The `out` argument of `train`.
        template: The requested run. A stored run of another algorithm or preset is ignored.
        seeds: The seeds whose runs are in `root/seed-N`, or None for a run in `root`.
    """
    for name in ["."] if seeds is None else [f"seed-{seed}" for seed in seeds]:
        for path in (root / name / STAGING_DIRECTORY, root / name):
            if not (path / DESCRIPTION_FILE).is_file():
                continue
            run = runs.read_description(path)
            if (run.algorithm, run.preset) == (template.algorithm, template.preset):
                overrides = files.read_json(path / DESCRIPTION_FILE).get("overrides", ())
                names = set(get_field_names(run.settings)) - {*overrides, "device", "network"}
                return {name: getattr(run.settings, name) for name in names}
    return {}


def _list_run_directories(root: Path) -> list[str]:
    """Return those of "." and the `seed-N` subdirectories of `root` that contain a run."""
    names = [
        path.name
        for path in sorted(root.glob("seed-*/"))
        if re.fullmatch(r"seed-\d+", path.name) and not path.is_symlink()
    ]
    return [name for name in (".", *names) if RunDirectory(root / name).contains_run()]


def _find_difference(directory: Path, description: dict[str, Any]) -> str | None:
    """Describe the first setting in which the stored run differs from `description`."""
    # Describing the parsed run fills in the fields that were added after it was stored.
    stored, requested = (
        {name: each[name] for name in ("algorithm", "seed", "started_from")}
        | each["config"]
        | each["settings"]
        for each in (runs.describe_run(runs.read_description(directory)), description)
    )
    unverified_names = []
    for name, old in stored.items():
        new: Any = requested.get(name)
        old_is_code, new_is_code = (isinstance(x, dict) and "sha256" in x for x in (old, new))
        if old_is_code and new_is_code:
            ignored_key = "function" if old["sha256"] else "sha256"
            if old | {ignored_key: None} != new | {ignored_key: None}:
                return f"another {name}: {old['function']} had other code, arguments or state"
            if not old["sha256"]:
                unverified_names.append(name)
        elif old != new:
            old, new = (
                x["function"] if is_code else x
                for x, is_code in ((old, old_is_code), (new, new_is_code))
            )
            return f"{name}={old!r}, not {new!r}"
    if unverified_names:
        warnings.warn(
            f"{directory} stores no digest of {', '.join(unverified_names)}, so only the function "
            "name was compared. Use overwrite=True if the function has changed.",
            stacklevel=6,
        )
    return None


def _is_legacy_run_file(path: Path) -> bool:
    """Recognise the unedited files of a run directory that has no manifest."""
    description = files.read_json(path.with_name(DESCRIPTION_FILE))
    if not {"format", "algorithm", "config", "settings", "versions"} <= description.keys():
        return False
    if path.name == METRICS_FILE:
        rows = files.read_csv(path)
        return bool(rows) and "slots" in rows[0] and files.encode_csv(rows) == path.read_bytes()
    if path.suffix == ".safetensors":
        runs.read_arrays(path)
    return True
