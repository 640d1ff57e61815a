"""The ranking over all scenarios, and pairwise comparisons."""

import collections
import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gfnoma_baselines.experiments.benchmark import statistics
from gfnoma_baselines.experiments.benchmark.scoring import Leaderboard, LeaderboardEntry
from gfnoma_env import Estimate

ALL_SCENARIOS = "all"
"""The scenario name of results that are aggregated over scenarios."""

Comparisons = dict[str, dict[tuple[str, str], Estimate]]
"""By scenario and pair of algorithms, the probability of improvement of the first."""


class AggregateEntry(NamedTuple):
    """One algorithm's entries by scenario, and the weighted mean of their IQMs."""

    label: str
    entries: dict[str, LeaderboardEntry]
    score: Estimate

    @property
    def privileges(self) -> tuple[str, ...]:
        """The privileges that it uses in any scenario."""
        return tuple(dict.fromkeys(p for e in self.entries.values() for p in e.result.privileges))

    @property
    def worst_scenario(self) -> str:
        """The scenario with the lowest IQM."""
        return min(self.entries, key=lambda name: self.entries[name].iqm.mean)


def compute_weights(leaderboards: Sequence[Leaderboard]) -> dict[str, float]:
    """Return the weight of each scenario that has a scale. Those of one cell sum to 1."""
    keys = {b.name: b.task.cell_key for b in leaderboards if not b.normalization.raw_because}
    counts = collections.Counter(keys.values())
    return {name: 1 / counts[key] for name, key in keys.items()}


def aggregate_scenarios(leaderboards: Sequence[Leaderboard]) -> list[AggregateEntry]:
    """Rank the algorithms that are ranked in every scenario with a scale, if there are several."""
    weights = compute_weights(leaderboards)
    by_label: dict[str, dict[str, LeaderboardEntry]] = {}
    for board in leaderboards:
        for entry in board.ranked_entries if board.name in weights else ():
            by_label.setdefault(entry.label, {})[board.name] = entry
    aggregates = [
        AggregateEntry(
            label,
            entries,
            statistics.estimate_iqm([e.scores for e in entries.values()], list(weights.values())),
        )
        for label, entries in by_label.items()
        if len(entries) == len(weights) > 1
    ]
    return sorted(aggregates, key=lambda entry: (-entry.score.mean, entry.label))


def compare_pairs(leaderboards: Sequence[Leaderboard]) -> Comparisons:
    """Return the ranked entries' probabilities of improvement, by scenario and overall."""
    comparisons = {
        board.name: _compare_group(
            {entry.label: [board.sign * entry.scores] for entry in board.ranked_entries},
            tolerance=0 if board.normalization.raw_because else statistics.TIE_TOLERANCE,
        )
        for board in leaderboards
    }
    comparisons[ALL_SCENARIOS] = _compare_group(
        {
            a.label: [e.scores for e in a.entries.values()]
            for a in aggregate_scenarios(leaderboards)
        },
        list(compute_weights(leaderboards).values()),
    )
    return {scenario: pairs for scenario, pairs in comparisons.items() if pairs}


def _compare_group(
    scores: dict[str, list[np.ndarray]],
    weights: Sequence[float] | None = None,
    tolerance: float = statistics.TIE_TOLERANCE,
) -> dict[tuple[str, str], Estimate]:
    pairs: dict[tuple[str, str], Estimate] = {}
    for first, second in itertools.permutations(scores, 2):
        if reverse := pairs.get((second, first)):
            pairs[first, second] = Estimate(1 - reverse.mean, 1 - reverse.high, 1 - reverse.low)
        else:
            pairs[first, second] = statistics.estimate_improvement(
                scores[first], scores[second], weights, tolerance
            )
    return pairs
