"""MMSE-SIC in JAX and on Sionna's equaliser, as `combine` functions of `reference_slot`.

Each maps the sub-channels and mean received powers [agents, cells], and the random draws
[2, antennas, agents, cells], to the received powers and SINRs [agents, cells].
"""

import functools
import math

import numpy as np
import reference_slot
from reference_slot import NUM_DEVICES, is_decoded_before

import gfnoma_env

# Four devices exceed the default sum-power limit of 1 W, which would leave nothing to decode.
CONFIG = gfnoma_env.Config(num_antennas=4, num_subchannels=2, max_subchannel_power_w=None)
NUM_ANTENNAS, NOISE_W = CONFIG.num_antennas, CONFIG.noise_w[0]


def combine_with_sionna(subchannel, mean_power_w, normals):
    """Run SIC with one `lmmse_equalizer` call per stage, on the sub-channels that reach it.

    It uses the equaliser's fastest options: single precision, and no whitening.
    """
    import torch
    from sionna.phy.mimo import lmmse_equalizer

    parts = normals * np.sqrt(mean_power_w / (2 * NOISE_W))
    snr = np.square(parts).sum((0, 1))
    channel = torch.complex(*torch.from_numpy(parts)).permute(2, 1, 0)
    # From here on, a band is a (cell, sub-channel) pair, with its devices from the strongest.
    is_member = subchannel.T[:, None] == np.arange(CONFIG.num_subchannels)[:, None]
    sorted_snr, order = torch.from_numpy(is_member * snr.T[:, None]).sort(descending=True)
    cell = torch.arange(len(channel))[:, None, None].expand_as(order).flatten(0, 1)
    is_active, order = sorted_snr.flatten(0, 1) > 0, order.flatten(0, 1)
    sorted_channel = channel[cell, order] * is_active[..., None]

    sinr, identity = torch.zeros(snr.shape), torch.eye(NUM_ANTENNAS, dtype=channel.dtype)
    bands, min_sinr = torch.arange(len(order)), 2**CONFIG.min_rate_bps_hz - 1
    for stage in range(NUM_DEVICES):
        bands = bands[is_active[bands, stage]]
        if not len(bands):
            break
        signals = sorted_channel[bands, stage:].mT
        h, weaker = signals[..., :1], signals[..., 1:]
        covariance = identity + weaker @ weaker.mH
        _, effective_noise = lmmse_equalizer(h[..., 0], h, covariance, whiten_interference=False)
        # The effective noise can round to 0 or less at SINRs over about 70 dB.
        stage_sinr = 1 / effective_noise[:, 0].float().nan_to_num(1e-7).clamp(min=1e-10)
        sinr[order[bands, stage], cell[bands, stage]] = stage_sinr
        bands = bands[stage_sinr >= min_sinr]
    return snr * NOISE_W, sinr.numpy()


def _prevent_fusion(function):
    """Put a JAX function in an always-taken branch, so that XLA computes its results only once.

    Otherwise XLA recomputes them in each consumer, and the slot is several times slower.
    `optimization_barrier` is less effective on a CPU.
    """

    def run_in_branch(*arrays):
        import jax

        def make_zeros(*arrays):
            return jax.tree.map(jax.numpy.zeros_like, jax.eval_shape(function, *arrays))

        return jax.lax.cond(arrays[0][0, 0] >= 0, function, make_zeros, *arrays)

    return run_in_branch


