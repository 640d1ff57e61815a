"""The model in plain float64 Python, one agent at a time. It shares no code with the simulator."""

import bisect
import cmath
import math
from collections import deque

import numpy as np
from scipy import special, stats

MASK = 2**64 - 1
GOLDEN = 0x9E3779B97F4A7C15
POSITION, SHADOWING, FADING, ARRIVAL_COUNT, ARRIVAL_DEVICE, ARRIVAL_PHASE = range(6)
BLOCK_ERROR = 7
CAUSES = "none power_constraint pilot_collision sic_depth outage block_error collision".split()  # noqa: SIM905


class RoundingAmbiguityError(Exception):
    """Float32 rounding could decide this slot either way."""


def hash_index(key, index):
    z = (key + index * GOLDEN) & MASK
    z = ((z ^ (z >> 30)) * 0xBF58476D1CE4E5B9) & MASK
    z = ((z ^ (z >> 27)) * 0x94D049BB133111EB) & MASK
    return z ^ (z >> 31)


def derive_slot_key(episode, slot, purpose):
    return hash_index(hash_index(hash_index(GOLDEN, episode), slot + 1), purpose)


def is_at_least(value, threshold):
    if value != threshold and math.isclose(value, threshold, rel_tol=2e-5):
        raise RoundingAmbiguityError
    return value >= threshold


def combine_antennas(combiner, channel, interferers, noise_w):
    """Return the SINR, where the interference-plus-noise covariance is root·rootᴴ."""
    root = np.column_stack([math.sqrt(noise_w) * np.eye(len(channel)), *interferers])
    if combiner == "mrc" or len(channel) == 1:
        return np.linalg.norm(channel) ** 4 / np.linalg.norm(channel.conj() @ root) ** 2
    return np.linalg.norm(np.linalg.lstsq(root, channel, rcond=0)[0]) ** 2


class Agent:
    def __init__(self, role, index, stream):
        self.role, self.index, self.stream = role, index, stream
        self.queue, self.information_age = deque(), 1


