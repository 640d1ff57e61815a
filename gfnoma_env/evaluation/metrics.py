"""Accumulation of slot outcomes into the per-episode totals that define all metrics."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gfnoma_env.batch.results import Step
from gfnoma_env.config.constants import FAILURE_CAUSES
from gfnoma_env.config.schema import Config
from gfnoma_env.evaluation.statistics import Ratio
from gfnoma_env.simulator.jit.compiler import jit_entry
from gfnoma_env.simulator.outcome import Outcome

# The latency histogram is log-linear: one bin per slot up to 4,096, then 2,048 bins per octave.
_BINS_PER_OCTAVE = 2048
_LAYER_COUNTS = ("arrived", "decoded", "transmitted", "failed")


class _AgentSums(NamedTuple):
    """Running sums over the slots of an episode. Each field has shape `[cells × agents]`."""

    rate_bps: np.ndarray
    power_w: np.ndarray
    reward: np.ndarray
    waiting_slots: np.ndarray
    age_of_information_slots: np.ndarray
    arrived: np.ndarray
    decoded: np.ndarray
    overflowed: np.ndarray
    expired: np.ndarray


def list_failure_causes(config: Config) -> list[str]:
    """Return the entries of `FAILURE_CAUSES` that `config` does not rule out."""
    is_possible = {
        "power_constraint": config.max_subchannel_power_w,
        "pilot_collision": config.num_pilots,
        "sic_depth": config.max_sic_depth,
        "block_error": config.rate_model == "fixed" and config.blocklength,
        "collision": config.access == "collision",
    }
    return [name for name in FAILURE_CAUSES[1:] if config.receiver or is_possible.get(name, True)]


@jit_entry
def _accumulate_agent_sums(
    outcome: Outcome,
    rewards: np.ndarray,
    sums: _AgentSums,
    current_age_slots: np.ndarray,
    latency_counts: np.ndarray,
    has_queues: bool,
    causes: np.ndarray,
    failure_counts: np.ndarray,
) -> None:
    # Separate loops over flat arrays, so that each one is vectorised.
    size = rewards.size
    rate_bps, power_w = outcome.rate_bps.reshape(size), outcome.power_w.reshape(size)
    arrived, decoded = outcome.arrived.reshape(size), outcome.decoded.reshape(size)
    overflowed, expired = outcome.overflowed.reshape(size), outcome.expired.reshape(size)
    reward, waiting_slots = rewards.reshape(size), outcome.age_slots.reshape(size)
    for i in range(size):
        sums.rate_bps[i] += rate_bps[i]
        sums.power_w[i] += power_w[i]
        sums.reward[i] += reward[i]
    for i in range(size):
        sums.arrived[i] += arrived[i]
        sums.decoded[i] += decoded[i]
        sums.expired[i] += expired[i]
    for i in range(size):
        current_age_slots[i] = current_age_slots[i] * (not decoded[i]) + 1
        sums.age_of_information_slots[i] += current_age_slots[i]
    failure = outcome.failure.reshape(size)
    for row in range(len(causes)):
        cause, counts = causes[row], failure_counts[row]
        for i in range(size):
            counts[i] += failure[i] == cause
    if not has_queues:
        return
    for i in range(size):
        sums.overflowed[i] += overflowed[i]
    # Other roles never wait, so they affect only bin 0, which `compute_totals` overwrites.
    for i in range(size):
        if decoded[i]:
            sums.waiting_slots[i] += waiting_slots[i]
            mantissa, offset = np.int64(waiting_slots[i]), 0
            while mantissa >= 2 * _BINS_PER_OCTAVE:
                mantissa, offset = mantissa >> 1, offset + _BINS_PER_OCTAVE
            latency_counts[offset + mantissa] += 1


@jit_entry
def _accumulate_layer_counts(
    outcome: Outcome,
    first_device: int,
    sums: _AgentSums,
    queued_layers: np.ndarray,
    arrived: np.ndarray,
    decoded: np.ndarray,
    transmitted: np.ndarray,
    failed: np.ndarray,
) -> None:
    """Count packets by their layer at arrival, and transmissions by their current layer.

    `sums` must not include this slot yet.
    """
    cell_count, device_count, capacity = queued_layers.shape
    for cell in range(cell_count):
        for device in range(device_count):
            index = cell, np.uint64(first_device + device)
            layer = np.uint64(outcome.layer[index])
            arrived[cell, layer] += outcome.arrived[index]
            transmitted[cell, layer] += outcome.transmitted[index]
            failed[cell, layer] += outcome.failure[index] > 0
            if not capacity:  # No packet waits.
                decoded[cell, layer] += outcome.decoded[index]
                continue
            i = cell * outcome.layer.shape[1] + first_device + device
            if outcome.arrived[index] and not outcome.overflowed[index]:
                tail = (sums.arrived[i] - sums.overflowed[i]) % capacity
                queued_layers[cell, device, tail] = layer
            if outcome.decoded[index]:
                head = (sums.decoded[i] + sums.expired[i]) % capacity
                decoded[cell, queued_layers[cell, device, head]] += 1


@dataclass(frozen=True)
class EpisodeTotals:
    """The input of every metric declaration in `Report`.

    Attributes:
        config: The evaluated cell.
        sums: Arrays `[episodes]`: each field of `_AgentSums`, summed over the devices; the
            transmission counts `transmitted` and each of `list_failure_causes`; and `jain_index`
            (0 if nothing was decoded). Arrays `[episodes, layers]`: `layer_arrived`,
            `layer_decoded`, `layer_transmitted` and `layer_failed`. Array `[episodes, roles]`:
            `role_return`.
        latency_distribution: The fraction of decoded packets at each latency in slots.
    """

    config: Config
    sums: dict[str, np.ndarray]
    latency_distribution: dict[int, float]

    def __getitem__(self, name: str) -> np.ndarray:
        return self.sums[name]

    def make_proportion(
        self,
        events: np.ndarray,
        trials: np.ndarray,
        scale: float = 1.0,
        population: str = "arrived",
    ) -> Ratio:
        """Return `scale × events / trials` for counts `[episodes]` of packets in `population`.

        One rare cause can affect all packets of a slot or, if a device has state that persists
        across slots, all of its packets in an episode.
        """
        config, packet_count = self.config, float(self[population].sum()) / len(events)
        is_persistent = (
            config.has_memory
            or config.fading_correlation
            or (config.positions_last and (config.distances_m is None or config.shadowing_db))
        )
        cluster_count = min(config.max_cycles, config.num_devices if is_persistent else np.inf)
        return Ratio(events, trials, (0, scale), scale, max(packet_count / cluster_count, 1))

    def make_packet_fraction(self, packets: np.ndarray, is_possible: bool = True) -> Ratio:
        """Return `packets / arrived`, which is exactly 0 if the config rules the event out."""
        if not is_possible:
            return Ratio(packets, self["arrived"])
        return self.make_proportion(packets, self["arrived"])

    def make_failure_fraction(self, *causes: str) -> Ratio:
        """Return the fraction of transmissions that failed with one of `causes`."""
        transmitted = self["transmitted"]
        counts = [self[cause] for cause in causes if cause in self.sums]
        if not counts:
            return Ratio(np.zeros_like(transmitted), transmitted)
        return self.make_proportion(np.sum(counts, 0), transmitted, population="transmitted")

    def make_packet_rate(self, value_per_packet: float) -> Ratio:
        """Return the decoded packets per slot, times `value_per_packet`."""
        device_count = self.config.num_devices
        trials = np.full(len(self["decoded"]), float(device_count * self.config.max_cycles))
        return self.make_proportion(self["decoded"], trials, device_count * value_per_packet)


class MetricsAccumulator:
    """Reduces the steps of `run_episodes` to `EpisodeTotals`."""

    def __init__(self, config: Config) -> None:
        self._config, self._slot = config, 0
        self._has_queues = config.deadline_slots > 1
        self._has_fixed_layers = config.positions_last or config.placement == "layered"
        self._causes = np.array([*map(FAILURE_CAUSES.index, list_failure_causes(config))], np.int32)
        self._batch_totals: list[dict[str, np.ndarray]] = []
        max_latency_slots = min(config.deadline_slots, config.max_cycles)
        octave_count = max((max_latency_slots // _BINS_PER_OCTAVE).bit_length(), 1)
        self._latency_counts = np.zeros((octave_count + 1) * _BINS_PER_OCTAVE, np.int64)

    def add_step(self, step: Step) -> None:
        """Accumulate one slot. Each batch of episodes must supply all its slots, in order."""
        if self._slot == 0:
            self._start_batch(len(step.rewards))
        if not self._has_fixed_layers:
            layer_arguments = step.outcome, self._config.num_primary, self._sums, *self._layer_state
            _accumulate_layer_counts(*layer_arguments)(*layer_arguments)
        state = self._sums, self._current_age_slots, self._latency_counts, self._has_queues
        arguments = step.outcome, step.rewards, *state, self._causes, self._failure_counts
        _accumulate_agent_sums(*arguments)(*arguments)
        self._slot = (self._slot + 1) % self._config.max_cycles
        if self._slot == 0:
            self._batch_totals.append(self._reduce_batch(step.outcome.layer))

    def compute_totals(self) -> EpisodeTotals:
        """Return the totals of all completed episodes."""
        batches = self._batch_totals
        sums = {name: np.concatenate([batch[name] for batch in batches]) for name in batches[0]}
        counts = self._latency_counts
        counts[0] = sums["decoded"].sum() - counts[1:].sum()
        bins = np.flatnonzero(counts)
        octaves = np.maximum(bins // _BINS_PER_OCTAVE - 1, 0)
        upper_edges = (bins - octaves * _BINS_PER_OCTAVE + 1) << octaves
        fractions = counts[bins] / counts.sum()
        distribution = dict(zip(upper_edges.tolist(), fractions.tolist(), strict=True))
        return EpisodeTotals(self._config, sums, distribution)

    def _start_batch(self, cell_count: int) -> None:
        config, size = self._config, cell_count * self._config.num_agents
        self._sums = _AgentSums(*np.zeros((5, size)), *np.zeros((4, size), np.int32))
        self._failure_counts = np.zeros((len(self._causes), size), np.int32)
        self._current_age_slots = np.ones(size, np.int32)
        capacity = config.queue_size if self._has_queues and not self._has_fixed_layers else 0
        queued_layers = np.zeros((cell_count, config.num_devices, capacity), np.int16)
        layer_counts = np.zeros((len(_LAYER_COUNTS), cell_count, config.num_layers), np.int64)
        self._layer_state = queued_layers, *layer_counts

    def _reduce_batch(self, layer: np.ndarray) -> dict[str, np.ndarray]:
        config, devices = self._config, self._config.roles["device"]
        failure_counts = dict(zip(list_failure_causes(config), self._failure_counts, strict=True))
        flat_sums = self._sums._asdict() | failure_counts
        agent_sums = {name: values.reshape(layer.shape) for name, values in flat_sums.items()}
        sums = {name: values[:, devices] for name, values in agent_sums.items()}
        totals = {name: np.einsum("cd->c", values, dtype=float) for name, values in sums.items()}
        totals["transmitted"] = sum((totals[name] for name in failure_counts), totals["decoded"])

        squares = np.square(sums["rate_bps"]).sum(1) * np.count_nonzero(sums["arrived"], axis=1)
        totals["jain_index"] = totals["rate_bps"] ** 2 / np.where(squares, squares, 1)
        returns = [agent_sums["reward"][:, agents].mean(1) for agents in config.roles.values()]
        totals["role_return"] = np.stack(returns, axis=1)

        index = (layer[:, devices] + config.num_layers * np.arange(len(layer))[:, None]).ravel()
        sums["failed"] = np.sum([sums[name] for name in failure_counts], axis=0)
        sums["transmitted"] = sums["failed"] + sums["decoded"]
        for name, counts in zip(_LAYER_COUNTS, self._layer_state[1:], strict=True):
            if self._has_fixed_layers:
                counts.flat[:] = np.bincount(index, sums[name].ravel(), counts.size)
            totals[f"layer_{name}"] = counts
        return totals
