"""The central scheduler's policy: from all agents' observations to a max-weight schedule."""

import numpy as np

from gfnoma_baselines.comparators.features import Features
from gfnoma_baselines.comparators.scheduler import assignment
from gfnoma_baselines.comparators.scheduler.assignment import UNASSIGNED
from gfnoma_baselines.comparators.scheduler.group_table import compute_row_offsets
from gfnoma_baselines.comparators.tuning import ParametricPolicy
from gfnoma_env.config.constants import TOLERANCE
from gfnoma_env.spaces.actions import get_idle_action, join_actions
from gfnoma_env.spaces.features import AGE_SCALE_SLOTS, RATE_SCALE_BPS_HZ

_RESTARTS, _STATIC_RESTARTS = 4, 128
_FLOAT32_TOLERANCE = 1e-6
_TIE_BREAK = 1e-5


class SchedulerPolicy(ParametricPolicy):
    """Schedules each cell from the observations of all its agents.

    Primary users transmit at the highest power that satisfies the sum-power constraint. Jammers
    do so on a random resource, which the scheduler does not know.
    """

    is_centralized = True

    def initialize_state(self, features: Features) -> None:
        config, weights = self.config, self.weights
        self._bin_width_db = weights["snr_db"][1] - weights["snr_db"][0]
        size, limit_w = weights["rate_bps"].shape[1], config.max_subchannel_power_w or np.inf
        is_static = config.traffic == "saturated" and config.positions_last
        is_static &= not (config.has_memory or config.fading_correlation or config.shadowing_db)
        self._model = assignment.Model(
            weights["value"],
            weights["decode_probability"],
            compute_row_offsets(len(weights["snr_db"]), size),
            limit_w * (1 + TOLERANCE),
            config.num_primary,
            _STATIC_RESTARTS if is_static else _RESTARTS,
        )
        levels_w = np.array(config.power_levels_w[: config.num_levels])
        self._min_level = levels_w.argmin()
        self._max_level = np.where(levels_w <= limit_w, levels_w, -levels_w).argmax()
        self._initial_schedule = np.full((config.num_subchannels, size, 2), UNASSIGNED)
        for primary in range(config.num_primary):
            self._initial_schedule[primary, 0] = primary, self._max_level
        self._shadowing_db, self._attempt_counts = np.zeros((2, *self.shape))
        self._inputs: tuple[np.ndarray, ...] = ()
        self._schedules = np.empty((self.shape[0], *self._initial_schedule.shape), np.int64)

    def compute_actions(self, features: Features) -> np.ndarray:
        config, devices = self.config, self.config.roles["device"]
        if config.shadowing_db and config.positions_last and self.slot:
            self._update_shadowing(features)
        gain_bins = self._estimate_gain_bins(features)
        priority = self._compute_priorities(features)
        inputs = gain_bins, self._compute_options(features, gain_bins, priority)
        if not (self._inputs and all(map(np.array_equal, inputs, self._inputs))):
            self._inputs = inputs
            can_transmit = np.isfinite(inputs[1][:, devices, self._min_level, assignment.COST])
            # Random ties, since only the leading candidates are tried in a large cell.
            order = priority[:, devices] * (1 + self.sample_uniforms(1)[0, :, devices] / 4)
            assignment.search_schedules(
                self._model,
                *inputs,
                np.argsort(-order * can_transmit) + devices.start,
                can_transmit.sum(1),
                self._initial_schedule,
                self.rng.random((self._model.restart_count, 4)),
                self._schedules,
            )
        return self._encode_schedules()

    def _estimate_gain_bins(self, features: Features) -> np.ndarray:
        """Return the next slot's expected SNR at 1 W, `[cells, agents, subchannels or 1]`."""
        config, noise_w = self.config, np.array(self.config.noise_w)
        gain = config.path_gain(features.estimate_distances_m()) * 10 ** (self._shadowing_db / 10)
        snr = gain[..., None] / (noise_w if np.ptp(noise_w) else noise_w[:1])
        if config.fading_correlation:
            last_snr = np.exp2(features["last_gains"] * RATE_SCALE_BPS_HZ) - 1
            last_snr /= max(config.powers_w) * config.num_antennas
            snr = snr + config.fading_correlation**2 * (last_snr - snr)
        snr_db = 10 * np.log10(np.maximum(snr, 1e-30))
        return (snr_db - self.weights["snr_db"][0]) / self._bin_width_db

    def _compute_priorities(self, features: Features) -> np.ndarray:
        """Return the weight of a delivery by each agent."""
        priority = np.ones(self.shape)
        if "information_age" in features:
            scaled_age = features.read_scalar("information_age").astype(np.float64)
            age_slots = AGE_SCALE_SLOTS * scaled_age / np.maximum(1 - scaled_age, 1e-7)
            priority *= age_slots ** self.get_parameter("age_exponent")
        if "oldest_age" in features:
            urgency = features.read_scalar("oldest_age") ** 2
            priority *= 1 + self.get_parameter("deadline_weight") * urgency
            if self.config.queue_size > 1:
                is_full = features.read_scalar("queue_length") == 1
                priority *= 1 + self.get_parameter("full_queue_weight") * is_full
        return priority

    def _compute_options(
        self, features: Features, gain_bins: np.ndarray, priority: np.ndarray
    ) -> np.ndarray:
        """Return the `options` of `search_schedules`."""
        config = self.config
        power_w = np.array(config.power_levels_w)
        if config.power_pool_w:
            layers = features.read_layers()
            power_w = np.take(config.power_pool_w, 0 if layers is None else layers)[..., None]
        consumed_w = power_w + config.circuit_power_w
        options = np.empty((*self.shape, config.num_levels, 4))
        options[..., assignment.POWER_W] = power_w
        options[..., assignment.POWER_BINS] = 10 * np.log10(power_w) / self._bin_width_db
        weight, cost = options[..., assignment.WEIGHT], options[..., assignment.COST]
        weight[:], cost[:] = priority[..., None], config.energy_price * power_w
        # Among options in the same SNR bin, prefer the strongest.
        snr_bins = gain_bins.max(2, keepdims=True) + options[..., assignment.POWER_BINS]
        cost += _TIE_BREAK * self._model.value.max() * np.exp(-snr_bins.clip(0) / 32)
        if config.reward == "energy_efficiency":
            weight /= consumed_w
        if config.battery_j:
            charge = features["battery"]
            price = self.get_parameter("battery_price")[..., None] * self._model.value.max()
            price = price * (1 - self.get_parameter("full_battery_discount")[..., None] * charge)
            fraction = consumed_w * config.slot_s / config.battery_j
            cost += np.where(fraction <= charge + _FLOAT32_TOLERANCE, price * fraction, np.inf)
        cost[features.read_scalar("has_packet") == 0] = np.inf
        if not config.allow_idle:  # Every sender must have a position, so each earns a bonus.
            cost -= 4 * weight.max((1, 2), keepdims=True) * self._model.value.max()
        weight[:, : config.num_primary] = cost[:, : config.num_primary] = 0
        return options

    def _update_shadowing(self, features: Features) -> None:
        """Move each sender's estimate by the error of its predicted result in the last slot."""
        gain_bins, options = self._inputs
        offsets, (agent, level) = self._model.row_offsets, np.moveaxis(self._schedules, -1, 0)
        cell, subchannel = np.indices(agent.shape)[0], np.arange(agent.shape[1])[:, None]
        snr_bins = gain_bins[cell, agent, np.minimum(subchannel, gain_bins.shape[2] - 1)]
        snr_bins += options[cell, agent, level, assignment.POWER_BINS]
        is_sender = agent != UNASSIGNED
        bins = (snr_bins + 1.5).clip(1, offsets.shape[1] - 1).astype(np.intp) * is_sender
        rank = bins.argsort(-1, kind="stable").argsort(-1)
        entries = offsets[rank, bins].sum(-1, keepdims=True), rank
        senders = cell[is_sender], agent[is_sender]
        if "last_rate" in features:
            expected = self.weights["rate_bps"][entries] / self.config.subchannel_bandwidth_hz
            observed = features.read_scalar("last_rate") * RATE_SCALE_BPS_HZ
        else:
            expected = self.weights["decode_probability"][entries] * 4
            observed = features.read_scalar("last_decoded") * 4
        self._attempt_counts[senders] += 1
        step_db = self.get_parameter("shadowing_step_db")[senders[0], 0]
        step_db /= np.sqrt(self._attempt_counts[senders])
        self._shadowing_db[senders] += step_db * (observed[senders] - expected[is_sender])

    def _encode_schedules(self) -> np.ndarray:
        """Return the actions. Without an idle action, other devices use the last resource."""
        config = self.config
        default = join_actions(config, config.num_resources - 1, self._min_level)
        actions = np.full(self.shape, get_idle_action(config) if config.allow_idle else default)
        cell, subchannel, position = np.nonzero(self._schedules[..., 0] != UNASSIGNED)
        agent, level = self._schedules[cell, subchannel, position].T
        resource = subchannel * config.num_pilots + position if config.num_pilots else subchannel
        actions[cell, agent] = join_actions(config, resource, level)
        if config.num_jammers:
            jammers = config.roles["jammer"]
            resource = (self.sample_uniforms(1)[0, :, jammers] * config.num_resources).astype(int)
            actions[:, jammers] = join_actions(config, resource, self._max_level)
        return actions
