"""The report's tables, formatted as plain text, Markdown or LaTeX."""

import math
import operator
import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

from gfnoma_baselines.experiments.benchmark import aggregation, statistics
from gfnoma_baselines.experiments.benchmark.scoring import Leaderboard, aggregate_metric
from gfnoma_env import Estimate

_LATEX_ESCAPES = {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",
    "]": "{]}",
    "*": "{*}",
} | {character: f"\\{character}" for character in "&%$#_{}"}
_MARKDOWN_SYNTAX = re.compile(r"[\\`*|<>&$~{}]|(?<![^\W_])_|_(?![^\W_])|\](?=[(\[:])")


class Table(NamedTuple):
    """A table of unescaped strings. The first column is text, as is the last if `has_notes`."""

    title: str
    caption: str
    header: Sequence[str]
    rows: list[Sequence[str]]
    has_notes: bool = True


def make_tables(leaderboards: Sequence[Leaderboard]) -> list[Table]:
    """Return the non-empty tables: the overall ranking, then those of each scenario."""
    tables = [_make_aggregate_table(leaderboards)]
    for board in leaderboards:
        tables += [make_scenario_table(board), _make_held_out_table(board), _make_grid_table(board)]
    return [table for table in tables if table.rows]


def make_scenario_table(leaderboard: Leaderboard) -> Table:
    """Return one scenario's ranking, followed by the entries that are listed apart."""
    task, (scale, _, best_policy, raw_because) = leaderboard.task, leaderboard.normalization
    values = [aggregate_metric(entry.result, "value") for entry in leaderboard.entries]
    magnitude, unit = max(map(abs, values if raw_because else scale)), task.objective.unit
    spec = ".1f" if magnitude >= 100 else ".2f" if magnitude >= 10 else ".3f"
    spec = spec if magnitude >= 0.1 else ".3g"
    rows: list[Sequence[str]] = [
        (
            entry.label,
            entry.unranked_because or str(rank),
            format_estimate(entry.iqm, spec if raw_because else ".3f"),
            *([] if raw_because else [_format_number(value, spec)]),
            _format_number(aggregate_metric(entry.result, "delivery"), ".0%"),
            _format_number(aggregate_metric(entry.result, "jain_index"), ".2f"),
            f"{max(run.used_slots for run in entry.result.runs):,}",
            f"{entry.result.total_slots:,}" if entry.result.total_slots else "none",
            format_seeds([run.seed for run in entry.result.runs]),
            _format_number(aggregate_metric(entry.result, "cpu_s"), ".0f"),
            ", ".join(entry.result.privileges),
        )
        for rank, (entry, value) in enumerate(zip(leaderboard.entries, values, strict=True), 1)
    ]
    changes = ", ".join(f"{name}={value}" for name, value in task.changes.items())
    title = f"{leaderboard.name} with {changes}" if changes else leaderboard.name
    caption = (
        f"The raw measure, because {raw_because}."
        if raw_because
        else f"0 is tuned ALOHA, {scale.zero:{spec}}; 1 is {best_policy}, {scale.one:{spec}} "
        f"({unit})."
    )
    measures = [unit] if raw_because else ["score", unit]
    metrics = "delivered", "Jain", "slots used", "budget", "seeds", "CPU s"
    return Table(title, caption, ("algorithm", "rank", *measures, *metrics, "privileges"), rows)


def _make_aggregate_table(leaderboards: Sequence[Leaderboard]) -> Table:
    weights = aggregation.compute_weights(leaderboards)
    rows: list[Sequence[str]] = [
        (
            row.label,
            format_estimate(row.score),
            f"{row.entries[row.worst_scenario].iqm.mean:z.3f} ({row.worst_scenario})",
            *(f"{entry.iqm.mean:z.3f}" for entry in row.entries.values()),
            ", ".join(row.privileges),
        )
        for row in aggregation.aggregate_scenarios(leaderboards)
    ]
    caption = "The algorithms that are ranked in every scenario, by the mean of their IQMs."
    if shared := [name for name, weight in weights.items() if weight < 1]:
        caption += f" Scenarios of the same cell count once together: {', '.join(shared)}."
    if raw := [board.name for board in leaderboards if board.name not in weights]:
        caption += f" Not included, because they have no scale: {', '.join(raw)}."
    header = "algorithm", "score", "worst", *weights, "privileges"
    return Table("All scenarios", caption, header, rows)


