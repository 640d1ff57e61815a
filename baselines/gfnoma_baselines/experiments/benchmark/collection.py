"""Collection of all results in an output directory, grouped by task."""

import collections
import contextlib
import dataclasses
import itertools
import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from gfnoma_baselines.experiments.benchmark import protocol
from gfnoma_baselines.experiments.benchmark.protocol import Task
from gfnoma_baselines.experiments.benchmark.results import Result, merge_results, read_results
from gfnoma_baselines.storage.config_json import deserialize_config, serialize_config

_OTHER_PROTOCOL = "of another protocol"
_SUPERSEDED = "superseded by a run of other code"
_UNREADABLE = "unreadable"


@dataclass
class StoredResults:
    """The results of a directory of job files.

    Attributes:
        by_task: The merged results by `make_task_key`.
        omitted_counts: The number of job files that are not in `by_task`, by cause.
    """

    by_task: dict[str, list[Result]] = field(default_factory=dict)
    omitted_counts: collections.Counter[str] = field(default_factory=collections.Counter)

    def get_results(self, task: Task) -> list[Result]:
        """Return the results of `task`."""
        return self.by_task.get(make_task_key(task.scenario, serialize_config(task.config)), [])

    def list_other_tasks(self, tasks: Sequence[Task]) -> list[Task]:
        """Rebuild the stored tasks that are not in `tasks`. Their callbacks are placeholders."""
        known_keys = {make_task_key(t.scenario, serialize_config(t.config)) for t in tasks}
        return [
            protocol.make_task(result.scenario, deserialize_config(result.config or {}))
            for key, (result, *_) in sorted(self.by_task.items())
            if key not in known_keys
        ]


def make_task_key(scenario: str, config: Mapping[str, object] | None) -> str:
    """Identify a task by its serialised config, and by its name unless that is `custom...`."""
    name = "" if scenario.startswith(protocol.CUSTOM) else scenario
    return json.dumps([name, config], sort_keys=True)


def read_directory(directory: Path, requested_paths: Iterable[Path]) -> StoredResults:
    """Read all job files of the current protocol.

    Runs of different code are never merged. For each task, label and budget, the code of the
    requested jobs is used, or else that of the newest job file.

    Args:
        directory: The job cache.
        requested_paths: The files of the jobs that the current call requested.
    """
    stored, requested = StoredResults(), set(requested_paths)
    paths = sorted(
        (path for path in directory.glob("*/*.json") if path.is_file()),
        key=lambda path: (path not in requested, -path.stat().st_mtime_ns),
    )
    selected_code: dict[object, object] = {}
    for path in paths:
        cause: str | None = _UNREADABLE
        with contextlib.suppress(ValueError):
            (result,) = read_results(path)
            if result.protocol != protocol.VERSION:
                cause = _OTHER_PROTOCOL
            else:
                deserialize_config(result.config or {})
                key = make_task_key(result.scenario, result.config)
                user_code = result.module_digests, result.settings.get("source_sha256")
                code = result.source_digest, result.versions, user_code
                expected_code = selected_code.setdefault((key, result.label, result.budget), code)
                cause = None if code == expected_code else _SUPERSEDED
        if cause:
            stored.omitted_counts[cause] += 1
        else:
            results = stored.by_task.setdefault(key, [])
            results.append(dataclasses.replace(result, scenario=(results or [result])[0].scenario))
    stored.by_task = {key: merge_results(results) for key, results in stored.by_task.items()}
    return stored


def make_unique_names(tasks: Sequence[Task]) -> list[str]:
    """Return the tasks' names, with a suffix such as "_2" on each repetition of a name."""
    names: list[str] = []
    for task in tasks:
        suffixed = (f"{task.scenario}_{index}" for index in itertools.count(2))
        candidates = itertools.chain([task.scenario], suffixed)
        names.append(next(name for name in candidates if name not in names))
    return names
