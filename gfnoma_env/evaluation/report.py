"""`Report`: the declaration of every metric, and its comparison and output formats."""

# `_declare_metric` returns a `dataclasses.field`, which is a valid default.
# ruff: noqa: RUF009

import math
from collections.abc import Callable
from dataclasses import dataclass, field, fields
from typing import Any, NamedTuple

import numpy as np

from gfnoma_env import validation
from gfnoma_env.config.constants import FAILURE_CAUSES
from gfnoma_env.errors import InputError
from gfnoma_env.evaluation.metrics import EpisodeTotals
from gfnoma_env.evaluation.statistics import Estimate, Ratio

_REAL_LINE = (-math.inf, math.inf)
_LATENCY_QUANTILES = {"p50": 0.5, "p95": 0.95, "p99": 0.99}

_MetricFunction = Callable[[EpisodeTotals], Ratio | dict[str, Ratio] | tuple[Ratio, ...] | None]


class _Metric(NamedTuple):
    label: str
    unit: str
    display_scale: float
    compute: _MetricFunction


def _declare_metric(label: str, unit: str, display_scale: float, compute: _MetricFunction) -> Any:
    """Declare a field of `Report`, with its table row, per-episode values and paired gain.

    If `compute` returns a dict or a tuple, `{}` in `label` is the key or the 1-based position.
    """
    return field(metadata={"metric": _Metric(label, unit, display_scale, compute)})


def _compute_share_of_optimum(totals: EpisodeTotals) -> Ratio | None:
    optimal_rate_bps = totals.sums.get("optimal_rate_bps")
    return None if optimal_rate_bps is None else Ratio(totals["rate_bps"], optimal_rate_bps)


def _compute_team_reward(totals: EpisodeTotals) -> Ratio:
    config = totals.config
    copy_count = config.num_devices if config.reward_sharing == "shared" else 1
    return Ratio(totals["reward"], copy_count * config.max_cycles, _REAL_LINE)


def _compute_returns(totals: EpisodeTotals) -> dict[str, Ratio]:
    returns = zip(totals.config.roles, totals["role_return"].T, strict=True)
    return {role: Ratio(values, bounds=_REAL_LINE) for role, values in returns}


def _compute_drops(totals: EpisodeTotals) -> dict[str, Ratio]:
    can_overflow = totals.config.queue_size < totals.config.deadline_slots
    return {
        "overflow": totals.make_packet_fraction(totals["overflowed"], can_overflow),
        "deadline": totals.make_packet_fraction(totals["expired"]),
    }


def _compute_queued(totals: EpisodeTotals) -> Ratio:
    queued = totals["arrived"] - totals["decoded"] - totals["overflowed"] - totals["expired"]
    return totals.make_packet_fraction(queued, totals.config.deadline_slots > 1)


def _compute_layer_failure_rates(totals: EpisodeTotals) -> tuple[Ratio, ...]:
    counts = zip(totals["layer_failed"].T, totals["layer_transmitted"].T, strict=True)
    return tuple(totals.make_proportion(*pair, population="transmitted") for pair in counts)


def _compute_energy_per_bit(totals: EpisodeTotals) -> Ratio:
    circuit_power_w = totals.config.circuit_power_w * totals["transmitted"]
    return Ratio(totals["power_w"] + circuit_power_w, totals["rate_bps"])


