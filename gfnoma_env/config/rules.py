"""Validation rules that involve several settings."""

import math
from typing import TYPE_CHECKING

from gfnoma_env.config.constants import TOLERANCE
from gfnoma_env.errors import InputError
from gfnoma_env.validation import make_value_error

if TYPE_CHECKING:
    from gfnoma_env.config.schema import Config

# float32 represents these gains with a margin for transmit power, shadowing and fading.
_MIN_GAIN_DB, _MAX_GAIN_DB = -280, 120
MAX_ACTIONS = 1 << 20  # The simulator decodes actions in float32.
_INTERCEPT_HINT = (
    "path_gain_1m_db is a gain at 1 m, so a loss is negative; give a loss at 1 km, such as 3GPP's "
    "128.1 dB, as path_loss_1km_db. Check also path_loss_exponent, carrier_hz (in Hz), "
    "min_distance_m and distances_m."
)


def validate_combination(config: "Config") -> None:
    """Raise `InputError` if individually valid settings are inconsistent."""
    _validate_layer_edges(config)
    _validate_geometry(config)
    _validate_powers(config)
    _validate_channel(config)
    _validate_receiver(config)
    _validate_agents(config)


def validate_attenuation(config: "Config", base: "Config | None" = None) -> None:
    """Raise `InputError` if the intercept gives a path gain above 0 dB at the minimum distance.

    Two cases are exempt. The default intercept exceeds 0 dB by itself within 1.5 m. A gain that
    `base` already has comes from a stored config, which must remain usable.
    """
    if config.path_gain_1m_db is None and config.carrier_hz >= type(config).carrier_hz:
        return
    distance_m = _get_distance_range_m(config)[0]
    gain = config.path_gain(distance_m)
    if gain > 1 + TOLERANCE and not (base and gain <= _compute_max_path_gain(base)):
        raise InputError(
            f"The path gain at {distance_m:g} m is {10 * math.log10(gain):+.1f} dB, but a path "
            f"cannot amplify. {_INTERCEPT_HINT}"
        )


def _compute_max_path_gain(config: "Config") -> float:
    return config.path_gain(_get_distance_range_m(config)[0])


def _get_distance_range_m(config: "Config") -> tuple[float, float]:
    if config.distances_m is None:
        return config.min_distance_m, config.cell_radius_m
    return min(config.distances_m), max(config.distances_m)


def _validate_layer_edges(config: "Config") -> None:
    if config.layer_edges_m is None:
        return
    bounds_m = config.layer_bounds_m
    if len(bounds_m) != config.num_layers + 1 or list(bounds_m) != sorted(set(bounds_m)):
        allowed = (
            f"{config.num_layers - 1} increasing distances (num_layers - 1) under cell_radius_m, "
            f"{config.cell_radius_m:g}"
        )
        raise make_value_error("layer_edges_m", config.layer_edges_m, allowed)


def _validate_geometry(config: "Config") -> None:
    radius_m, distances_m = config.cell_radius_m, config.distances_m
    min_m, max_m = _get_distance_range_m(config)
    if distances_m is not None:
        if len(distances_m) != config.num_agents:
            allowed = f"one distance for each of the {config.num_agents} agents (see num_devices)"
            raise make_value_error("distances_m", distances_m, allowed)
        if max_m > radius_m:
            allowed = f"within cell_radius_m, {radius_m:g}"
            raise make_value_error("distances_m", distances_m, allowed)
    elif min_m >= radius_m:
        raise make_value_error("min_distance_m", min_m, f"less than cell_radius_m, {radius_m:g}")
    elif config.placement == "layered" and min_m >= (edge_m := config.layer_bounds_m[1]):
        allowed = f"inside the first layer, which ends at {edge_m:g} m (see num_layers)"
        raise make_value_error("min_distance_m", min_m, allowed)
    for distance_m in (min_m, max_m):
        gain_db = 10 * math.log10(config.path_gain(distance_m))
        if not _MIN_GAIN_DB <= gain_db <= _MAX_GAIN_DB:
            raise InputError(
                f"The path gain at {distance_m:g} m is {gain_db:.0f} dB, but must be from "
                f"{_MIN_GAIN_DB} to {_MAX_GAIN_DB} dB. {_INTERCEPT_HINT}"
            )


