"""Scores against fixed references, and the ranking of one scenario."""

import functools
import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from gfnoma_baselines.experiments.benchmark import protocol, statistics
from gfnoma_baselines.experiments.benchmark.protocol import ALOHA, OPTIMUM, SCHEDULER, Task
from gfnoma_baselines.experiments.benchmark.results import Result, RunMetrics
from gfnoma_env import Estimate

_POLICY_NAMES = {OPTIMUM: "the optimum", SCHEDULER: "the central scheduler"}


class Scale(NamedTuple):
    """The objective values that score 0 and 1."""

    zero: float
    one: float

    def normalize_values(self, values: Sequence[float] | np.ndarray) -> np.ndarray:
        """Return the scores of objective values."""
        return (np.asarray(values) - self.zero) / (self.one - self.zero)


class Normalization(NamedTuple):
    """A task's scales on the scoring and the curve episodes.

    Attributes:
        best_policy: The policy that scores 1.
        raw_because: Why there is no scale, in which case scores are raw objective values.
    """

    scale: Scale = Scale(0, 1)
    curve_scale: Scale = Scale(0, 1)
    best_policy: str = ""
    raw_because: str = ""


def compute_normalization(task: Task, reference: Sequence[Result]) -> Normalization:
    """Map tuned ALOHA to 0, and the optimum or else the central scheduler to 1."""
    runs = {
        result.label: run
        for result in reference
        for run in result.runs
        if result.scenario == task.scenario and run.seed == protocol.REFERENCE_SEED
    }
    best = OPTIMUM if OPTIMUM in runs and task.has_optimum else SCHEDULER
    if absent := [name for name in (ALOHA, best) if name not in runs]:
        return Normalization(raw_because=f"{absent[0]} has no result here")
    zero, one, sign = runs[ALOHA], runs[best], task.objective.sign
    scales = Scale(zero.value, one.value), Scale(zero.curve_value, one.curve_value)
    min_gap = protocol.MIN_REFERENCE_GAP * max(map(abs, scales[0]))
    gap, curve_gap = (sign * (scale.one - scale.zero) for scale in scales)
    if gap <= min_gap or curve_gap <= 0:
        return Normalization(
            raw_because=f"{_POLICY_NAMES[best]} ({one.value:.4g}) is not clearly better than "
            f"tuned ALOHA ({zero.value:.4g})"
        )
    return Normalization(*scales, _POLICY_NAMES[best])


@dataclass(frozen=True)
class LeaderboardEntry:
    """One algorithm's scores on one scenario.

    Attributes:
        result: The runs; for a grid, those of the selected point.
        label: The name in tables and figures.
        normalization: The scenario's scales.
        is_reference: Whether the result is packaged, or was computed to define the scale.
        candidates: All points of the grid, in order of selection.
        is_outdated: Whether the code has changed since the runs.
        has_stale_budget: Whether the protocol's slots have changed since the runs.
    """

    result: Result
    label: str
    normalization: Normalization
    is_reference: bool = False
    candidates: Sequence[Result] = field(default=(), repr=False)
    is_outdated: bool = False
    has_stale_budget: bool = False

    @property
    def unranked_because(self) -> str:
        """Why the entry is listed apart from the ranking, or an empty string."""
        if any(run.is_centralized for run in self.result.runs):
            return "centralised"
        if self.result.is_over_budget:
            return "over budget"
        if self.has_stale_budget:
            return "stale budget"
        return "older code" if self.is_outdated else ""

    @functools.cached_property
    def scores(self) -> np.ndarray:
        """The score of each seed."""
        return self.normalization.scale.normalize_values([run.value for run in self.result.runs])

    @functools.cached_property
    def iqm(self) -> Estimate:
        """The interquartile mean of the scores."""
        return statistics.estimate_iqm([self.scores])

    @functools.cached_property
    def curve(self) -> list[tuple[int, Estimate]]:
        """Pairs of slots and the score's IQM, interpolated to the longest curve's slots."""
        runs = [run for run in self.result.runs if run.curve]
        if not runs:
            return []
        slots = [x for x, _ in max((run.curve for run in runs), key=len)]
        values = np.array([interpolate_curve(run, slots) for run in runs])
        points = zip(slots, self.normalization.curve_scale.normalize_values(values).T, strict=True)
        return [(x, statistics.estimate_iqm([scores])) for x, scores in points]