@dataclass(frozen=True, kw_only=True)
class Report:
    """The metrics of a policy, with 95% confidence intervals. `print` it for a table.

    All metrics except `returns` cover the devices only, not primary users or jammers. Packet
    fractions are over the packets that arrived: `delivery + packet_loss_rate + queued` is 1.

    Attributes:
        throughput_bps: The sum of the achievable rates of the decoded packets, per slot.
        goodput_bps: Decoded packets per slot × `min_rate_bps_hz` × `subchannel_bandwidth_hz`: the
            rate delivered by fixed-rate transmitters, which do not know their SINR.
        spectral_efficiency_bps_hz: The throughput over the bandwidth of one sub-channel.
        share_of_optimum: The throughput over that of `optimum` on common random numbers, or None.
        reward_per_slot: The devices' team reward per slot, net of the energy price.
        returns: For each role, the mean episode return of one agent.
        packets_per_slot: Decoded packets per slot.
        delivery: The fraction of packets that were decoded.
        delivery_per_layer: `delivery` by the device's layer at the packet's arrival, inner first.
        packet_loss_rate: The fraction of packets that were dropped.
        drops: `packet_loss_rate` by cause: `"overflow"` of the queue, or `"deadline"`.
        queued: The fraction of packets that were still queued at the end of the episode.
        failure_rate: The fraction of transmissions, retransmissions included, that failed.
        failures: `failure_rate` by cause, with a key for each of `FAILURE_CAUSES[1:]`. The table
            shows only the causes that occurred.
        failure_rate_per_layer: `failure_rate` by the sender's layer, inner first: each layer's
            outage probability, from any cause.
        latency_slots: The mean latency of decoded packets; 1 if decoded in the slot of arrival.
        age_of_information_slots: The mean over devices and slots of the age after each slot. It
            is 1 at reset and after a delivery, and otherwise increases by 1.
        jain_index: Jain's index of an episode's throughputs, over the devices that had a packet.
        energy_per_bit_j: Transmit and circuit energy of all transmissions, per bit of throughput.
        latency_distribution: The fraction of decoded packets at each latency in slots. Latencies
            above 4,096 slots are rounded up by at most 0.05%.
        no_optimum_because: The reason why the default search left `share_of_optimum` None.
        episodes: The number of episodes.
        slots_per_episode: The episode length.
        seed: The seed of the episodes.
    """

    throughput_bps: Estimate = _declare_metric(
        "throughput", "kbit/s", 1e-3, lambda t: Ratio(t["rate_bps"], t.config.max_cycles)
    )
    goodput_bps: Estimate = _declare_metric(
        "goodput",
        "kbit/s",
        1e-3,
        lambda t: t.make_packet_rate(t.config.min_rate_bps_hz * t.config.subchannel_bandwidth_hz),
    )
    spectral_efficiency_bps_hz: Estimate = _declare_metric(
        "spectral efficiency",
        "bit/s/Hz",
        1,
        lambda t: Ratio(t["rate_bps"], t.config.max_cycles * t.config.subchannel_bandwidth_hz),
    )
    share_of_optimum: Estimate | None = _declare_metric(
        "share of the optimum", "%", 100, _compute_share_of_optimum
    )
    reward_per_slot: Estimate = _declare_metric("team reward", "per slot", 1, _compute_team_reward)
    returns: dict[str, Estimate] = _declare_metric("{} return", "per episode", 1, _compute_returns)
    packets_per_slot: Estimate = _declare_metric(
        "packets decoded", "per slot", 1, lambda t: t.make_packet_rate(1)
    )
    delivery: Estimate = _declare_metric(
        "delivered", "% of packets", 100, lambda t: t.make_packet_fraction(t["decoded"])
    )
    delivery_per_layer: tuple[Estimate, ...] = _declare_metric(
        "  in layer {}",
        "%",
        100,
        lambda t: tuple(map(t.make_proportion, t["layer_decoded"].T, t["layer_arrived"].T)),
    )
    packet_loss_rate: Estimate = _declare_metric(
        "packet loss rate",
        "% of packets",
        100,
        lambda t: t.make_packet_fraction(t["overflowed"] + t["expired"]),
    )
    drops: dict[str, Estimate] = _declare_metric("  dropped: {}", "%", 100, _compute_drops)
    queued: Estimate = _declare_metric("still queued", "% of packets", 100, _compute_queued)
    failure_rate: Estimate = _declare_metric(
        "failed", "% of transmissions", 100, lambda t: t.make_failure_fraction(*FAILURE_CAUSES[1:])
    )
    failures: dict[str, Estimate] = _declare_metric(
        "  cause: {}",
        "%",
        100,
        lambda t: {cause: t.make_failure_fraction(cause) for cause in FAILURE_CAUSES[1:]},
    )
    failure_rate_per_layer: tuple[Estimate, ...] = _declare_metric(
        "  from layer {}", "%", 100, _compute_layer_failure_rates
    )
    age_of_information_slots: Estimate = _declare_metric(
        "age of information",
        "slots",
        1,
        lambda t: Ratio(
            t["age_of_information_slots"], t.config.num_devices * t.config.max_cycles, (1, math.inf)
        ),
    )
    jain_index: Estimate = _declare_metric(
        "Jain's index", "", 1, lambda t: Ratio(t["jain_index"], t["jain_index"] > 0, (0, 1))
    )
    energy_per_bit_j: Estimate = _declare_metric(
        "energy per bit", "uJ", 1e6, _compute_energy_per_bit
    )
    latency_slots: Estimate = _declare_metric(
        "latency",
        "slots",
        1,
        lambda t: Ratio(t["waiting_slots"] + t["decoded"], t["decoded"], (1, math.inf)),
    )
    latency_distribution: dict[int, float]
    no_optimum_because: str | None
    episodes: int
    slots_per_episode: int
    seed: int
    _ratios: dict[str, Ratio] = field(repr=False, compare=False)

    @property
    def per_episode(self) -> dict[str, np.ndarray]:
        """Each metric's values `[episodes]`, NaN where undefined, by the name in `gain_over`."""
        return {name: ratio.episode_values for name, ratio in self._ratios.items()}

    @property
    def episode_throughput_bps(self) -> np.ndarray:
        """The throughput of each episode, `[episodes]`."""
        return self._ratios["throughput_bps"].episode_values

    @property
    def latency_quantiles_slots(self) -> dict[str, float]:
        """The `"p50"`, `"p95"` and `"p99"` quantiles of the latency of decoded packets."""
        return {name: self.compute_latency_quantile(p) for name, p in _LATENCY_QUANTILES.items()}

    def compute_latency_quantile(self, probability: float) -> float:
        """Return the lowest latency in slots that this fraction of decoded packets does not exceed.

        Args:
            probability: The fraction, from 0 to 1.

        Returns:
            The latency, or NaN if no packet was decoded.
        """
        probability = validation.FloatRange(0, 1)("probability", probability)
        cumulative_fraction = 0.0
        for latency_slots, fraction in self.latency_distribution.items():
            cumulative_fraction += fraction
            if cumulative_fraction >= probability - 1e-11:
                return latency_slots
        return math.nan

    def gain_over(self, other: "Report", metric: str = "throughput_bps") -> Estimate:
        """Return the relative change of a metric from `other`, with a paired interval.

        Args:
            other: The baseline. Its config may differ, except in the episode length.
            metric: A field name, such as `"delivery"`, or an entry of a field, such as
                `"drops.deadline"`, `"returns.device"` or `"delivery_per_layer.0"`.

        Returns:
            (self − other) / |other|: positive if this report's value is higher, also for a metric
            such as latency where lower is better. NaN if the baseline is 0 or undefined.

        Raises:
            InputError: If a report lacks `metric`, or if the two differ in `seed`, `episodes` or
                `slots_per_episode`.
        """
        if not isinstance(other, Report):
            raise validation.make_value_error("other", other, "a Report")
        for name in ("seed", "episodes", "slots_per_episode"):
            if getattr(self, name) != getattr(other, name):
                raise InputError(
                    "Paired reports require equal seed and episodes, and equal slots_per_episode, "
                    f"but {name} is {getattr(self, name)} and {getattr(other, name)}."
                )
        common_metrics = [name for name in self._ratios if name in other._ratios]
        metric = validation.Choice(common_metrics)("metric", metric)
        return self._ratios[metric].estimate_gain(other._ratios[metric])

    def to_dict(self) -> dict[str, Any]:
        """Return JSON data. An estimate becomes its mean, low and high, and NaN becomes None."""
        names = [entry.name for entry in fields(self) if entry.repr] + ["latency_quantiles_slots"]
        return {name: _convert_to_json(getattr(self, name)) for name in names}

    def rows(self) -> list[tuple[str, str, str]]:
        """Return the rows of the table as ASCII `(label, value, unit)`."""
        rows = []
        for name, (label, unit, scale, _) in _METRICS.items():
            for key, estimate in _list_entries(getattr(self, name)):
                if name == "failures" and not estimate.mean > 0:
                    continue
                row_label = label.format(key + 1 if isinstance(key, int) else key)
                rows.append((row_label, estimate.describe(scale), unit))
        if self.latency_distribution:
            quantiles = self.latency_quantiles_slots
            values = " / ".join(map(str, quantiles.values()))
            rows.append((f"  {' / '.join(quantiles)}", values, "slots"))
        return rows

    def __str__(self) -> str:
        rows = self.rows()
        left, right = (max(len(row[column]) for row in rows) for column in (0, 1))
        lines = [f"{name:<{left}}  {value:>{right}}  {unit}".rstrip() for name, value, unit in rows]
        lines.append(f"95% intervals; {self.episodes:,} episodes of {self.slots_per_episode} slots")
        if self.no_optimum_because:
            lines.append(self.no_optimum_because)
        return "\n".join(lines)


