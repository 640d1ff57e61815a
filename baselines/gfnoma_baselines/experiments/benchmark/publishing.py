"""Updating the reference results and the leaderboard page in a clone of gfnoma-env."""

import dataclasses
import json
from collections.abc import Sequence
from pathlib import Path

from gfnoma_baselines.experiments.benchmark import protocol, report, scoring, tables
from gfnoma_baselines.experiments.benchmark.algorithms import make_spec
from gfnoma_baselines.experiments.benchmark.protocol import ALGORITHM_VARIANTS, OPTIMUM, PROTOCOL
from gfnoma_baselines.experiments.benchmark.results import (
    REFERENCE_PATH,
    Result,
    encode_results,
    read_results,
)
from gfnoma_baselines.learner import restore_settings
from gfnoma_baselines.registry import get_learner_class
from gfnoma_baselines.storage import files
from gfnoma_baselines.storage.locking import lock_directory
from gfnoma_env import InputError, validation

_PACKAGE_PATH = Path("baselines/gfnoma_baselines/experiments/benchmark")
_INTRODUCTION = (
    f"# Leaderboard\n\nThe built-in algorithms under protocol {protocol.VERSION} of the "
    "[benchmark](benchmark.md), with their default settings except as listed under "
    f"[Settings](#settings). {report.METHOD} *CPU s* is one run's training time on one core.\n\n"
    "`gfnoma benchmark --publish .` [generates this page](benchmark.md#updating-the-leaderboard) "
    "in a clone."
)


def validate_request(clone: Path, algorithms: Sequence[str], scenarios: Sequence[str]) -> None:
    """Raise `InputError` unless `clone` is a clone whose leaderboard has the requested rows."""
    if not (clone / _PACKAGE_PATH).is_dir():
        raise InputError(f"{clone} is not a clone of gfnoma-env: it has no {_PACKAGE_PATH}.")
    _read_stored_results(clone)
    for scenario in scenarios or PROTOCOL:
        labels = PROTOCOL[validation.Choice(PROTOCOL)("scenario", scenario)].algorithms
        if unlisted := [name for name in algorithms if name not in labels]:
            raise InputError(
                f"The leaderboard has no row {unlisted[0]} on {scenario}, only "
                f"{', '.join(labels)}. Select others, or add the row to protocol.toml."
            )


def publish_leaderboard(clone: Path, results: Sequence[Result]) -> list[str]:
    """Replace the stored rows that `results` has, and regenerate the leaderboard in `clone`.

    Args:
        clone: The repository's root directory.
        results: Rows of standard scenarios, and references of their held-out variants.

    Returns:
        A sentence for each row that is missing, stale, or removed since the protocol lacks it.
    """
    with lock_directory(clone / "docs/leaderboard"):
        rows = {
            (result.scenario, result.label): dataclasses.replace(
                result, config=None, source_digest=""
            )
            for result in (*_read_stored_results(clone), *results)
        }
        keys = [(name, label) for name, task in PROTOCOL.items() for label in task.algorithms]
        missing = [f"{label} on {name}" for name, label in keys if (name, label) not in rows]
        listed = [rows.pop(key) for key in keys if key in rows]
        packaged = listed + [result for result in rows.values() if result.scenario not in PROTOCOL]
        leaderboards = [
            scoring.rank_results(task, scenario_rows, packaged)
            for name, task in PROTOCOL.items()
            if (scenario_rows := [result for result in listed if result.scenario == name])
        ]
        differences = list(filter(None, map(_describe_differences, listed)))
        data = report.render_data(leaderboards, with_exports=False)
        blocks = _render_settings(differences)
        page = report.render_page(
            _INTRODUCTION, leaderboards, list(data), "leaderboard/", missing, blocks
        )
        for name, content in data.items():
            files.write_bytes(clone / "docs/leaderboard" / name, content)
        files.write_bytes(clone / "docs/leaderboard.md", page)
        files.write_bytes(clone / _PACKAGE_PATH / REFERENCE_PATH.name, encode_results(packaged))
    return [
        *(f"Missing: {row}." for row in missing),
        *(
            f"Stale budget, so not ranked: {entry.result.label} on {board.name} has "
            f"{entry.result.total_slots:,} slots, expected {board.task.total_slots:,}."
            for board in leaderboards
            for entry in board.entries
            if entry.has_stale_budget
        ),
        *(f"Earlier defaults: {line}." for line in differences),
        *(
            f"Removed, since protocol.toml does not list it: {label} on {name}."
            for name, label in rows
            if name in PROTOCOL
        ),
    ]


def _read_stored_results(clone: Path) -> list[Result]:
    path = clone / _PACKAGE_PATH / REFERENCE_PATH.name
    stored = read_results(path) if path.exists() else []
    return [result for result in stored if result.protocol == protocol.VERSION]


def _describe_differences(result: Result) -> str:
    """Name the hyperparameters of `result` that a rerun of its row would not have."""
    if result.algorithm == OPTIMUM:
        return ""
    task, learner = PROTOCOL[result.scenario], get_learner_class(result.algorithm)
    stored = dataclasses.asdict(restore_settings(learner, task.config, "tuned", result.settings))
    current = make_spec(result.label, task).settings
    names = [name for name in current if name != "total_slots" and stored[name] != current[name]]
    values = _format_values({name: stored[name] for name in names})
    return f"{result.label} on {result.scenario} has {values}" if names else ""


def _format_values(values: dict[str, object]) -> str:
    return ", ".join(f"{name}={json.dumps(value)}" for name, value in values.items())


def _render_settings(differences: Sequence[str]) -> list[str]:
    """Return the page's blocks on the variants, and on the rows with earlier defaults."""
    variants = (
        f"- `{label}` is `{algorithm}` with `{_format_values(hyperparameters)}`."
        for label, (algorithm, hyperparameters) in ALGORITHM_VARIANTS.items()
    )
    blocks = ["## Settings", "\n".join(variants)]
    if differences:
        lines = (f"- {tables.escape_markdown(line)}." for line in differences)
        blocks += ["These rows were trained with other values than the defaults:", "\n".join(lines)]
    return blocks
