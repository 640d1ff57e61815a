"""The files of a sweep."""

from collections.abc import Sequence

from gfnoma_baselines.experiments.sweep.points import format_value
from gfnoma_baselines.experiments.sweep.results import METRIC_FIELDS, Sweep
from gfnoma_baselines.storage import config_json, files, runs
from gfnoma_baselines.storage.output_directory import OutputDirectory

TABLE_FILE = "sweep.csv"
DESCRIPTION_FILE = "sweep.json"
LATENCY_PLOT = "latency_distribution"
LATENCY_FILE = f"{LATENCY_PLOT}.csv"

_PLOT_NAMES = {"failure_rate_per_layer": "outage_per_layer"}
_PNG_DPI = 300


def list_files(metrics: Sequence[str]) -> list[str]:
    """Return the names of the files that a sweep with these plotted metrics writes."""
    stems = [LATENCY_PLOT, *(_PLOT_NAMES.get(metric, metric) for metric in metrics)]
    plots = [f"{stem}.{extension}" for stem in stems for extension in ("png", "pdf")]
    return [TABLE_FILE, LATENCY_FILE, DESCRIPTION_FILE, *plots]


def write_files(directory: OutputDirectory, sweep: Sweep) -> None:
    """Write the tables and the plots, and remove the plots of an earlier sweep."""
    # Imported here, since workers import this package and Matplotlib is slow to import.
    from gfnoma_baselines.experiments.plotting import encode_pdf, encode_png
    from gfnoma_baselines.experiments.sweep import plots

    for stem in (LATENCY_PLOT, *_PLOT_NAMES.values(), *METRIC_FIELDS):
        directory.remove_generated(*directory.list_generated(f"{stem}.*"))
    directory.write_bytes(TABLE_FILE, files.encode_csv(sweep.make_csv_rows()))
    directory.write_bytes(LATENCY_FILE, files.encode_csv(sweep.make_latency_rows()))
    description = {
        "setting": sweep.setting,
        "values": list(map(format_value, sweep.values)),
        "seed": sweep.seed,
        "notes": sweep.notes,
        "config_at_first_value": config_json.serialize_config(sweep.configs[0]),
        "versions": runs.get_package_versions(),
    }
    directory.write_bytes(DESCRIPTION_FILE, files.encode_json(description))
    figures = {LATENCY_PLOT: plots.draw_latency(sweep)} | {
        _PLOT_NAMES.get(metric, metric): plots.draw_metric(sweep, metric)
        for metric in sweep.metrics
        if sweep.list_entries(metric)
    }
    for stem, figure in figures.items():
        directory.write_bytes(f"{stem}.png", encode_png(figure, _PNG_DPI))
        figure.set_layout_engine("none")  # The PDF reuses the layout, the slowest step.
        directory.write_bytes(f"{stem}.pdf", encode_pdf(figure))
