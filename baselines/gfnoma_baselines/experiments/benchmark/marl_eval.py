"""Export to the JSON format of marl-eval (Gorsane et al., 2022)."""

from collections.abc import Sequence

import numpy as np

from gfnoma_baselines.experiments.benchmark.results import RunMetrics
from gfnoma_baselines.experiments.benchmark.scoring import (
    Leaderboard,
    LeaderboardEntry,
    interpolate_curve,
)

ENVIRONMENT = "gfnoma"
_STEP_FRACTIONS = np.linspace(0, 1, 11)


def build_document(leaderboards: Sequence[Leaderboard]) -> dict[str, object] | None:
    """Return environment → task → algorithm → run → step → metric, or None if it is empty.

    marl-eval requires equal algorithms, run counts and step counts in all tasks. The document
    therefore has the algorithms that are ranked in every scenario with a scale, and the first runs
    of each. If a learner reported no curve, all algorithms have only their final step.
    """
    boards = [board for board in leaderboards if not board.normalization.raw_because]
    by_label = [{entry.label: entry for entry in board.ranked_entries} for board in boards]
    common = {
        label: [entries[label] for entries in by_label]
        for label in (by_label[0] if boards else ())
        if all(label in entries for entries in by_label)
    }
    counts = {label: min(len(e.result.runs) for e in common[label]) for label in common}
    run_count = min((counts[x] for x in common if not common[x][0].is_reference), default=0)
    if not run_count:
        return None
    common = {label: common[label] for label in common if counts[label] >= run_count}
    learners = [e.result for entries in common.values() for e in entries if e.result.total_slots]
    has_curves = all(run.curve for result in learners for run in result.runs)
    fractions = _STEP_FRACTIONS if has_curves else _STEP_FRACTIONS[-1:]
    tasks = {
        board.name: {
            label.replace(",", ";"): {
                f"run_{number}": _build_run(board, entries[index], run, fractions)
                for number, run in enumerate(entries[index].result.runs[:run_count], start=1)
            }
            for label, entries in common.items()
        }
        for index, board in enumerate(boards)
    }
    return {ENVIRONMENT: tasks}


def _build_run(
    board: Leaderboard, entry: LeaderboardEntry, run: RunMetrics, fractions: np.ndarray
) -> dict[str, object]:
    slots = [round(x * (entry.result.total_slots or board.task.total_slots)) for x in fractions]
    values = interpolate_curve(run, slots)
    scores = board.normalization.curve_scale.normalize_values(values)
    document: dict[str, object] = {
        f"step_{number}": {"step_count": x, **_build_metrics(score, value)}
        for number, (x, score, value) in enumerate(zip(slots, scores, values, strict=True), start=1)
    }
    (score,) = board.normalization.scale.normalize_values([run.value])
    return document | {"absolute_metrics": _build_metrics(score, run.value)}


def _build_metrics(score: float, value: float) -> dict[str, list[float]]:
    return {"score": [float(f"{score:.6g}")], "value": [float(f"{value:.6g}")]}
