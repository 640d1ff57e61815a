"""A `Config` as compiled code reads it: one record of scalars, and a few lookup tables."""

import functools
import math
from statistics import NormalDist
from typing import Any, NamedTuple, get_args, get_type_hints

import numpy as np
from numpy import bool_, float32, float64, int32, int64

from gfnoma_env.config.constants import ACCESS, FAILURE_CAUSES, REWARDS, TOLERANCE, TRAFFIC
from gfnoma_env.config.hooks import Sampler
from gfnoma_env.config.schema import Config
from gfnoma_env.simulator.jit.compiler import STAGE_GROUPS
from gfnoma_env.spaces.features import FEATURES, RATE_SCALE_BPS_HZ
from gfnoma_env.spaces.observations import observation_layout

Parameters = Any
"""The NumPy record that `pack_parameters` builds. Stages read its fields as attributes."""

NOMA, OMA, COLLISION = range(len(ACCESS))
SATURATED, POISSON, BURST, PERIODIC, CUSTOM_TRAFFIC = range(len(TRAFFIC) + 1)
THROUGHPUT, PAPER, PACKETS, ENERGY_EFFICIENCY, FAIR, AGE, CUSTOM_REWARD = range(len(REWARDS) + 1)
POWER_CONSTRAINT, PILOT_COLLISION, SIC_DEPTH, OUTAGE, BLOCK_ERROR, PACKET_COLLISION = range(
    1, len(FAILURE_CAUSES)
)
ANY_LAYER = -1
CHUNK = 4
"""Observation columns are copied this many at a time, so their sources are padded in front."""

FIRST_BAND, FIRST_AGENT, IDENTITY, HOME_LAYER = range(4)
"""The rows of `Tables.offsets`."""

INNER_SQUARE, SQUARE_RANGE, LAYER_EDGE_M = range(3)
"""The rows of `Tables.rings`."""

_SCALAR_DTYPES = {bool: bool_, int: int64, float: float32}
_SETTING_DTYPES = {
    name: dtype
    for name, hint in get_type_hints(Config).items()
    for python_type, dtype in _SCALAR_DTYPES.items()
    if hint is python_type or get_args(hint) == (python_type, type(None))
}


class Tiling(NamedTuple):
    """The division of a batch into tiles.

    Attributes:
        cells: The cells in a full tile.
        size: Its agents or its bands, whichever are more.
    """

    cells: int
    size: int