def interpolate_curve(run: RunMetrics, slots: Sequence[float]) -> np.ndarray:
    """Return the objective on the curve episodes at `slots`; constant without a curve."""
    return np.interp(slots, *np.array(run.curve or [(0, run.curve_value)]).T)


def aggregate_metric(result: Result, name: str) -> float:
    """Return the interquartile mean of a field of `RunMetrics`, or NaN if a run lacks it."""
    values = np.array([getattr(run, name) for run in result.runs], float)
    return float(statistics.compute_iqm(values)) if np.isfinite(values).all() else math.nan


class Leaderboard(NamedTuple):
    """One scenario's entries: the ranked ones from best to worst, then those listed apart."""

    name: str
    task: Task
    normalization: Normalization
    entries: list[LeaderboardEntry]
    variant_normalizations: dict[str, Normalization]

    @property
    def sign(self) -> int:
        """1 if a higher score is better, and −1 for a raw measure where lower is better."""
        return self.task.objective.sign if self.normalization.raw_because else 1

    @property
    def ranked_entries(self) -> list[LeaderboardEntry]:
        """The entries that have a rank."""
        return [entry for entry in self.entries if not entry.unranked_because]

    def compute_held_out_scores(self, entry: LeaderboardEntry) -> dict[str, np.ndarray]:
        """Return each seed's score by variant. A variant without a scale has raw values."""
        runs = entry.result.runs
        return {
            name: normalization.scale.normalize_values([run.held_out[name] for run in runs])
            for name, normalization in self.variant_normalizations.items()
            if all(name in run.held_out for run in runs)
        }


def rank_results(
    task: Task,
    results: Sequence[Result],
    reference: Sequence[Result],
    name: str | None = None,
    labelled_budgets: Collection[float] = (),
    is_outdated: Callable[[Result], bool] = lambda result: False,
) -> Leaderboard:
    """Score and rank one scenario's results.

    Args:
        task: The scenario's task.
        results: The user's results. They never affect the scale.
        reference: The results that define the scales of the task and its variants, and any others
            to show. One is omitted if `results` has a current entry of the same label and budget.
        name: The name in the report; by default the task's.
        labelled_budgets: The budget factors to append to labels.
        is_outdated: Returns whether the code has changed since one of `results` was computed.
    """
    normalization = compute_normalization(task, reference)

    def has_stale_budget(result: Result) -> bool:
        return result.total_slots not in (0, task.scale_slots(result.budget))

    groups: dict[str, list[Result]] = {}
    for result in results:
        suffix = f" [budget {result.budget:g}]" if result.budget in labelled_budgets else ""
        suffix = f" [{result.total_slots:,} slots]" if has_stale_budget(result) else suffix
        groups.setdefault(result.label + suffix, []).append(result)
    entries = []
    for label, candidates in groups.items():
        candidates.sort(key=functools.partial(_get_selection_key, task))
        best = candidates[0]
        flags = is_outdated(best), has_stale_budget(best)
        entries.append(LeaderboardEntry(best, label, normalization, False, candidates, *flags))
    repeated = {
        (entry.result.label, entry.result.total_slots) for entry in entries if not entry.is_outdated
    }
    entries += [
        LeaderboardEntry(
            result,
            f"{result.label} (reference)",
            normalization,
            is_reference=True,
            has_stale_budget=has_stale_budget(result),
        )
        for result in reference
        if result.scenario == task.scenario and (result.label, result.total_slots) not in repeated
    ]
    variants = {key: compute_normalization(t, reference) for key, t in task.variants.items()}
    board = Leaderboard(name or task.scenario, task, normalization, entries, variants)
    digits = 12 if normalization.raw_because else 3
    entries.sort(
        key=lambda e: (bool(e.unranked_because), -round(board.sign * e.iqm.mean, digits), e.label)
    )
    return board


def _get_selection_key(task: Task, result: Result) -> tuple[bool, int, float, str]:
    """Prefer a grid point within budget, then with more seeds, then by its validation value."""
    value = task.objective.sign * aggregate_metric(result, "validation_value")
    return result.is_over_budget, -len(result.runs), -value, repr(result.hyperparameters)
