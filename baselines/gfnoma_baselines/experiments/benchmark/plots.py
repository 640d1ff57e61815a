"""The report's figures, each with one subplot per scenario."""

import math
from collections.abc import Iterable, Sequence

import numpy as np
from matplotlib import colormaps, ticker
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from gfnoma_baselines.experiments.benchmark.aggregation import Comparisons
from gfnoma_baselines.experiments.benchmark.scoring import Leaderboard, LeaderboardEntry
from gfnoma_baselines.experiments.plotting import escape_label

_MIN_SCORE = -1.0  # Lower scores are cut off, so that the range from 0 to 1 stays legible.
_HUES = (0, 2, 4, 6, 8, 10, 12, 16, 18)  # Index 14 is grey, the color of comparators.
_PALETTE = [colormaps["tab20"](hue + lighter) for lighter in (0, 1) for hue in _HUES]
_COMPARATOR_COLOR = "0.75"


def _make_subplots(titles: Sequence[str], size: tuple[float, float]) -> tuple[Figure, list[Axes]]:
    columns = min(len(titles), 2 if len(titles) == 4 else 3)
    rows = math.ceil(len(titles) / columns)
    figure = Figure((size[0] * columns, size[1] * rows), layout="constrained")
    subplots = [figure.add_subplot(rows, columns, index + 1) for index in range(len(titles))]
    for axes, title in zip(subplots, titles, strict=True):
        axes.set_title(title, weight="bold")
        axes.spines[["top", "right"]].set_visible(False)
    return figure, subplots


def _assign_colors(leaderboards: Sequence[Leaderboard]) -> dict[str, tuple[float, ...]]:
    """Give each learner the same color in every subplot."""
    learners = {
        entry.label for board in leaderboards for entry in board.entries if entry.result.total_slots
    }
    return {label: _PALETTE[index % len(_PALETTE)] for index, label in enumerate(sorted(learners))}


def _format_label(entry: LeaderboardEntry) -> str:
    reason = f" [{entry.unranked_because}]" if entry.unranked_because else ""
    return escape_label(entry.label) + " †" * bool(entry.result.privileges) + reason


def _get_axis_label(board: Leaderboard) -> str:
    return board.task.objective.unit if board.normalization.raw_because else "score"


def _add_privilege_note(figure: Figure, entries: Iterable[LeaderboardEntry]) -> None:
    if any(entry.result.privileges for entry in entries):
        figure.supxlabel("† uses a privilege", size=9, x=0.99, ha="right")


def draw_scores(leaderboards: Sequence[Leaderboard]) -> Figure:
    """Draw each algorithm's IQM as a bar, with its interval and its individual runs."""
    max_entry_count = max(len(board.entries) for board in leaderboards)
    figure, subplots = _make_subplots(
        [board.name for board in leaderboards], (5.2, 1.2 + 0.24 * max_entry_count)
    )
    colors = _assign_colors(leaderboards)
    for axes, board in zip(subplots, leaderboards, strict=True):
        for row, entry in enumerate(board.entries):
            color = colors.get(entry.label, _COMPARATOR_COLOR)
            hatch = "///" if entry.unranked_because else None
            axes.barh(row, entry.iqm.mean, 0.75, color=color, hatch=hatch, edgecolor="white", lw=0)
            axes.plot((entry.iqm.low, entry.iqm.high), (row, row), "k-", lw=1.5)
            axes.plot(entry.scores, np.full(len(entry.scores), row), "k.", ms=3)
            if entry.iqm.mean < _MIN_SCORE and not board.normalization.raw_because:
                axes.text(_MIN_SCORE, row, f" {entry.iqm.mean:.2f}", size=8, va="center")
        if not board.normalization.raw_because:
            axes.axvline(1, color="0.3", ls=":", lw=1)
            axes.set_xlim(left=max(axes.get_xlim()[0], _MIN_SCORE))
            axes.set_xlim(right=1.05 * max(1, *(entry.scores.max() for entry in board.entries)))
        axes.set_yticks(range(len(board.entries)), map(_format_label, board.entries), size=9)
        axes.set(ylim=(len(board.entries) - 0.4, -0.6), xlabel=_get_axis_label(board))
    _add_privilege_note(figure, (entry for board in leaderboards for entry in board.entries))
    return figure


def draw_curves(leaderboards: Sequence[Leaderboard]) -> Figure:
    """Draw the IQM of the score during training, with its interval."""
    figure, subplots = _make_subplots([board.name for board in leaderboards], (4.8, 3.6))
    colors = _assign_colors(leaderboards)
    with_reference = any(entry.is_reference for board in leaderboards for entry in board.entries)
    for axes, board in zip(subplots, leaderboards, strict=True):
        for entry in (entry for entry in board.entries if entry.curve):
            slots, estimates = zip(*entry.curve, strict=True)
            mean, low, high = np.array(estimates).T
            width = 2.6 if with_reference and not entry.is_reference else 1.3
            axes.plot(slots, mean, color=colors[entry.label], lw=width, label=_format_label(entry))
            axes.fill_between(slots, low, high, color=colors[entry.label], alpha=0.2, lw=0)
        if not board.normalization.raw_because:
            for score in (0, 1):
                axes.axhline(score, color="0.3", ls=":", lw=1)
            points = [score.mean for entry in board.entries for _, score in entry.curve]
            is_visible = all(e.curve[-1][1].mean > _MIN_SCORE for e in board.entries if e.curve)
            if is_visible and min(points, default=0) < _MIN_SCORE:
                axes.set_ylim(_MIN_SCORE, 1.05 * max(1, *points))
        axes.xaxis.set_major_formatter(ticker.EngFormatter(sep=""))
        axes.xaxis.set_major_locator(ticker.MaxNLocator(5, steps=(1, 2, 5, 10)))
        axes.set(xlabel="environment slots", ylabel=_get_axis_label(board), xlim=(0, None))
        if any(entry.curve for entry in board.entries):
            axes.legend(fontsize=8, loc="best")
    _add_privilege_note(
        figure, (entry for board in leaderboards for entry in board.entries if entry.curve)
    )
    return figure


def draw_improvement(comparisons: Comparisons) -> Figure:
    """Draw the probability of improvement of each row's algorithm over each column's."""
    labels = {
        name: list(dict.fromkeys(first for first, _ in pairs))
        for name, pairs in comparisons.items()
    }
    size_inches = 2.0 + 0.24 * max(map(len, labels.values()))
    figure, subplots = _make_subplots(list(comparisons), (size_inches, size_inches))
    for axes, (name, pairs) in zip(subplots, comparisons.items(), strict=True):
        names, size = labels[name], len(labels[name])
        grid = np.full((size, size), np.nan)
        for (first, second), probability in pairs.items():
            row, column = names.index(first), names.index(second)
            grid[row, column] = probability.mean
            axes.text(
                column, row, f"{100 * probability.mean:.0f}", size=7, ha="center", va="center"
            )
        axes.imshow(grid, "RdBu", vmin=-0.5, vmax=1.5)
        axes.set_xticks(range(size), map(escape_label, names), size=8, rotation=90)
        axes.set_yticks(range(size), map(escape_label, names), size=8)
    figure.suptitle("Probability of improvement (%) of the row over the column", size=10)
    return figure