def _make_held_out_table(leaderboard: Leaderboard) -> Table:
    rows: list[Sequence[str]] = [
        (
            entry.label + f" [{entry.unranked_because}]" * bool(entry.unranked_because),
            f"{entry.iqm.mean:z.3f}",
            *(f"{statistics.compute_iqm(sample):z.3f}" for sample in scores.values()),
        )
        for entry in leaderboard.entries
        if (scores := leaderboard.compute_held_out_scores(entry))
    ]
    variants = [
        f"{name} ({leaderboard.task.objective.unit})" if normalization.raw_because else name
        for name, normalization in leaderboard.variant_normalizations.items()
    ]
    caption = "The same policies without retraining, against each variant's references."
    header = "algorithm", "as trained", *variants
    return Table(f"{leaderboard.name}, held-out variants", caption, header, rows, has_notes=False)


def _make_grid_table(leaderboard: Leaderboard) -> Table:
    rows: list[Sequence[str]] = [
        (
            f"{entry.label}: {', '.join(f'{k}={point.hyperparameters[k]}' for k in point.tuned)}",
            _format_number(aggregate_metric(point, "validation_value"), ".5g"),
            format_seeds([run.seed for run in point.runs]),
            "over budget" if point.is_over_budget else "selected" * (point is entry.result),
        )
        for entry in leaderboard.entries
        for point in entry.candidates
        if point.tuned
    ]
    header = "grid point", leaderboard.task.objective.unit, "seeds", ""
    return Table(f"{leaderboard.name}, grid", "The IQM on the validation split.", header, rows)


def format_seeds(seeds: Sequence[int]) -> str:
    """Format sorted seeds as ranges, such as `100-102, 104`."""
    firsts = [seed for seed in seeds if seed - 1 not in seeds]
    lasts = [seed for seed in seeds if seed + 1 not in seeds]
    return ", ".join(str(a) if a == b else f"{a}-{b}" for a, b in zip(firsts, lasts, strict=True))


def format_estimate(estimate: Estimate, spec: str = ".3f") -> str:
    """Format as `0.953 [0.948, 0.961]`, or without the brackets if there is no interval."""
    if math.isnan(estimate.low):
        return f"{estimate.mean:z{spec}}"
    return f"{estimate.mean:z{spec}} [{estimate.low:z{spec}}, {estimate.high:z{spec}}]"


def _format_number(value: float, spec: str) -> str:
    return "n/a" if math.isnan(value) else format(value, spec)


def _escape_cells(table: Table, escape: Callable[[str], str]) -> list[list[str]]:
    return [[escape(" ".join(cell.split())) for cell in row] for row in [table.header, *table.rows]]


def _mark_numeric(table: Table) -> list[bool]:
    return [False, *[True] * (len(table.header) - 2), not table.has_notes]


def format_text(table: Table) -> str:
    """Format `table` as aligned columns."""
    rows = _escape_cells(table, str)
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    aligners = [str.rjust if is_numeric else str.ljust for is_numeric in _mark_numeric(table)]
    lines = ["  ".join(map(operator.call, aligners, row, widths)).rstrip() for row in rows]
    return "\n".join([f"{table.title}: {table.caption}", *lines])


def escape_markdown(text: str) -> str:
    """Escape Markdown syntax in `text`. Brackets and underscores that are not syntax remain."""
    return _MARKDOWN_SYNTAX.sub(lambda match: f"&#{ord(match[0])};", " ".join(text.split()))


def format_markdown(table: Table) -> str:
    """Format `table` as a heading, a caption and a pipe table."""
    header, *rows = _escape_cells(table, escape_markdown)
    alignments = ["--:" if is_numeric else "---" for is_numeric in _mark_numeric(table)]
    body = "\n".join(f"| {' | '.join(row)} |" for row in [header, alignments, *rows])
    return f"## {escape_markdown(table.title)}\n\n{escape_markdown(table.caption)}\n\n{body}"


def escape_latex(text: str) -> str:
    """Escape LaTeX's special characters in `text`."""
    return "".join(_LATEX_ESCAPES.get(character, character) for character in text)


def format_latex(table: Table) -> str:
    """Format `table` as a `table*` environment that requires the package booktabs."""
    header, *rows = (" & ".join(row) + r" \\" for row in _escape_cells(table, escape_latex))
    last_column = "p{2.5cm}" if table.has_notes else "r"
    return "\n".join(
        [
            r"\begin{table*}",
            r"\centering\scriptsize\setlength{\tabcolsep}{3pt}",
            rf"\caption{{{escape_latex(f'{table.title}: {table.caption}')}}}",
            rf"\begin{{tabular}}{{l{'r' * (len(table.header) - 2)}{last_column}}}",
            r"\toprule",
            header,
            r"\midrule",
            *rows,
            r"\bottomrule",
            r"\end{tabular}",
            r"\end{table*}",
        ]
    )
