"""A benchmark's report as CSV, JSON, figures, Markdown and LaTeX."""

import json
import math
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from gfnoma_baselines.experiments.benchmark import (
    aggregation,
    marl_eval,
    plots,
    protocol,
    tables,
)
from gfnoma_baselines.experiments.benchmark.results import Result
from gfnoma_baselines.experiments.benchmark.scoring import Leaderboard
from gfnoma_baselines.experiments.plotting import encode_pdf, encode_png, is_palette_png
from gfnoma_baselines.storage import files
from gfnoma_env import Estimate

PAGE_FILE, FAILURES_FILE = "report.md", "failures.txt"
_FIGURE_TITLES = {
    "scores.png": "Scores",
    "curves.png": "Learning curves",
    "improvement.png": "Probability of improvement",
}
_CSV_FILES = ("summary.csv", "runs.csv", "curves.csv", "improvement.csv")
_PDF_FILES = tuple(name.replace(".png", ".pdf") for name in _FIGURE_TITLES)
_MARL_EVAL_FILE = "marl_eval.json"
REPORT_FILES = (PAGE_FILE, "tables.tex", *_CSV_FILES, _MARL_EVAL_FILE, *_FIGURE_TITLES, *_PDF_FILES)

METHOD = (
    "Each value is the interquartile mean (IQM) over training seeds, with a 95% bootstrap interval "
    "in brackets. *Slots used* is the highest metered count of a run. "
    "A privilege is information used in training that is unavailable to a device."
)
_LEGACY_PREFIXES = {
    ".md": rb"# Benchmark\n\ngfnoma-env protocol 1\.",
    ".tex": rb"% Needs \\usepackage\{booktabs\}\.\n",
    ".csv": rb"scenario,algorithm,(score,low|seed,slots|slots,score|other,probability),|\Z",
    ".txt": rb".+ on \w+, seed \d+\n",
}

Row = dict[str, object]


def render_report(leaderboards: Sequence[Leaderboard], missing: Sequence[str]) -> dict[str, bytes]:
    """Return the report's files by name. `missing` has a line for each absent result."""
    if not leaderboards:
        return {}
    data = render_data(leaderboards, with_exports=True)
    introduction = f"# Benchmark\n\ngfnoma-env protocol {protocol.VERSION}. {METHOD}"
    return data | {PAGE_FILE: render_page(introduction, leaderboards, list(data), "", missing)}


def is_legacy_report_file(path: Path) -> bool:
    """Return True for a report file from a release that wrote no manifest."""
    if not any(path.parent.glob(f"jobs/*/*-{'[0-9a-f]' * 12}.json")):
        return False
    if path.suffix == ".png":
        return is_palette_png(path)
    prefix = _LEGACY_PREFIXES.get(path.suffix)
    return bool(prefix and re.match(prefix, path.read_bytes()))


def render_page(
    introduction: str,
    leaderboards: Sequence[Leaderboard],
    file_names: Sequence[str],
    link_prefix: str,
    missing: Sequence[str],
    extra_blocks: Sequence[str] = (),
) -> bytes:
    """Return the Markdown page. `extra_blocks` follow the tables."""
    blocks = [introduction, *map(tables.format_markdown, tables.make_tables(leaderboards))]
    blocks += extra_blocks
    if missing:
        lines = (f"- {tables.escape_markdown(line)}" for line in missing)
        blocks += ["## Missing results", "\n".join(lines)]
    blocks += ["## Versions", "\n".join(_list_versions(leaderboards))]
    links = []
    for name in file_names:
        if title := _FIGURE_TITLES.get(name):
            blocks += [f"## {title}", f"![{title}]({link_prefix}{name})"]
        else:
            links.append(f"[{name}]({link_prefix}{name})")
    return "\n\n".join([*blocks, "## Data", ", ".join(links) + "\n"]).encode(errors="replace")


def _format_versions(result: Result) -> str:
    return ", ".join(f"{name} {version}" for name, version in result.versions.items())


def _list_versions(leaderboards: Sequence[Leaderboard]) -> Iterator[str]:
    """Yield a Markdown list item for each set of versions, with its algorithms."""
    labels: dict[str, set[str]] = {}
    for entry in (entry for board in leaderboards for entry in board.entries):
        labels.setdefault(_format_versions(entry.result), set()).add(entry.label)
    for versions, group in labels.items():
        subject = ", ".join(sorted(group)) if len(labels) > 1 else "All results"
        yield f"- {tables.escape_markdown(f'{subject}: {versions}')}"