def choose_tiling(config: Config, num_cells: int, target_size: int) -> Tiling:
    """Return the largest tile within `target_size`, but of at least one cell."""
    cell_size = max(config.num_agents, config.num_resources)
    cells = min(num_cells, max(1, target_size // cell_size))
    return Tiling(cells, cells * cell_size)


def has_supplied_positions(config: Config) -> bool:
    """Return True if positions come from `distances_m` or a `Sampler`."""
    return config.distances_m is not None or isinstance(config.placement, Sampler)


def uses_combiner(config: Config) -> bool:
    """Return True if SINRs come from `stages.combiner`, and not from sums of received powers."""
    is_needed = config.num_antennas > 1 or config.num_pilots or config.pilot_length
    return bool(is_needed and not config.receiver)


def count_factor_entries(config: Config) -> int:
    """Return the complex numbers that `stages.combiner` needs for each band."""
    return config.num_antennas * (config.num_antennas + 3) // 2


def uses_extension_stages(config: Config) -> bool:
    """Return True if `config` has a setting that an `extension_stage` implements."""
    return bool(
        uses_combiner(config)
        or config.receiver
        or config.max_sic_depth
        or config.layer_edges_m
        or config.rate_model == "fixed"
        or config.reward == "age"
        or config.observation == "feedback"
        or config.traffic not in TRAFFIC[:PERIODIC]
    )


def select_stage_groups(config: Config, compares_pairs: bool) -> tuple[str, ...]:
    """Return the groups of optional stages to compile: one of three kernels.

    Compiling only one group shortens the first start, and having few kernels spares a sweep over
    settings from compiling many.
    """
    uses_games = (
        config.num_agents > config.num_devices
        or has_supplied_positions(config)
        or config.observation == "rates"
        or config.reward in ("paper", "fair")
    )
    uses_dynamics = (
        config.traffic != "saturated"
        or config.has_memory
        or config.fading_correlation
        or config.shadowing_db
        or not compares_pairs
    )
    if uses_extension_stages(config) or (uses_games and uses_dynamics):
        return STAGE_GROUPS
    return ("dynamics",) if uses_dynamics else ("games",)


def pack_parameters(
    config: Config, num_cells: int, tile_cells: int, compares_pairs: bool
) -> np.ndarray:
    """Return a record array of length one, which is far cheaper to pass than many scalars.

    Every `bool`, `int` or `float` field of `Config` is in it under its own name, with None as 0
    and floats as float32. The entries below add derived values, or replace a field's.
    """
    fields = {name: dtype(getattr(config, name) or 0) for name, dtype in _SETTING_DTYPES.items()}
    backoff = 0.0
    has_fixed_rate = config.rate_model == "fixed"
    groups = select_stage_groups(config, compares_pairs)
    if config.blocklength and not has_fixed_rate:
        backoff = -NormalDist().inv_cdf(config.block_error_rate) / math.sqrt(config.blocklength)
    reward = REWARDS.index(config.reward) if isinstance(config.reward, str) else CUSTOM_REWARD
    traffic = TRAFFIC.index(config.traffic) if isinstance(config.traffic, str) else CUSTOM_TRAFFIC
    features = [feature for feature in FEATURES if feature.is_present(config)]
    counts = observation_layout(config).get("decoded_counts", slice(0, 0))
    feature_per_bps_hz = float32(1 / RATE_SCALE_BPS_HZ)
    fields |= {
        "num_cells": int64(num_cells),
        "tile_cells": int64(tile_cells),
        "num_agents": int64(config.num_agents),
        "num_levels": int64(config.num_levels),
        "num_resources": int64(config.num_resources),
        "is_extended": bool_(uses_extension_stages(config)),
        # Placement and channel
        "positions_last": bool_(config.positions_last),
        "positions_supplied": bool_(has_supplied_positions(config)),
        "has_layer_edges": bool_(config.layer_edges_m is not None),
        "edge_gain": float32(config.path_gain(config.cell_radius_m)),
        "rayleigh": bool_(config.fading == "rayleigh"),
        "fading_innovation": float32(math.sqrt(1 - config.fading_correlation**2)),
        # Transmitter and receiver
        "has_pool": bool_(config.power_pool_w is not None),
        "max_power_w": float32(max(config.powers_w)),
        "access": int64(ACCESS.index(config.access)),
        "compares_pairs": bool_(compares_pairs),
        "has_uniform_noise": bool_(len(set(config.noise_w)) == 1),
        "power_limit_w": float64((config.max_subchannel_power_w or math.inf) * (1 + TOLERANCE)),
        "rate_threshold_bps_hz": float32(config.min_rate_bps_hz * (1 - TOLERANCE)),
        "blocklength_backoff": float32(backoff),
        "uses_combiner": bool_(uses_combiner(config)),
        "uses_mrc": bool_(config.combiner == "mrc"),
        "factor_size": int64(count_factor_entries(config)),
        "has_custom_receiver": bool_(config.receiver is not None),
        "has_fixed_rate": bool_(has_fixed_rate),
        "has_block_errors": bool_(has_fixed_rate and config.blocklength is not None),
        # Traffic and energy
        "traffic": int64(traffic),
        "arrival_rate": float64(config.arrival_rate or 0),
        "battery_capacity_j": float64(config.battery_j or 0),
        "harvest_j": float64(config.harvest_w * config.slot_s),
        "circuit_power_w": float64(config.circuit_power_w),
        "slot_s": float64(config.slot_s),
        # Reward and observation
        "reward": int64(reward),
        "shared_reward": bool_(config.reward_sharing == "shared"),
        "energy_price": float64(config.energy_price),
        "observes_rates": bool_(config.observation == "rates"),
        "observes_feedback": bool_(config.observation == "feedback"),
        "feedback_row_mask": int64(sum(f.in_feedback << row for row, f in enumerate(features))),
        "counts_column": int64(counts.start),
        "feature_per_bps_hz": feature_per_bps_hz,
        "feature_per_bps": feature_per_bps_hz / float32(config.subchannel_bandwidth_hz),
        "feature_mask": int64(sum(1 << FEATURES.index(feature) for feature in features)),
    }
    fields |= {f"includes_{group}": bool_(True) for group in groups}
    dtype = _make_record_dtype(tuple(fields), tuple(map(type, fields.values())))
    return np.array([tuple(fields.values())], dtype)


@functools.cache
def _make_record_dtype(names: tuple[str, ...], formats: tuple[type, ...]) -> np.dtype:
    return np.dtype((np.record, np.dtype(list(zip(names, formats, strict=True)), align=True)))


class Tables(NamedTuple):
    """Lookup tables that are the same in every tile and slot."""

    powers_w: np.ndarray  # [levels or layers, and a zero]; float64, so that sums meet TOLERANCE
    noise_w: np.ndarray  # [subchannels]
    rings: np.ndarray  # [3, tile agents or layers]: each agent's bounds on (r/R)², layers' edges
    # [4, tile agents]: its cell's first band and agent, its offset in `identity`, and the layer
    # that it stays in, or ANY_LAYER.
    offsets: np.ndarray
    identity: np.ndarray  # CHUNK zeros, and then each agent's role and index columns


def build_tables(config: Config, tile_cells: int) -> Tables:
    """Return the tables for tiles of `tile_cells` cells."""
    num_agents = config.num_agents
    home_layer = np.full(num_agents, ANY_LAYER, int32)
    home_layer[config.roles["device"]] = config.home_layers or ANY_LAYER
    index = np.arange(num_agents)[:, None]
    identity: list[np.ndarray] = [index >> np.arange((num_agents - 1).bit_length()) & 1]
    if num_agents > config.num_devices:
        identity[:0] = [index < config.num_primary, index >= num_agents - config.num_jammers]
    columns = np.hstack(identity)
    cell, agent = np.divmod(np.arange(tile_cells * num_agents), num_agents)
    offsets = (
        cell * config.num_subchannels,
        cell * num_agents,
        agent * columns.shape[1],
        home_layer[agent],
    )
    return Tables(
        powers_w=np.array([*config.powers_w, 0]),
        noise_w=np.array(config.noise_w, float32),
        rings=_build_rings(config, home_layer[agent]),
        offsets=np.array(offsets, int32),
        identity=np.hstack([np.zeros(CHUNK), columns.ravel()], dtype=float32),
    )


def _build_rings(config: Config, home_layer: np.ndarray) -> np.ndarray:
    bounds = np.arange(config.num_layers + 1, dtype=float32) * (1 / float32(config.num_layers))
    if config.layer_edges_m:
        bounds = (np.array(config.layer_bounds_m) / config.cell_radius_m).astype(float32)
    is_free = home_layer == ANY_LAYER
    min_fraction = float32(config.min_distance_m / config.cell_radius_m)
    inner = np.maximum(np.where(is_free, 0, bounds[home_layer]), min_fraction)
    outer = np.where(is_free, 1, bounds[home_layer + 1])
    rings = np.zeros((3, max(len(home_layer), config.num_layers)), float32)
    rings[INNER_SQUARE, : len(inner)] = inner * inner
    rings[SQUARE_RANGE, : len(inner)] = outer * outer - inner * inner
    rings[LAYER_EDGE_M, : config.num_layers] = config.layer_bounds_m[1:]
    return rings