@_prevent_fusion
def _sample_channels(mean_power_w, uniforms):
    """Return the real and imaginary parts of h / √noise, [antennas, agents, cells], and the SNR."""
    import jax.numpy as jnp

    snr = -jnp.log(uniforms[0]) * (mean_power_w / NOISE_W)
    amplitude, angle = jnp.sqrt(snr), (uniforms[1] - 0.5) * np.pi
    # Taylor polynomials of half the phase are faster than XLA's sine, cosine or erf_inv.
    sine, cosine = (
        functools.reduce(
            lambda total, n: total * angle * angle + (-1) ** (n // 2) / math.factorial(n),
            range(degree, -1, -2),
            0.0,
        )
        for degree in (9, 10)
    )
    sine *= angle
    return amplitude * (1 - 2 * sine * sine), amplitude * 2 * sine * cosine, sum(snr)


def _multiply(a, b):
    """Return a·b for (real, imaginary) pairs, which XLA vectorises better than complex64."""
    return a[0] * b[0] - a[1] * b[1], a[0] * b[1] + a[1] * b[0]


def _multiply_conjugate(a, b):
    return _multiply(a, (b[0], -b[1]))


def _add_scaled(a, weight, b):
    return a[0] + weight * b[0], a[1] + weight * b[1]


@_prevent_fusion
def combine_with_covariances(subchannel, mean_power_w, uniforms):
    """Form each device's interference covariance R, and eliminate it to get hᴴR⁻¹h.

    This needs no sorting, but R is inaccurate in float32 when an interferer is strong.
    """
    import jax.numpy as jnp

    real, imaginary, snr = _sample_channels(mean_power_w, uniforms)
    h, index = list(zip(real, imaginary, strict=True)), np.arange(NUM_DEVICES)[:, None]
    interferes = [
        (subchannel == subchannel[j]) & is_decoded_before(snr[j], j, snr, index)
        for j in range(NUM_DEVICES)
    ]
    covariance = {
        (row, column): tuple(
            sum(jnp.where(mask, part[j], 0) for j, mask in enumerate(interferes))
            for part in _multiply_conjugate(h[row], h[column])
        )
        for row in range(NUM_ANTENNAS)
        for column in range(row + 1)
    }
    sinr = 0
    for column in range(NUM_ANTENNAS):
        inverse_pivot = 1 / (1 + jnp.maximum(covariance[column, column][0], 0))
        sinr += _multiply_conjugate(h[column], h[column])[0] * inverse_pivot
        for row in range(column + 1, NUM_ANTENNAS):
            entry = covariance[row, column]
            h[row] = _add_scaled(h[row], -inverse_pivot, _multiply(entry, h[column]))
            for k in range(column + 1, row + 1):
                product = _multiply_conjugate(entry, covariance[k, column])
                covariance[row, k] = _add_scaled(covariance[row, k], -inverse_pivot, product)
    return snr * NOISE_W, sinr


@_prevent_fusion
def combine_with_updates(subchannel, mean_power_w, uniforms):
    """Sort by sub-channel and power, and scan from the weakest with rank-one updates of LDLᴴ."""
    import jax
    import jax.numpy as jnp

    real, imaginary, snr = _sample_channels(mean_power_w, uniforms)
    index = np.arange(NUM_DEVICES)[:, None]
    position = sum(
        jnp.where(
            subchannel == subchannel[j],
            is_decoded_before(snr[j], j, snr, index),
            subchannel[j] < subchannel,
        ).astype("int32")
        for j in range(NUM_DEVICES)
    )

    def sort_agents(values):
        return sum(jnp.where(position[j] == index, values[j], 0) for j in range(NUM_DEVICES))

    def add_signal(factor, signal):
        h, is_first = signal
        diagonal, lower = jax.tree.map(
            lambda initial, value: jnp.where(is_first, initial, value), identity, factor
        )
        sinr = 0
        for column in range(NUM_ANTENNAS):
            growth, inverse_diagonal = 1 + sinr, 1 / diagonal[column]
            sinr += _multiply_conjugate(h[column], h[column])[0] * inverse_diagonal
            diagonal[column] *= (1 + sinr) / growth
            scale = inverse_diagonal / (1 + sinr)
            for row in range(column + 1, NUM_ANTENNAS):
                entry = lower[row][column]
                h[row] = _add_scaled(h[row], -1, _multiply(entry, h[column]))
                product = _multiply_conjugate(h[row], h[column])
                lower[row][column] = _add_scaled(entry, scale, product)
        return (diagonal, lower), sinr

    zero = jnp.zeros_like(snr[0])
    identity = [zero + 1] * NUM_ANTENNAS, [[(zero, zero)] * row for row in range(NUM_ANTENNAS)]
    h = jax.tree.map(sort_agents, list(zip(real, imaginary, strict=True)))
    sorted_subchannel = sort_agents(subchannel)
    is_first = sorted_subchannel != jnp.roll(sorted_subchannel, 1, 0)
    _, sinr = jax.lax.scan(add_signal, identity, (h, is_first))
    return snr * NOISE_W, sum(jnp.where(position == k, sinr[k], 0) for k in range(NUM_DEVICES))


def make_jax_steps(num_cells):
    """Return the fastest JAX step, and one that stays accurate at every SNR."""
    combiners = {"covariances": combine_with_covariances, "rank-one updates": combine_with_updates}
    return {
        f"JAX, {name}": reference_slot.make_jax_step(num_cells, "cpu", True, False, CONFIG, combine)
        for name, combine in combiners.items()
    }


def make_sionna_steps(num_cells):
    """Return steps with Sionna's equaliser and NumPy for the rest, on one and all torch threads."""
    import torch

    from gfnoma_baselines.deep.torch_utils import use_torch_threads

    def make_step(num_threads):
        combine = use_torch_threads(num_threads)(combine_with_sionna)
        return reference_slot.make_numpy_step(num_cells, True, CONFIG, combine)

    return {
        f"Sionna, {num_threads} thread(s)": make_step(num_threads)
        for num_threads in sorted({1, torch.get_num_threads()})
    }
