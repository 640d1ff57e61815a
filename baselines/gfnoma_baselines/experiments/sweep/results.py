"""The result of a sweep, as arrays, CSV rows and a printed table."""

import dataclasses
import itertools
import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from gfnoma_baselines.experiments.sweep.points import format_value, is_number
from gfnoma_env import Config, Report, validation
from gfnoma_env.evaluation.statistics import Estimate

_QUANTILES = "latency_quantiles_slots"
_DECLARATIONS = {
    entry.name: entry.metadata["metric"] for entry in dataclasses.fields(Report) if entry.metadata
}
METRIC_FIELDS = (*_DECLARATIONS, _QUANTILES)
"""The fields of `Report` that a sweep records. Some have several entries."""

UNDEFINED = Estimate(math.nan, math.nan, math.nan)


def flatten_metrics(report: Report) -> dict[str, Estimate]:
    """Return each metric under its name in `Report.gain_over`, and the latency quantiles."""
    metrics = {}
    for name in _DECLARATIONS:
        value = getattr(report, name)
        if isinstance(value, Estimate):
            metrics[name] = value
        elif value is not None:
            entries = value.items() if isinstance(value, dict) else enumerate(value)
            metrics |= {f"{name}.{key}": estimate for key, estimate in entries}
    for key, slots in report.latency_quantiles_slots.items():
        metrics[f"{_QUANTILES}.{key}"] = UNDEFINED._replace(mean=float(slots))
    return metrics


def get_display_unit(metric: str) -> tuple[str, float]:
    """Return the unit in which a `Report` prints `metric`, and the factor that converts to it."""
    declaration = _DECLARATIONS.get(metric.partition(".")[0])
    return (declaration.unit, declaration.display_scale) if declaration else ("slots", 1)


@dataclass(frozen=True)
class PointResult:
    """One policy at one value of the swept setting.

    Attributes:
        status: "ok", or "skipped: " or "failed: " and the reason. Only "ok" has metrics.
        metrics: Each metric of `evaluate` by name, such as "delivery_per_layer.0".
        latency_distribution: The fraction of decoded packets at each latency in slots.
        parameters: What the policy used at this point, such as a comparator's tuned values.
        episodes: The number of evaluated episodes.
        no_optimum_because: The reason why a requested `share_of_optimum` is missing.
    """

    status: str
    metrics: dict[str, Estimate] = field(default_factory=dict)
    latency_distribution: dict[int, float] = field(default_factory=dict)
    parameters: str = ""
    episodes: int | None = None
    no_optimum_because: str | None = None

    def compute_latency_cdf(self) -> dict[int, float]:
        """Return the fraction of *arrived* packets that were decoded within each latency."""
        fractions = itertools.accumulate(self.latency_distribution.values())
        return {
            slots: fraction * self.metrics["delivery"].mean
            for slots, fraction in zip(self.latency_distribution, fractions, strict=True)
        }


@dataclass(frozen=True)
class Sweep:
    """The metrics of each policy at each value of one setting. `print` it for a table.

    Attributes:
        setting: The name of the swept setting.
        values: Its distinct values: numbers in ascending order, then the others as given.
        configs: The cell at each value.
        results: For each policy's label, its result at each value.
        metrics: The metrics that are printed and plotted. `results` has all of them.
        seed: The seed of the evaluated episodes.
        notes: What a reader of the results must know, such as the points that were skipped.
        reused_job_count: The number of results that came from the cache.
    """

    setting: str
    values: tuple[Any, ...]
    configs: tuple[Config, ...] = field(repr=False)
    results: dict[str, tuple[PointResult, ...]] = field(repr=False)
    metrics: tuple[str, ...]
    seed: int
    notes: tuple[str, ...] = ()
    reused_job_count: int = 0

    def list_entries(self, metric: str | None = None) -> list[str]:
        """Return the recorded names of all metrics, or of `metric` and its entries."""
        results = itertools.chain.from_iterable(self.results.values())
        names = dict.fromkeys(name for result in results for name in result.metrics)
        ordered = sorted(names, key=lambda name: METRIC_FIELDS.index(name.partition(".")[0]))
        return [name for name in ordered if metric in (None, name, name.partition(".")[0])]

    def get_estimates(self, policy: str, metric: str) -> np.ndarray:
        """Return one policy's curve.

        Args:
            policy: The policy's label.
            metric: A name such as "goodput_bps" or "failure_rate_per_layer.0".

        Returns:
            `[3, values]`: the means, and the lower and upper ends of their 95% confidence
            intervals, in the unit of the metric's name. NaN where there is no result.

        Raises:
            InputError: If `policy` or `metric` is unknown.
        """
        results = self.results[validation.Choice(self.results)("policy", policy)]
        if not any(metric in result.metrics for result in results):
            validation.Choice(self.list_entries())("metric", metric)
        return np.array([result.metrics.get(metric, UNDEFINED) for result in results]).T

    def make_csv_rows(self) -> list[dict[str, Any]]:
        """Return the rows of `sweep.csv`, one per policy and value. None is an undefined number."""
        rows, names = [], self.list_entries()
        for keys, result in self._list_keyed_results():
            row = keys | {"status": result.status, "parameters": result.parameters}
            row["episodes"] = result.episodes
            for name in names:
                suffixes = ("",) if name.startswith(_QUANTILES) else ("", "_low", "_high")
                for suffix, number in zip(suffixes, result.metrics.get(name, UNDEFINED)):  # noqa: B905
                    row[name + suffix] = None if math.isnan(number) else number
            rows.append(row)
        return rows

    def make_latency_rows(self) -> list[dict[str, Any]]:
        """Return the rows of `latency_distribution.csv`, one per policy, value and latency."""
        return [
            keys
            | {
                "latency_slots": slots,
                "fraction_of_decoded": result.latency_distribution[slots],
                "cumulative_fraction_of_arrived": fraction,
            }
            for keys, result in self._list_keyed_results()
            for slots, fraction in result.compute_latency_cdf().items()
        ]

    def __str__(self) -> str:
        names = [name for name in self.metrics if self.list_entries(name) == [name]]
        units = [get_display_unit(name) for name in names]
        rows = [[self.setting, "policy", *names], ["", "", *(unit for unit, _ in units)]]
        for index, value in enumerate(self.values):
            for label, results in self.results.items():
                estimates = (results[index].metrics.get(name, UNDEFINED) for name in names)
                cells = map(Estimate.describe, estimates, (scale for _, scale in units))
                rows.append([format_value(value), label, *cells])
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
        return "\n".join([*lines, "95% intervals, on common random numbers.", *self.notes])

    def _list_keyed_results(self) -> list[tuple[dict[str, Any], PointResult]]:
        cells = [value if is_number(value) else format_value(value) for value in self.values]
        return [
            ({"policy": label, self.setting: cell}, result)
            for label, results in self.results.items()
            for cell, result in zip(cells, results, strict=True)
        ]
