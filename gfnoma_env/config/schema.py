"""`Config`: the declaration of every setting. Compiled code relies on its validation."""

# `declare_setting` returns a `dataclasses.field`, which is a valid default.
# ruff: noqa: RUF009

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, Self

from gfnoma_env.config import rules
from gfnoma_env.config.constants import ACCESS, REWARDS, TRAFFIC
from gfnoma_env.config.doppler import SPEED_OF_LIGHT_M_S, compute_fading_correlation
from gfnoma_env.config.fields import Condition, Conversion, declare_setting, format_attributes
from gfnoma_env.config.hooks import Observer, Sampler
from gfnoma_env.config.resolver import SettingsResolver, count_package_frames
from gfnoma_env.validation import (
    Choice,
    FloatRange,
    InstanceOf,
    IntRange,
    Nullable,
    SequenceOf,
    make_value_error,
    validate_bool,
    validate_power_w,
)

MAX_DEVICES = 100_000
MAX_SUBCHANNELS = 4096
MAX_ANTENNAS = 64

_DISTANCE_M = FloatRange(1e-3, 1e8, "metres")
_POWER_DBM = FloatRange(-60, 90, "dBm")
_HAS_FIXED_POSITIONS = Condition(lambda c: c.distances_m, "`distances_m` fixes the positions")
_HAS_NO_BUILT_IN_SIC = Condition(
    lambda c: c.access != "noma" or c.receiver, "`access` is not 'noma' or `receiver` is set"
)
_THERMAL_NOISE_DBM_HZ = -174
_HAS_POOL = Condition(lambda c: c.power_pool_w, "`power_pool_w` sets the power of each layer")


class _NoisePower:
    """Validator of one noise power in dBm, or a sequence of them."""

    _range = FloatRange(-250, 100, "dBm")

    def __call__(self, name: str, value: Any) -> float | tuple[float, ...]:
        if isinstance(value, list | tuple) or getattr(value, "ndim", 0) > 0:
            return SequenceOf(self._validate_scalar, MAX_SUBCHANNELS)(name, value)
        return self._validate_scalar(name, value)

    def _validate_scalar(self, name: str, value: Any) -> float:
        noise_dbm = self._range(name, value)
        if 0 < noise_dbm < 1e-6:
            allowed = "in dBm, and this looks like watts (1e-12 W is -90 dBm)"
            raise make_value_error(name, value, allowed)
        return noise_dbm

    def __str__(self) -> str:
        return f"{self._range}, or one for each sub-channel"


def _convert_to_watts(powers_dbm: Sequence[float]) -> tuple[float, ...]:
    return tuple(10 ** ((power_dbm - 30) / 10) for power_dbm in powers_dbm)