_METRICS: dict[str, _Metric] = {f.name: f.metadata["metric"] for f in fields(Report) if f.metadata}


def build_report(totals: EpisodeTotals, seed: int, no_optimum_because: str | None) -> Report:
    """Compute every declared metric from `totals`."""
    estimates: dict[str, Any] = {}
    ratios = {}
    for name, metric in _METRICS.items():
        samples, entries = metric.compute(totals), {}
        for key, ratio in _list_entries(samples):
            ratios[name if key is None else f"{name}.{key}"] = ratio
            entries[key] = ratio.compute_estimate()
        if isinstance(samples, tuple):
            estimates[name] = tuple(entries.values())
        else:
            estimates[name] = entries if isinstance(samples, dict) else entries.get(None)
    return Report(
        **estimates,
        latency_distribution=totals.latency_distribution,
        no_optimum_because=no_optimum_because,
        episodes=len(totals["rate_bps"]),
        slots_per_episode=totals.config.max_cycles,
        seed=seed,
        _ratios=ratios,
    )


def _list_entries(value: Any) -> list[tuple[str | int | None, Any]]:
    """Return the (key, entry) pairs of a metric's value. The key of a scalar metric is None."""
    if isinstance(value, Estimate | Ratio):
        return [(None, value)]
    return list(value.items() if isinstance(value, dict) else enumerate(value or ()))


def _convert_to_json(value: Any) -> Any:
    if isinstance(value, Estimate):
        value = value._asdict()
    if isinstance(value, dict):
        return {str(key): _convert_to_json(entry) for key, entry in value.items()}
    if isinstance(value, tuple):
        return [_convert_to_json(entry) for entry in value]
    return None if isinstance(value, float) and math.isnan(value) else value