def _validate_powers(config: "Config") -> None:
    levels_name = "power_levels_dbm" if config.power_levels_dbm else "power_levels_w"
    pool_name = "power_pool_dbm" if config.power_pool_dbm else "power_pool_w"
    if len(set(config.power_levels_w)) < len(config.power_levels_w):
        raise make_value_error(levels_name, getattr(config, levels_name), "free of duplicates")
    if config.power_pool_w and len(config.power_pool_w) != config.num_layers:
        allowed = f"one power for each of the {config.num_layers} layers (see num_layers)"
        raise make_value_error(pool_name, getattr(config, pool_name), allowed)
    limit_w, min_power_w = config.max_subchannel_power_w, min(config.powers_w)
    if limit_w is not None and min_power_w > limit_w * (1 + TOLERANCE):
        name = pool_name if config.power_pool_w else levels_name
        allowed = f"None or at least the lowest of {name}, {min_power_w:g} W (in watts, not dBm)"
        raise make_value_error("max_subchannel_power_w", limit_w, allowed)
    energy_j = (min_power_w + config.circuit_power_w) * config.slot_s
    if config.battery_j is not None and energy_j > config.battery_j * (1 + TOLERANCE):
        allowed = f"None or at least {energy_j:g} J, (lowest power + circuit_power_w) × slot_s"
        raise make_value_error("battery_j", config.battery_j, allowed)


def _validate_channel(config: "Config") -> None:
    if isinstance(config.noise_dbm, tuple) and len(config.noise_dbm) != config.num_subchannels:
        allowed = f"one number, or one for each of the {config.num_subchannels} sub-channels"
        raise make_value_error("noise_dbm", config.noise_dbm, allowed)
    if config.fading_correlation:
        has_speed = config.speed_m_s is not None
        name, default = ("speed_m_s", None) if has_speed else ("fading_correlation", 0)
        value = getattr(config, name)
        if config.fading != "rayleigh":
            raise make_value_error(name, value, f"{default} unless fading='rayleigh'")
        if not config.positions_last:
            allowed = f"{default} unless redraw_positions='episode' or distances_m is set"
            raise make_value_error(name, value, allowed)


def _validate_receiver(config: "Config") -> None:
    if config.fading != "rayleigh" and config.num_antennas > 1:
        raise make_value_error("num_antennas", config.num_antennas, "1 unless fading='rayleigh'")
    if config.fading != "rayleigh" and config.pilot_length:
        raise make_value_error("pilot_length", config.pilot_length, "None unless fading='rayleigh'")
    for name in ("num_pilots", "receiver"):
        if config.access != "noma" and getattr(config, name) is not None:
            raise make_value_error(name, getattr(config, name), "None unless access='noma'")
    if config.pilot_length and config.pilot_length < (config.num_pilots or 1):
        allowed = f"at least num_pilots, {config.num_pilots}, for the pilots to be orthogonal"
        raise make_value_error("pilot_length", config.pilot_length, allowed)
    if config.num_resources * config.num_levels > MAX_ACTIONS:
        allowed = f"small enough that sub-channels x pilots x levels is at most {MAX_ACTIONS:,}"
        raise make_value_error("num_pilots", config.num_pilots, allowed)
    if config.rate_model == "fixed" and not config.min_rate_bps_hz:
        raise make_value_error("min_rate_bps_hz", 0, "positive when rate_model is 'fixed'")


def _validate_agents(config: "Config") -> None:
    if config.traffic == "periodic" and config.period_slots is None:
        raise make_value_error("period_slots", None, "the period when traffic is 'periodic'")
    if config.traffic in ("poisson", "burst") and config.arrival_rate is None:
        allowed = f"the mean packets per slot when traffic is {config.traffic!r}"
        raise make_value_error("arrival_rate", None, allowed)
    if config.num_primary > config.num_subchannels:
        allowed = f"at most num_subchannels, {config.num_subchannels}"
        raise make_value_error("num_primary", config.num_primary, allowed)
    if config.num_primary and config.reward in ("paper", "age"):
        allowed = f"0 when reward is {config.reward!r}"
        raise make_value_error("num_primary", config.num_primary, allowed)
