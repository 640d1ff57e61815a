"""The expected result of every group of senders on a sub-channel, by their mean SNRs.

The simulator measures the table, so that it follows the cell's fading and receiver. A group is
an ascending tuple of SNR bins, in which bin 0 is an absent sender. Its row is its rank in the
combinatorial number system: the sum over positions k of C(bin + k, k + 1).
"""

import functools
import itertools
import math

import numpy as np

import gfnoma_env
from gfnoma_baselines.learner import Arrays
from gfnoma_env import Config, Sampler
from gfnoma_env.spaces.actions import get_idle_action, join_actions

_MAX_ROWS, _MAX_BINS, _MAX_GROUP_SIZE = 16_000, 64, 16
_MAX_SAMPLES, _SAMPLE_AGENT_SLOTS = 4096, 1 << 25
_INHERITED_SETTINGS = (
    *("fading", "min_rate_bps_hz", "access", "sic_residual", "max_sic_depth", "num_antennas"),
    *("combiner", "num_pilots", "pilot_length", "receiver", "rate_model", "blocklength"),
    *("block_error_rate", "subchannel_bandwidth_hz"),
)


def get_max_group_size(config: Config) -> int:
    """Return the largest number of senders that the scheduler puts on one sub-channel."""
    size = max(3, 2 * config.num_antennas, 4 * (config.access == "oma"))
    size = min(size, config.max_sic_depth or size)
    if config.access == "collision":
        size = 1
    if not config.allow_idle:
        size = max(size, math.ceil(config.num_devices / config.num_subchannels))
    sender_count = config.num_devices + (config.num_primary > 0)
    return min(size, sender_count, config.num_pilots or size, _MAX_GROUP_SIZE)


def compute_row_offsets(bin_count: int, group_size: int) -> np.ndarray:
    """Return `[group_size, bin_count + 1]`: the term of each position and bin in a row index."""
    return np.array(
        [[math.comb(b + k, k + 1) for b in range(bin_count + 1)] for k in range(group_size)]
    )


def measure_group_table(config: Config, shadowing_db: float, seed: int) -> Arrays:
    """Simulate every group on common random numbers.

    Args:
        config: The cell.
        shadowing_db: The standard deviation of the error in a sender's estimated mean SNR.
        seed: The seed of the fading.

    Returns:
        `snr_db[bins]`, the mean SNR of the bins from 1, and for each sender of each group
        `decode_probability` and `rate_bps`, both `[rows, group size]`.
    """
    size = get_max_group_size(config)
    bin_count = max(b for b in range(2, _MAX_BINS + 1) if math.comb(b + size, size) <= _MAX_ROWS)
    snr_db = np.linspace(*_get_snr_range_db(config), bin_count)
    groups = np.array(list(itertools.combinations_with_replacement(range(bin_count + 1), size)))
    rows = compute_row_offsets(bin_count, size)[np.arange(size), groups].sum(1)
    groups = groups[rows.argsort()]

    sample_count = min(_SAMPLE_AGENT_SLOTS // (groups.size * config.num_antennas), _MAX_SAMPLES)
    model = _make_model_config(config, size, snr_db, shadowing_db, max(sample_count, 64))
    pilot = np.arange(size) if config.num_pilots else 0
    actions = np.where(groups > 0, join_actions(model, pilot, groups - 1), get_idle_action(model))
    env = gfnoma_env.batch_env(
        model, len(groups), num_threads=1, copy=False, cell_ids=np.zeros(len(groups), int)
    )
    env.reset(seed)
    decoded, rate_bps = np.zeros((2, *groups.shape), np.float32)
    for _ in range(model.max_cycles):
        step = env.step(actions)
        decoded += step.field("decoded")
        rate_bps += step.field("rate_bps")
    return {
        "snr_db": snr_db,
        "decode_probability": decoded / model.max_cycles,
        "rate_bps": rate_bps / model.max_cycles,
    }


def _get_snr_range_db(config: Config) -> tuple[float, float]:
    """Return the range of mean SNRs that the table resolves. Others take the nearest bin."""
    threshold = max(2**config.min_rate_bps_hz - 1, 0.1)
    distances_m = config.distances_m or (config.cell_radius_m / 16, config.cell_radius_m)
    gains = config.path_gain(np.array(distances_m))
    min_snr = gains.min() * min(config.powers_w) / max(config.noise_w)
    max_snr = gains.max() * max(config.powers_w) / min(config.noise_w)
    if config.fading_correlation or config.shadowing_db:
        min_snr, max_snr = min_snr / 10, max_snr * 2
    low_db = 10 * math.log10(max(min_snr, threshold / (4 * config.num_antennas)))
    return low_db, float(np.clip(10 * math.log10(max_snr), low_db + 10, low_db + 80))


def _make_model_config(
    config: Config, size: int, snr_db: np.ndarray, shadowing_db: float, sample_count: int
) -> Config:
    """Return one sub-channel with a path gain of 1, whose power levels give the SNRs `snr_db`."""
    settings = {name: getattr(config, name) for name in _INHERITED_SETTINGS}
    if config.fading_correlation and config.num_antennas == 1 and not config.pilot_length:
        rician = functools.partial(_sample_conditional_gains, config.fading_correlation)
        settings["fading"] = Sampler(rician, 2)
    elif isinstance(config.fading, Sampler):
        pooled = functools.partial(_sample_first_subchannel, config.fading, config.num_subchannels)
        settings["fading"] = Sampler(pooled, config.fading.draws)
    return Config(
        **settings,
        num_devices=size,
        num_subchannels=1,
        placement="uniform",
        path_loss_exponent=0,
        path_gain_1m_db=0,
        shadowing_db=shadowing_db,
        noise_dbm=-20 - snr_db[0],
        power_levels_w=tuple(1e-5 * 10 ** ((snr_db - snr_db[0]) / 10)),
        max_subchannel_power_w=None,
        allow_idle=True,
        max_cycles=sample_count,
    )


def _sample_conditional_gains(correlation: float, uniforms: np.ndarray) -> np.ndarray:
    """Sample the next |h|² given a last |h|² of 1. All cells have the same `uniforms`."""
    radius = np.sqrt(-np.log(uniforms[:1, ..., 0]) * (1 - correlation**2))
    gains = np.abs(correlation + radius * np.exp(2j * np.pi * uniforms[:1, ..., 1])) ** 2
    return np.broadcast_to(gains, uniforms.shape[:-1])


def _sample_first_subchannel(fading: Sampler, count: int, uniforms: np.ndarray) -> np.ndarray:
    """Call a user's fading with `count` sub-channels, and return the gains of the first."""
    gains = np.asarray(fading.function(uniforms[:1].repeat(count, 2)))
    return np.broadcast_to(gains[..., :1], uniforms.shape[:-1])
