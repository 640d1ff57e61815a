"""Counter-based random numbers: a function of (seed, cell, agent, episode, slot, purpose, index).

There is no generator state, so a draw cannot depend on actions, batch size or threads. The hash is
the output function of SplitMix64 (Steele, Lea and Flood, "Fast Splittable Pseudorandom Number
Generators").
"""

import math
from typing import Any

import numpy as np
from numpy import float32, int32, uint64

from gfnoma_env.simulator.jit.compiler import jit_entry, stage
from gfnoma_env.simulator.jit.float_math import HALF, LN_2, compute_unit_circle_point, log2
from gfnoma_env.simulator.jit.loops import parallel_range

POSITION, SHADOWING, FADING, ARRIVAL_COUNT, ARRIVAL_DEVICE = range(5)
ARRIVAL_PHASE, CUSTOM_TRAFFIC, BLOCK_ERROR, CUSTOM_RECEIVER = range(5, 9)
"""Purposes. Append new ones, since renumbering would change every trajectory."""

NEXT_DRAW = 1 << 32
"""Added to an index for each additional number that one value needs."""

_GOLDEN_GAMMA = uint64(0x9E3779B97F4A7C15)
_TAIL_START = uint64(2**64 - 2**47)  # A uniform number within 2⁻¹⁷ of 1,
_TAIL_END = float32(1.01 * 2**-17)  # and a bound on its exponential draw.


@stage
def hash_index(key: Any, index: Any) -> Any:
    """Return output `index` of the SplitMix64 stream that starts at `key`."""
    z = key + uint64(index) * _GOLDEN_GAMMA
    z = (z ^ (z >> uint64(30))) * uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> uint64(27))) * uint64(0x94D049BB133111EB)
    return z ^ (z >> uint64(31))


def derive_streams(seed: int, cell_ids: np.ndarray, num_agents: int) -> np.ndarray:
    """Return one key per cell and agent. The seed is hashed, so adjacent seeds share no cell."""
    root = np.random.SeedSequence(seed).generate_state(1, uint64)
    return hash_index(hash_index(root, cell_ids)[:, None], np.arange(1, num_agents + 1)).ravel()


@stage
def derive_slot_key(episode: int, slot: int, purpose: int) -> uint64:
    """Return the part of a key that is common to all agents. A reset draws as slot −1."""
    return hash_index(hash_index(hash_index(_GOLDEN_GAMMA, episode), slot + 1), purpose)


@stage
def sample_uniform(key: uint64, index: int) -> float32:
    """Return one of 2²³ evenly spaced numbers in (0, 1)."""
    return (float32(int32(hash_index(key, index) >> uint64(41))) + HALF) * float32(2.0**-23)


@stage
def sample_uniform_64(key: uint64, index: int) -> float:
    """Return the same number as `sample_uniform`, to 52 bits."""
    return (np.int64(hash_index(key, index) >> uint64(12)) + 0.5) * 2.0**-52


@stage
def sample_integer(key: uint64, index: int, stop: int) -> int:
    """Return a uniform integer from 0 to `stop` − 1."""
    return int(np.int64(((hash_index(key, index) >> uint64(32)) * uint64(stop)) >> uint64(32)))


@stage
def sample_exponential(key: uint64, index: int) -> float32:
    """Return −ln u ~ Exp(1), where u is the number that `sample_uniform` returns.

    With 23 bits of u the result would never be under 6e-8, which would hide deep fades. So within
    2⁻¹⁷ of 1, u has 48 bits, and −ln u = 1 − u to a relative 4e-6.
    """
    bits = hash_index(key, index)
    if bits >= _TAIL_START:
        return (float32(int32(~bits >> uint64(16))) + HALF) * float32(2.0**-48)
    return -LN_2 * log2(sample_uniform(key, index))


@stage
def _get_index(index: int, offsets: np.ndarray | None, i: int) -> int:
    return index if offsets is None else index + offsets[i]


@stage
def fill_exponentials(
    streams: np.ndarray,
    key: uint64,
    index: int,
    offsets: np.ndarray | None,
    resolve_tail: bool,
    values: np.ndarray,
) -> None:
    """Vectorise `sample_exponential`, at `index` plus any `offsets[i]` for each stream.

    Unless `resolve_tail` is set, the uniform numbers have 23 bits throughout.
    """
    for i in parallel_range(len(streams)):  # A separate loop lets the logarithm use full vectors.
        values[i] = sample_uniform(streams[i] + key, _get_index(index, offsets, i))
    tail_count = int32(0)
    for i in parallel_range(len(streams)):
        value = values[i] = -LN_2 * log2(values[i])
        tail_count = int32(tail_count + int32(value < _TAIL_END))
    for i in parallel_range(len(streams) if resolve_tail and tail_count else 0):
        if values[i] < _TAIL_END:
            values[i] = sample_exponential(streams[i] + key, _get_index(index, offsets, i))


@stage
def fill_complex_normals(
    streams: np.ndarray,
    key: uint64,
    index: int,
    offsets: np.ndarray | None,
    resolve_tail: bool,
    real: np.ndarray,
    imaginary: np.ndarray,
) -> None:
    """Draw from CN(0, 1) by the Box-Muller method, with the arguments of `fill_exponentials`."""
    fill_exponentials(streams, key, index, offsets, resolve_tail, real)
    for i in parallel_range(len(streams)):
        imaginary[i] = sample_uniform(streams[i] + key, _get_index(index, offsets, i) + NEXT_DRAW)
    for i in parallel_range(len(streams)):
        radius = float32(math.sqrt(real[i]))
        cosine, sine = compute_unit_circle_point(imaginary[i])
        real[i], imaginary[i] = radius * cosine, radius * sine


@jit_entry
def fill_uniforms(
    streams: np.ndarray, episode: int, slot: int, purpose: int, uniforms: np.ndarray
) -> None:
    """Fill `uniforms[stream, index, draw]` with the float64 numbers that a `Sampler` receives."""
    key = derive_slot_key(episode, slot, purpose)
    for i in range(uniforms.shape[0]):
        for index in range(uniforms.shape[1]):
            for draw in range(uniforms.shape[2]):
                counter = index + draw * NEXT_DRAW
                uniforms[i, index, draw] = sample_uniform_64(streams[i] + key, counter)
