"""The allow list of `optimum`. Each field of `Config` belongs to exactly one of three groups."""

import dataclasses
from collections.abc import Callable

from gfnoma_env.config.hooks import Observer, Sampler
from gfnoma_env.config.schema import Config
from gfnoma_env.errors import NoOptimumError

SUPPORTED_SETTINGS = frozenset(
    {
        *("num_devices", "num_subchannels", "num_layers", "allow_idle"),
        *("cell_radius_m", "min_distance_m", "distances_m", "fading"),
        *("path_loss_exponent", "carrier_hz", "path_gain_1m_db", "path_loss_1km_db"),
        *("noise_dbm", "subchannel_bandwidth_hz", "max_subchannel_power_w"),
        *("power_levels_w", "power_levels_dbm", "power_pool_w", "power_pool_dbm"),
        *("min_rate_bps_hz", "access", "sic_residual", "blocklength", "block_error_rate"),
        *("layer_edges_m", "noise_figure_db", "rate_model", "max_sic_depth"),
        *("num_antennas", "combiner", "pilot_length"),
    }
)
"""Any value keeps slots independent, sub-channels separable, and the search's bounds valid."""

IRRELEVANT_SETTINGS = frozenset(
    {
        *("reward", "reward_sharing", "energy_price", "max_cycles"),
        *("arrival_rate", "queue_size", "deadline_slots", "harvest_w", "slot_s"),
        *("period_slots", "circuit_power_w"),
    }
)
"""No effect on the outcomes of a saturated cell without batteries. Reset to their defaults."""

RESTRICTED_SETTINGS: dict[str, tuple[Callable[[Config], object], str]] = {
    "num_primary": (lambda c: c.num_primary, "num_primary > 0 makes it a game"),
    "num_jammers": (lambda c: c.num_jammers, "num_jammers > 0 makes it a game"),
    "traffic": (
        lambda c: c.traffic != "saturated",
        "traffic is {traffic}, not 'saturated', so the active devices vary between slots",
    ),
    "battery_j": (lambda c: c.battery_j, "batteries (battery_j) couple consecutive slots"),
    "receiver": (lambda c: c.receiver, "a user-defined receiver can couple sub-channels and slots"),
    "num_pilots": (lambda c: c.num_pilots, "the search does not assign pilots (num_pilots)"),
    "speed_m_s": (
        lambda c: c.speed_m_s is not None,
        "speed_m_s correlates the fading, which makes the next slot's channel predictable",
    ),
    "fading_correlation": (
        lambda c: c.fading_correlation,
        "fading_correlation > 0 makes the next slot's channel predictable",
    ),
    "placement": (
        lambda c: c.distances_m is None and c.placement != "layered",
        "placement is not 'layered' and distances_m is None, so a device can adapt to its layer",
    ),
    "redraw_positions": (
        lambda c: c.distances_m is None and c.positions_last,
        "redraw_positions is 'episode', so a device can adapt to its distance",
    ),
    "shadowing_db": (
        lambda c: c.distances_m and c.shadowing_db,
        "with distances_m, shadowing_db is constant in an episode, so a device can estimate it",
    ),
    "observation": (
        lambda c: c.distances_m is None and isinstance(c.observation, Observer),
        "observation is an Observer, which can read the next slot's distances",
    ),
}
"""For each setting, the condition under which the search is not exact, and the reason."""


def make_search_config(config: Config) -> Config:
    """Return a one-slot `config` without the settings that cannot affect the throughput.

    Raises:
        NoOptimumError: If a fixed joint action is not provably optimal, or if a setting that is
            not classified in this module differs from its default.
    """
    for is_violated, reason in RESTRICTED_SETTINGS.values():
        if is_violated(config):
            traffic = "a Sampler" if isinstance(config.traffic, Sampler) else repr(config.traffic)
            reason = reason.format(traffic=traffic)
            raise NoOptimumError(f"No fixed joint action is provably optimal: {reason}.")
    defaults = {field.name: field.default for field in dataclasses.fields(config)}
    classified = SUPPORTED_SETTINGS.union(IRRELEVANT_SETTINGS, RESTRICTED_SETTINGS)
    for name, default in defaults.items():
        if name not in classified and getattr(config, name) != default:
            raise NoOptimumError(f"optimum supports {name} only at its default, {default!r}.")
    overrides = {name: defaults[name] for name in IRRELEVANT_SETTINGS}
    return config.replace(**overrides | {"observation": "local", "max_cycles": 1})
