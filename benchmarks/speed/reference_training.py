"""What the JAX training peers have in common: `layered` inside a scan, random numbers and Adam."""

import math

import jax
import jax.numpy as jnp
import numpy as np
from reference_slot import CONFIG, NUM_DEVICES, compute_layered_slot

import gfnoma_env

# An episode's first observation depends only on the agent: [agents, features].
INITIAL_OBSERVATIONS = np.array(gfnoma_env.batch_env(CONFIG, 1).reset(0)[0])


def sample_uniforms(key, stream, shape):
    """Return U(0, 1) samples from a counter-based hash, which is faster than `jax.random`."""

    def hash_bits(bits):
        for multiplier in (0x7FEB352D, 0x846CA68B):
            bits = (bits ^ (bits >> 16)) * jnp.uint32(multiplier)
        return bits

    start = hash_bits(key.astype("uint32") * 8 + stream)
    bits = hash_bits(jax.lax.iota("uint32", math.prod(shape)).reshape(shape) + start)
    return ((bits >> 9).astype("float32") + 0.5) * 2.0**-23


def reset_observations(num_cells):
    """Return an episode's first observations, [agents, cells, features]."""
    return jnp.repeat(INITIAL_OBSERVATIONS[:, None], num_cells, 1)


def step_cells(key, actions):
    """Return observations [agents, cells, features] and rewards for `actions` [agents, cells]."""
    fading = -jnp.log(sample_uniforms(key, 0, actions.shape))
    layer = np.array(CONFIG.home_layers, "float32")[:, None]
    inner_m, outer_m = np.maximum(layer * 250, 10), (layer + 1) * 250
    uniforms = sample_uniforms(key, 1, (NUM_DEVICES, actions.shape[1]))
    distance_m = jnp.sqrt(inner_m**2 + uniforms * (outer_m**2 - inner_m**2))
    # The barriers stop XLA from recomputing the inputs in each of their consumers.
    actions, distance_m, fading = jax.lax.optimization_barrier((actions, distance_m, fading))
    observations, rewards, *_ = compute_layered_slot(
        jnp, CONFIG, actions, distance_m, fading, uniforms, cells_last=True, unrolled=False
    )
    return observations.swapaxes(0, 1), rewards.T


def apply_adam(parameters, moments, gradients, step_count, learning_rate):
    """Return the parameters and the moments (means, squares) after Adam step `step_count`."""
    means = jax.tree.map(lambda mean, new: 0.9 * mean + 0.1 * new, moments[0], gradients)
    squares = jax.tree.map(lambda old, new: 0.999 * old + 0.001 * new * new, moments[1], gradients)
    step_size = learning_rate / (1 - 0.9**step_count)
    correction = 1 / (1 - 0.999**step_count)
    parameters = jax.tree.map(
        lambda value, mean, square: (
            value - step_size * mean / (jnp.sqrt(square * correction) + 1e-8)
        ),
        parameters,
        means,
        squares,
    )
    return parameters, (means, squares)


def make_moments(parameters):
    """Return Adam's initial moments."""
    return tuple(jax.tree.map(jnp.zeros_like, parameters) for _ in range(2))