def render_data(leaderboards: Sequence[Leaderboard], with_exports: bool) -> dict[str, bytes]:
    """Return all files but the Markdown page. The exports are the PDFs and marl-eval's JSON."""
    comparisons = aggregation.compare_pairs(leaderboards)
    curve_rows = (
        {"scenario": board.name, "algorithm": entry.label, "slots": slots}
        | _make_columns("score", score)
        for board in leaderboards
        for entry in board.entries
        for slots, score in entry.curve
    )
    comparison_rows = (
        {"scenario": scenario, "algorithm": first, "other": second}
        | _make_columns("probability", probability)
        for scenario, pairs in comparisons.items()
        for (first, second), probability in pairs.items()
    )
    sheets = _list_summaries(leaderboards), _list_runs(leaderboards), curve_rows, comparison_rows
    data = {
        name: files.encode_csv([{key: _round_cell(row[key]) for key in row} for row in rows])
        for name, rows in zip(_CSV_FILES, sheets, strict=True)
    }
    latex = map(tables.format_latex, tables.make_tables(leaderboards))
    data["tables.tex"] = ("\n\n".join([r"% Needs \usepackage{booktabs}.", *latex]) + "\n").encode()
    figures = {"scores": plots.draw_scores(leaderboards), "curves": plots.draw_curves(leaderboards)}
    if comparisons:
        figures["improvement"] = plots.draw_improvement(comparisons)
    data |= {f"{name}.png": encode_png(figure) for name, figure in figures.items()}
    if with_exports:
        data |= {f"{name}.pdf": encode_pdf(figure) for name, figure in figures.items()}
        if document := marl_eval.build_document(leaderboards):
            data[_MARL_EVAL_FILE] = json.dumps(document).encode()
    return data


def _round_cell(value: object) -> object:
    if isinstance(value, float):
        return None if math.isnan(value) else float(f"{value:.6g}")
    return value


def _make_columns(name: str, estimate: Estimate) -> Row:
    return {name: estimate.mean, "low": estimate.low, "high": estimate.high}


def _list_summaries(leaderboards: Sequence[Leaderboard]) -> Iterator[Row]:
    for board in leaderboards:
        for rank, entry in enumerate(board.entries, start=1):
            yield {
                "scenario": board.name,
                "algorithm": entry.label,
                **_make_columns("score", entry.iqm),
                "one_is": board.normalization.best_policy or "raw measure",
                "privileges": ", ".join(entry.result.privileges),
                "rank": None if entry.unranked_because else rank,
                "unranked_because": entry.unranked_because,
            }
    for rank, row in enumerate(aggregation.aggregate_scenarios(leaderboards), start=1):
        yield {
            "scenario": aggregation.ALL_SCENARIOS,
            "algorithm": row.label,
            **_make_columns("score", row.score),
            "privileges": ", ".join(row.privileges),
            "rank": rank,
            "worst_scenario": row.worst_scenario,
            "worst_score": row.entries[row.worst_scenario].iqm.mean,
        }


def _list_runs(leaderboards: Sequence[Leaderboard]) -> Iterator[Row]:
    for board in leaderboards:
        for entry in board.entries:
            held_out = board.compute_held_out_scores(entry)
            for index, run in enumerate(entry.result.runs):
                yield {
                    "scenario": board.name,
                    "algorithm": entry.label,
                    "seed": run.seed,
                    "slots": entry.result.total_slots,
                    "score": entry.scores[index],
                    "value": run.value,
                    "unit": board.task.objective.unit,
                    "cpu_s": run.cpu_s,
                    "jain_index": run.jain_index,
                    "delivery": run.delivery,
                    **{f"delivery_layer_{i}": x for i, x in enumerate(run.delivery_per_layer, 1)},
                    "used_slots": run.used_slots,
                    "validation_value": run.validation_value,
                    "hyperparameters": json.dumps(entry.result.hyperparameters),
                    **{f"score_{name}": scores[index] for name, scores in held_out.items()},
                }