@dataclass(frozen=True, kw_only=True)
class Config:
    """The immutable settings of one cell. The defaults are the `layered` scenario.

    Create one with `scenario(name, ...)` or `Config(...)`, and derive another with `replace(...)`.
    An invalid value or combination raises `InputError`.
    """

    num_devices: int = declare_setting(8, IntRange(1, MAX_DEVICES), "Grant-free devices, N.")
    num_subchannels: int = declare_setting(4, IntRange(1, MAX_SUBCHANNELS), "Sub-channels, M.")
    num_layers: int = declare_setting(4, IntRange(1, 1024), "Concentric distance layers, L.")
    layer_edges_m: tuple[float, ...] | None = declare_setting(
        None,
        Nullable(SequenceOf(_DISTANCE_M, 1023)),
        "The L − 1 increasing boundaries between layers. None gives layers of equal width.",
    )
    cell_radius_m: float = declare_setting(1000.0, _DISTANCE_M, "Cell radius, R.")
    min_distance_m: float = declare_setting(
        10.0,
        _DISTANCE_M,
        "Minimum sampled distance: less than R, and in the first layer under layered placement.",
        ignored_if=Condition(
            lambda c: c.distances_m or isinstance(c.placement, Sampler),
            "`distances_m` or a `Sampler` supplies the positions",
        ),
    )
    placement: Literal["layered", "uniform"] | Sampler = declare_setting(
        "layered",
        Choice(("layered", "uniform"), Sampler, "a Sampler(function, draws)"),
        "Distribution of the positions: uniform in each device's layer, or in the cell.",
        ignored_if=_HAS_FIXED_POSITIONS,
    )
    redraw_positions: Literal["slot", "episode"] = declare_setting(
        "slot",
        Choice(("slot", "episode")),
        "Interval at which positions and shadowing are resampled.",
        ignored_if=_HAS_FIXED_POSITIONS,
    )
    distances_m: tuple[float, ...] | None = declare_setting(
        None,
        Nullable(SequenceOf(_DISTANCE_M, 2 * MAX_DEVICES)),
        "Fixed distance of each agent from the base station, at most R.",
    )

    path_loss_exponent: float = declare_setting(4.0, FloatRange(0, 10), "Path loss exponent, α.")
    carrier_hz: float = declare_setting(
        10e6,
        FloatRange(1e3, 1e15, "Hz"),
        "Carrier frequency. It sets the path gain at 1 m to its free-space value.",
        ignored_if=Condition(
            lambda c: c.path_gain_1m_db is not None and c.speed_m_s is None,
            "`path_gain_1m_db` or `path_loss_1km_db` sets the path loss intercept, and "
            "`speed_m_s` is None",
        ),
    )
    path_gain_1m_db: float | None = declare_setting(
        None,
        Nullable(FloatRange(-250, 150, "dB (a loss at 1 km is path_loss_1km_db)")),
        "Path gain at 1 m, the intercept C. A loss is negative.",
    )
    path_loss_1km_db: float | None = declare_setting(
        None,
        Nullable(FloatRange(1e-3, 400, "dB")),
        "Path loss at 1 km, positive, as in 3GPP's 128.1 + 37.6·log₁₀(d/km).",
        sets=Conversion(
            "path_gain_1m_db", lambda c: 30 * c.path_loss_exponent - c.path_loss_1km_db
        ),
    )
    shadowing_db: float = declare_setting(
        0.0, FloatRange(0, 20, "dB"), "Standard deviation of log-normal shadowing."
    )
    fading: Literal["rayleigh", "none"] | Sampler = declare_setting(
        "rayleigh",
        Choice(("rayleigh", "none"), Sampler, "a Sampler(function, draws)"),
        "Small-scale fading model.",
    )
    fading_correlation: float = declare_setting(
        0.0,
        FloatRange(0, 1),
        "Slot-to-slot correlation of the fading, ρ. A positive value requires Rayleigh fading, "
        "and positions that are constant within an episode.",
    )
    speed_m_s: float | None = declare_setting(
        None,
        Nullable(FloatRange(0, 1e5, "m/s")),
        "Device speed, v. It sets ρ = abs(J₀(2π·v·`carrier_hz`·`slot_s`/c)).",
        sets=Conversion(
            "fading_correlation",
            lambda c: compute_fading_correlation(c.speed_m_s, c.carrier_hz, c.slot_s),
        ),
    )
    noise_dbm: float | tuple[float, ...] = declare_setting(
        -90.0, _NoisePower(), "Noise power on one sub-channel."
    )
    noise_figure_db: float | None = declare_setting(
        None,
        Nullable(FloatRange(0, 100, "dB")),
        "Receiver noise figure. It sets the noise to −174 dBm/Hz + 10·log₁₀(B) + this value.",
        sets=Conversion(
            "noise_dbm",
            lambda c: (
                _THERMAL_NOISE_DBM_HZ
                + 10 * math.log10(c.subchannel_bandwidth_hz)
                + c.noise_figure_db
            ),
        ),
    )
    subchannel_bandwidth_hz: float = declare_setting(
        10e3,
        FloatRange(1e-3, 1e12, "Hz"),
        "Sub-channel bandwidth, B. It scales the noise only with `noise_figure_db`.",
    )

    power_levels_w: tuple[float, ...] = declare_setting(
        (0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.8, 0.9),
        SequenceOf(FloatRange(1e-9, 1e6, "watts (not dBm: see power_levels_dbm)"), 256),
        "Distinct transmit powers that an agent selects from. One level gives fixed power.",
        ignored_if=_HAS_POOL,
    )
    power_levels_dbm: tuple[float, ...] | None = declare_setting(
        None,
        Nullable(SequenceOf(_POWER_DBM, 256)),
        "The power levels in dBm.",
        ignored_if=_HAS_POOL,
        sets=Conversion("power_levels_w", lambda c: _convert_to_watts(c.power_levels_dbm)),
    )
    power_pool_w: tuple[float, ...] | None = declare_setting(
        None,
        Nullable(SequenceOf(FloatRange(1e-9, 1e6, "watts (not dBm: see power_pool_dbm)"), 1024)),
        "One transmit power for each layer (open-loop power control). Agents then select only a "
        "sub-channel.",
    )
    power_pool_dbm: tuple[float, ...] | None = declare_setting(
        None,
        Nullable(SequenceOf(_POWER_DBM, 1024)),
        "The power pool in dBm.",
        sets=Conversion("power_pool_w", lambda c: _convert_to_watts(c.power_pool_dbm)),
    )
    max_subchannel_power_w: float | None = declare_setting(
        1.0,
        Nullable(validate_power_w),
        "Sum-power constraint: the limit on the total transmit power on a sub-channel, at least "
        "the lowest power.",
    )
    min_rate_bps_hz: float = declare_setting(
        1.0, FloatRange(0, 64, "bit/s/Hz"), "Minimum rate / B. A packet below it is in outage."
    )
    access: Literal["noma", "oma", "collision"] = declare_setting(
        "noma", Choice(ACCESS), "Multiple-access scheme on each sub-channel."
    )
    sic_residual: float = declare_setting(
        0.0,
        FloatRange(0, 1),
        "Fraction of a cancelled signal's power that remains as interference.",
        ignored_if=_HAS_NO_BUILT_IN_SIC,
    )
    max_sic_depth: int | None = declare_setting(
        None,
        Nullable(IntRange(1, 2 * MAX_DEVICES)),
        "Maximum number of packets decoded on one sub-channel in a slot. 1 is capture without SIC.",
        invalid_if=_HAS_NO_BUILT_IN_SIC,
    )
    num_antennas: int = declare_setting(
        1, IntRange(1, MAX_ANTENNAS), "Receive antennas, A. More than 1 requires Rayleigh fading."
    )
    combiner: Literal["mmse", "mrc"] = declare_setting(
        "mmse",
        Choice(("mmse", "mrc")),
        "Linear combiner of the antennas: minimum mean square error, or maximum ratio.",
        ignored_if=Condition(
            lambda c: c.num_antennas == 1 or c.receiver, "`num_antennas` is 1 or `receiver` is set"
        ),
    )
    num_pilots: int | None = declare_setting(
        None,
        Nullable(IntRange(1, 1024)),
        "Orthogonal pilots per sub-channel, P, of which each action selects one. Senders that "
        "share a pilot are not decodable. It requires NOMA. With None, no pilots collide.",
    )
    pilot_length: int | None = declare_setting(
        None,
        Nullable(IntRange(1, 10**9)),
        "Pilot symbols for MMSE channel estimation, τ, at least P. It requires Rayleigh fading. "
        "None is perfect channel knowledge.",
        invalid_if=_HAS_NO_BUILT_IN_SIC,
    )
    receiver: Callable[[Any], Any] | None = declare_setting(
        None,
        Nullable(InstanceOf(Callable, "a function of the slot's Transmissions")),
        "A user-defined receiver, which replaces SIC. It requires NOMA.",
    )
    rate_model: Literal["adaptive", "fixed"] = declare_setting(
        "adaptive",
        Choice(("adaptive", "fixed")),
        "Rate of a decoded packet: the one that its SINR supports, or `min_rate_bps_hz`.",
    )
    blocklength: int | None = declare_setting(
        None,
        Nullable(IntRange(1, 10**9)),
        "Channel uses per slot and sub-channel, n, for finite blocklength rates. None gives the "
        "Shannon rate. Fixed-rate packets then have random block errors.",
        ignored_if=Condition(
            lambda c: c.receiver and c.rate_model == "fixed",
            "`receiver` decodes fixed-rate packets",
        ),
    )
    block_error_rate: float = declare_setting(
        1e-3,
        FloatRange(1e-15, 0.5),
        "Target block error rate of the finite blocklength rate, ε.",
        ignored_if=Condition(
            lambda c: c.blocklength is None or c.rate_model == "fixed",
            "`blocklength` is None or `rate_model` is 'fixed'",
        ),
    )

    traffic: Literal["saturated", "poisson", "burst", "periodic"] | Sampler = declare_setting(
        "saturated",
        Choice(TRAFFIC, Sampler, "a Sampler(function, draws)"),
        "Packet arrival process.",
    )
    arrival_rate: float | None = declare_setting(
        None,
        Nullable(FloatRange(0, 1e9, "packets per slot")),
        "Offered load of the entire cell, λ. Poisson and burst traffic require it.",
        invalid_if=Condition(
            lambda c: c.traffic not in ("poisson", "burst"), "`traffic` is not 'poisson' or 'burst'"
        ),
    )
    period_slots: int | None = declare_setting(
        None,
        Nullable(IntRange(1, 10**9)),
        "Period of each device's packets, at a phase that is uniform per device and episode. "
        "Periodic traffic requires it.",
        invalid_if=Condition(lambda c: c.traffic != "periodic", "`traffic` is not 'periodic'"),
    )
    queue_size: int = declare_setting(
        1,
        IntRange(1, 4096),
        "Capacity of each device's queue, in packets.",
        ignored_if=Condition(
            lambda c: c.deadline_slots == 1, "`deadline_slots` is 1, since no packet is queued"
        ),
    )
    deadline_slots: int = declare_setting(
        1, IntRange(1, 10**9), "Lifetime of a packet. More than 1 slot allows retransmission."
    )
    battery_j: float | None = declare_setting(
        None,
        Nullable(FloatRange(1e-15, 1e12, "joules")),
        "Battery capacity, at least the energy of one transmission. None is unlimited.",
    )
    harvest_w: float = declare_setting(
        0.0,
        FloatRange(0, 1e6, "watts"),
        "Harvested power.",
        invalid_if=Condition(lambda c: c.battery_j is None, "`battery_j` is None"),
    )
    circuit_power_w: float = declare_setting(
        0.0,
        FloatRange(0, 1e6, "watts"),
        "Power that a transmission consumes on top of the transmit power. It counts in batteries, "
        "energy efficiency and energy per bit.",
    )
    slot_s: float = declare_setting(
        0.01,
        FloatRange(1e-9, 1e6, "seconds"),
        "Slot duration. It converts power to battery energy.",
        ignored_if=Condition(
            lambda c: c.battery_j is None and c.speed_m_s is None,
            "`battery_j` and `speed_m_s` are None",
        ),
    )
    energy_price: float = declare_setting(
        0.0, FloatRange(0, 1e9), "Reward penalty per watt of transmit power."
    )

    num_primary: int = declare_setting(
        0,
        IntRange(0, MAX_SUBCHANNELS),
        "Grant-based primary users: at most M, and 0 when `reward` is 'paper' or 'age'.",
    )
    num_jammers: int = declare_setting(0, IntRange(0, MAX_SUBCHANNELS), "Jammers.")
    allow_idle: bool = declare_setting(
        False, validate_bool, "Whether the action space ends with an action that does not transmit."
    )
    reward: str | Callable[[Any], Any] = declare_setting(
        "throughput",
        Choice(REWARDS, Callable, "a function of the slot's Outcome"),
        "The team reward of a slot.",
    )
    reward_sharing: Literal["shared", "individual"] = declare_setting(
        "shared",
        Choice(("shared", "individual")),
        "Whether each device receives the team reward, or only its term of it.",
    )
    observation: Literal["local", "rates", "feedback"] | Observer = declare_setting(
        "local",
        Choice(("local", "rates", "feedback"), Observer, "an Observer(function, space)"),
        "Each agent's observation.",
    )
    max_cycles: int = declare_setting(100, IntRange(1, 10**9), "Episode length in slots.")

    def __new__(cls, *args: Any, **settings: Any) -> Self:
        # The generated __init__ would reject an unknown name without suggesting the closest one.
        RESOLVER.validate_names(settings)
        return super().__new__(cls)

    def __post_init__(self) -> None:
        RESOLVER.assign(self, dict(vars(self)))
        rules.validate_attenuation(self)

    @classmethod
    def from_dict(cls, values: Mapping[str, Any]) -> "Config":
        """Restore a stored config.

        Args:
            values: Field values by name. Missing fields take their defaults. Unlike the
                constructor, this accepts a path gain above 0 dB, which stored runs may have.

        Raises:
            InputError: If a name, a value or their combination is invalid.
        """
        RESOLVER.validate_names(values)
        config = object.__new__(cls)
        RESOLVER.assign(config, {name: s.default for name, s in SETTINGS.items()} | dict(values))
        return config

    def replace(self, **settings: Any) -> "Config":
        """Return a copy with `settings` overridden.

        Inherited values that the overrides invalidate are reset: `arrival_rate` by
        `traffic="saturated"`, `harvest_w` by `battery_j=None`, and a setting by its alternative,
        such as `power_levels_dbm` by `power_levels_w`.

        Args:
            **settings: New values by field name.

        Raises:
            InputError: If a name, a value or their combination is invalid.

        Warns:
            NoEffectWarning: If the copy ignores one of `settings`.
        """
        config = RESOLVER.apply_overrides(self, settings)
        rules.validate_attenuation(config, self)
        if count_package_frames() == 1:  # Configs that the packages derive are not user overrides.
            RESOLVER.warn_no_effect(self, config, settings)
        return config

    @property
    def num_agents(self) -> int:
        """The total number of primary users, devices and jammers."""
        return self.num_primary + self.num_devices + self.num_jammers

    @property
    def roles(self) -> dict[str, slice]:
        """The slice of the agents axis for each role that has agents."""
        counts = {"primary": self.num_primary, "device": self.num_devices}
        counts["jammer"] = self.num_jammers
        roles, start = {}, 0
        for role, count in counts.items():
            if count:
                roles[role] = slice(start, start + count)
            start += count
        return roles

    @property
    def agents(self) -> list[str]:
        """The agents' names, in the order of the agents axis."""
        return [
            f"{role}_{index}"
            for role, span in self.roles.items()
            for index in range(span.stop - span.start)
        ]

    @property
    def powers_w(self) -> tuple[float, ...]:
        """The transmit powers in use: `power_pool_w` if it is set, otherwise `power_levels_w`."""
        return self.power_pool_w or self.power_levels_w

    @property
    def num_levels(self) -> int:
        """The number of power levels in the action space: 1 under a power pool."""
        return 1 if self.power_pool_w else len(self.power_levels_w)

    @property
    def num_resources(self) -> int:
        """The number of resources that an agent can transmit on: sub-channels × pilots."""
        return self.num_subchannels * (self.num_pilots or 1)

    @property
    def num_actions(self) -> int:
        """The size of the action space: resources × levels, plus 1 if `allow_idle` is set."""
        return self.num_resources * self.num_levels + self.allow_idle

    @property
    def positions_last(self) -> bool:
        """Whether positions are constant within an episode."""
        return self.distances_m is not None or self.redraw_positions == "episode"

    @property
    def has_memory(self) -> bool:
        """Whether an action affects later slots, through queues, batteries or the age reward."""
        return self.deadline_slots > 1 or self.battery_j is not None or self.reward == "age"

    @property
    def layer_bounds_m(self) -> tuple[float, ...]:
        """The L + 1 radii at which the layers begin and end, from 0 to `cell_radius_m`."""
        radius_m, count = self.cell_radius_m, self.num_layers
        edges_m = self.layer_edges_m or [edge * radius_m / count for edge in range(1, count)]
        return 0.0, *edges_m, radius_m

    @property
    def home_layers(self) -> tuple[int, ...] | None:
        """Each device's layer under layered placement, otherwise None."""
        if self.placement != "layered" or self.distances_m is not None:
            return None
        return tuple(i * self.num_layers // self.num_devices for i in range(self.num_devices))

    @property
    def noise_w(self) -> tuple[float, ...]:
        """The noise power of each sub-channel, in watts."""
        dbm = self.noise_dbm
        return _convert_to_watts(dbm if isinstance(dbm, tuple) else (dbm,) * self.num_subchannels)

    def path_gain(self, distance_m: Any) -> Any:
        """Return the linear path gain C·r^−α, before shadowing and fading.

        Args:
            distance_m: A distance r in metres, or an array of distances.

        Returns:
            The gain, with the shape of `distance_m`.
        """
        if self.path_gain_1m_db is None:
            gain_1m = (SPEED_OF_LIGHT_M_S / (4 * math.pi * self.carrier_hz)) ** 2
        else:
            gain_1m = 10 ** (self.path_gain_1m_db / 10)
        return gain_1m * distance_m**-self.path_loss_exponent


RESOLVER = SettingsResolver(Config)
SETTINGS = RESOLVER.settings
Config.__doc__ = f"{Config.__doc__}{format_attributes(SETTINGS)}"