class Cell:
    def __init__(self, config, seed, cell=0, episode=0):
        self.config, self.episode, self.slot, self.last_sum = config, episode, 0, 0.0
        root = int(np.random.SeedSequence(seed).generate_state(1, np.uint64)[0])
        counts = {
            "primary": config.num_primary,
            "device": config.num_devices,
            "jammer": config.num_jammers,
        }
        names = [(role, i) for role, count in counts.items() for i in range(count)]
        self.agents = [
            Agent(role, index, hash_index(hash_index(root, cell), k + 1))
            for k, (role, index) in enumerate(names)
        ]
        self.devices = [a for a in self.agents if a.role == "device"]
        self.links = range(config.num_subchannels * config.num_antennas)
        self.correlation = config.fading_correlation
        if config.speed_m_s is not None:
            doppler_hz = config.speed_m_s * config.carrier_hz / 299_792_458
            self.correlation = abs(special.j0(2 * math.pi * doppler_hz * config.slot_s))
        for a in self.agents:
            a.battery_j = config.battery_j
            if self.correlation:
                a.h = self.sample_links(a, -1, self.links)
        self.sample_positions()
        self.sample_arrivals()

    def sample_bits(self, agent, slot, purpose, index):
        return hash_index(agent.stream + derive_slot_key(self.episode, slot, purpose), index)

    def sample_uniform(self, *key):
        return ((self.sample_bits(*key) >> 41) + 0.5) / 2**23

    def sample_integer(self, stop, *key):
        return (self.sample_bits(*key) >> 32) * stop >> 32

    def sample_exponential(self, *key, resolve_tail=True):
        complement = (MASK - self.sample_bits(*key) + 0.5) / 2**64
        if resolve_tail and complement < 2**-17:
            return -math.log1p(-complement)
        return -math.log(self.sample_uniform(*key))

    def sample_normal(self, agent, slot, purpose, index, resolve_tail=False):
        power = self.sample_exponential(agent, slot, purpose, index, resolve_tail=resolve_tail)
        phase = self.sample_uniform(agent, slot, purpose, index + 2**32) - 0.5
        return cmath.rect(math.sqrt(power), 2 * math.pi * phase)

    def sample_links(self, agent, slot, links):
        resolve_tail = self.correlation < 0.1
        return np.array([self.sample_normal(agent, slot, FADING, k, resolve_tail) for k in links])

    def sample_positions(self):
        c = self.config
        edges_m = [k * c.cell_radius_m / c.num_layers for k in range(1, c.num_layers)]
        bounds_m = [0, *(c.layer_edges_m or edges_m), c.cell_radius_m]
        gain_1m = (299_792_458 / (4 * math.pi * c.carrier_hz)) ** 2
        if c.path_gain_1m_db is not None:
            gain_1m = 10 ** (c.path_gain_1m_db / 10)
        for k, a in enumerate(self.agents):
            if c.distances_m:
                a.distance_m = c.distances_m[k]
            else:
                inner, outer = c.min_distance_m, c.cell_radius_m
                if c.placement == "layered" and a.role == "device":
                    home = a.index * c.num_layers // c.num_devices
                    inner, outer = max(inner, bounds_m[home]), bounds_m[home + 1]
                u = self.sample_uniform(a, self.slot, POSITION, 0)
                a.distance_m = math.sqrt(inner**2 + u * (outer**2 - inner**2))
                for bound_m in bounds_m:
                    is_at_least(a.distance_m, bound_m)
            a.layer = bisect.bisect_left(bounds_m, a.distance_m) - 1
            normal = math.sqrt(2) * self.sample_normal(a, self.slot, SHADOWING, 0).real
            shadowing = 10 ** (c.shadowing_db * normal / 10)
            a.gain = gain_1m * a.distance_m**-c.path_loss_exponent * shadowing

    def select_arriving_devices(self):
        c, n, first = self.config, len(self.devices), self.devices[0]
        if c.traffic == "saturated":
            return range(n)
        if c.traffic == "periodic":
            period = c.period_slots
            phases = [self.sample_integer(period, a, 0, ARRIVAL_PHASE, 0) for a in self.devices]
            return [k for k, phase in enumerate(phases) if (self.slot - phase) % period == 0]
        mean, selected = c.arrival_rate, set()
        if c.traffic == "burst":
            start, end = special.betainc(
                3, 4, np.minimum([self.slot, self.slot + 1], c.max_cycles) / c.max_cycles
            )
            mean *= c.max_cycles * (end - start)
        gaps = [self.sample_exponential(first, self.slot, ARRIVAL_COUNT, k) for k in range(n)]
        for last in range(n - sum(is_at_least(mean, t) for t in np.cumsum(gaps)), n):
            index = self.sample_integer(last + 1, first, self.slot, ARRIVAL_DEVICE, last)
            selected.add(last if index in selected else index)
        return selected

    def sample_arrivals(self):
        selected = self.select_arriving_devices()
        for a in self.agents:
            a.arrived = a.role == "primary" or (a.role == "device" and a.index in selected)
            a.overflowed = a.arrived and len(a.queue) == self.config.queue_size
            if a.arrived and not a.overflowed:
                a.queue.append(self.slot)

    def transmit(self, a, action):
        c = self.config
        levels = [c.power_pool_w[a.layer]] if c.power_pool_w else c.power_levels_w
        resource, level = divmod(action, len(levels))
        a.subchannel, a.pilot = divmod(resource, c.num_pilots or 1)
        a.power_w = levels[level]
        a.has_packet = bool(a.queue) or a.role == "jammer"
        a.age_slots = self.slot - a.queue[0] if a.queue else 0
        a.transmitted = a.has_packet and a.subchannel < c.num_subchannels
        if a.transmitted and c.battery_j and a.role == "device":
            energy_j = (a.power_w + c.circuit_power_w) * c.slot_s
            a.transmitted = energy_j <= a.battery_j * (1 + 1e-6)
            a.battery_j = max(a.battery_j - a.transmitted * energy_j, 0)
        if a.role == "primary":
            a.subchannel = a.index
        if not a.transmitted:
            a.subchannel, a.pilot, a.power_w = -1, 0, 0.0

        h, links = np.ones(1), self.links[max(a.subchannel, 0) :: c.num_subchannels]
        if rho := self.correlation:
            a.h = rho * a.h + math.sqrt(1 - rho**2) * self.sample_links(a, self.slot, self.links)
            h = a.h[links]
            if a.transmitted and np.linalg.norm(h) ** 2 < 1e-3:  # A difference of large terms
                raise RoundingAmbiguityError
        elif c.fading == "rayleigh":
            h = self.sample_links(a, self.slot, links)
        a.channel = math.sqrt(a.power_w * a.gain) * h
        a.received_power_w = a.power_w * a.gain * np.linalg.norm(h) ** 2
        a.sinr, a.rate_bps, a.decoded, a.cause = 0.0, 0.0, False, "none"

    def compute_sinr(self, a, weighted_interferers, noise_w):
        interferers = [math.sqrt(weight) * b.channel for b, weight in weighted_interferers]
        sinr = combine_antennas(self.config.combiner, a.channel, interferers, noise_w)
        perturbed = a.channel * (1 + 1e-6j * np.cos(np.arange(len(a.channel))))
        other = combine_antennas(self.config.combiner, perturbed, interferers, noise_w)
        if not math.isclose(sinr, other, rel_tol=2e-5):
            raise RoundingAmbiguityError
        return sinr

    def try_to_decode(self, a, sinr, user_count=1):
        c, a.sinr = self.config, sinr
        rate = math.log1p(sinr) / math.log(2)
        dispersion = -math.expm1(-2 * math.log1p(sinr)) * math.log2(math.e) ** 2
        deviation = math.sqrt(dispersion * user_count / (c.blocklength or math.inf))
        if c.blocklength and c.rate_model == "fixed":
            margin = rate - user_count * c.min_rate_bps_hz
            u = self.sample_bits(a, self.slot, BLOCK_ERROR, 0) / 2**64
            a.decoded = is_at_least(u, special.ndtr(-margin / deviation))
            cause = "block_error" if is_at_least(rate, rate - margin) else "outage"
        else:
            backoff = deviation * stats.norm.isf(c.block_error_rate) if c.blocklength else 0
            if math.isclose(rate, backoff, rel_tol=0.05):
                raise RoundingAmbiguityError
            rate, cause = max(rate - backoff, 0) / user_count, "outage"
            a.decoded = is_at_least(rate, c.min_rate_bps_hz * (1 - 1e-6))
        rate = c.min_rate_bps_hz if c.rate_model == "fixed" else rate
        a.rate_bps = a.decoded * rate * c.subchannel_bandwidth_hz
        a.cause = "none" if a.decoded else cause

    def receive(self, m):
        c = self.config
        senders = [a for a in self.agents if a.subchannel == m and a.role != "jammer"]
        persistent = [(a, 1) for a in self.agents if a.subchannel == m and a.role == "jammer"]
        noise_dbm = c.noise_dbm[m] if isinstance(c.noise_dbm, tuple) else c.noise_dbm
        if c.noise_figure_db is not None:
            noise_dbm = -174 + 10 * math.log10(c.subchannel_bandwidth_hz) + c.noise_figure_db
        noise_w = 10 ** (noise_dbm / 10) / 1000
        limit_w = (c.max_subchannel_power_w or math.inf) * (1 + 1e-6)
        has_collision = c.access == "collision" and len(senders) > 1
        if has_collision or math.fsum(a.power_w for a in senders) > limit_w:
            for a in senders:
                a.cause = "collision" if has_collision else "power_constraint"
        elif c.access == "noma":
            self.cancel_successively(senders, persistent, noise_w)
        else:
            for a in senders:
                sinr = len(senders) * self.compute_sinr(a, persistent, noise_w)
                self.try_to_decode(a, sinr, len(senders))

    def cancel_successively(self, senders, persistent, noise_w):
        c = self.config
        if tau := c.pilot_length:
            mean_snrs = [a.power_w * a.gain / noise_w for a in senders]
            for a, beta in zip(senders, mean_snrs, strict=True):
                a.channel = a.channel * math.sqrt(tau * beta**2 / (1 + tau * beta) / beta)
            noise_w *= 1 + sum(beta / (1 + tau * beta) for beta in mean_snrs)
        for a in senders:
            if c.num_pilots and sum(b.pilot == a.pilot for b in senders) > 1:
                a.cause = "pilot_collision"
                persistent.append((a, 1))
        order = [a for a in senders if a.cause == "none"]
        order.sort(key=lambda a: -np.linalg.norm(a.channel))
        cause = "none"
        for k, a in enumerate(order):
            a.cause = cause = "sic_depth" if cause == "none" and k == c.max_sic_depth else cause
            if cause == "none":
                for b in order[k + 1 : k + 2]:
                    is_at_least(np.linalg.norm(a.channel), np.linalg.norm(b.channel))
                others = [(b, c.sic_residual) for b in order[:k]] + [(b, 1) for b in order[k + 1 :]]
                self.try_to_decode(a, self.compute_sinr(a, persistent + others, noise_w))
                cause = a.cause

    def compute_reward_term(self, a):
        c = self.config
        if 0 <= a.subchannel < c.num_primary and not self.agents[a.subchannel].decoded:
            return 0.0
        if c.reward == "packets":
            return a.decoded / c.num_subchannels
        if c.reward == "age":
            return -a.information_age / c.num_devices**2
        if c.reward == "energy_efficiency":
            power_w = a.power_w + c.circuit_power_w
            return a.rate_bps / 1e6 / power_w / c.num_devices if a.transmitted else 0.0
        if c.reward == "fair":
            backlogged_count = sum(d.has_packet for d in self.devices)
            return math.log1p(a.rate_bps / c.subchannel_bandwidth_hz) / max(backlogged_count, 1)
        return a.rate_bps / 1e6

    def compute_rewards(self):
        c = self.config
        terms = [self.compute_reward_term(a) for a in self.devices]
        if c.reward == "paper":
            senders = [a for a in self.devices if a.transmitted]
            sizes = [sum(a.subchannel == m for a in senders) for m in range(c.num_subchannels)]
            clustered = len(senders) < 2 * c.num_subchannels or min(sizes) >= 2
            total, last = math.fsum(terms), self.last_sum
            self.last_sum = total
            if not (is_at_least(total, last) and all(a.decoded for a in senders) and clustered):
                terms = [0.0] * len(terms)
        terms = [t - c.energy_price * a.power_w for t, a in zip(terms, self.devices, strict=True)]
        primaries = self.agents[: c.num_primary]
        return [
            *(a.rate_bps / 1e6 - c.energy_price * a.power_w for a in primaries),
            *(terms if c.reward_sharing == "individual" else [sum(terms)] * len(terms)),
            *[-sum(terms)] * c.num_jammers,
        ]

    def step(self, actions, fields):
        """Return the rewards, and these fields of the outcome."""
        c = self.config
        for a, action in zip(self.agents, actions, strict=True):
            self.transmit(a, int(action))
        for m in range(c.num_subchannels):
            self.receive(m)
        for a in self.agents:
            a.failure = CAUSES.index(a.cause)
            a.information_age = 1 if a.decoded else a.information_age + 1
        rewards = self.compute_rewards()
        for a in self.agents:
            a.expired = bool(a.queue) and not a.decoded and a.age_slots >= c.deadline_slots - 1
            if a.decoded or a.expired or a.role == "primary":
                a.queue.popleft()
            if c.battery_j:
                a.battery_j = min(a.battery_j + c.harvest_w * c.slot_s, c.battery_j)
        outcome = {name: [getattr(a, name) for a in self.agents] for name in fields}
        self.slot += 1
        if c.redraw_positions == "slot" and not c.distances_m:
            self.sample_positions()
        self.sample_arrivals()
        return rewards, outcome
