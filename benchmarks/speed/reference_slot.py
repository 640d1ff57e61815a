"""The `layered` slot in NumPy and in JAX. Same outputs as `batch_env`, without validation."""

import functools
import math
import os

import numpy as np
import step_functions

import gfnoma_env
from gfnoma_env.spaces.actions import split_actions

CONFIG = gfnoma_env.Config()
NUM_DEVICES, NUM_LAYERS = CONFIG.num_devices, CONFIG.num_layers
POWER_CONSTRAINT, OUTAGE = map(gfnoma_env.FAILURE_CAUSES.index, ("power_constraint", "outage"))


def is_decoded_before(w, i, other_w, j):
    """Return whether SIC reaches device `j` at power `other_w` before device `i` at power `w`."""
    return (other_w > w) | ((other_w == w) & (j < i))


def compute_layered_slot(
    xp, config, actions, distance_m, fading, next_uniforms, cells_last, unrolled, combine=None
):
    """Compute one slot on float32 arrays [cells, agents] or [agents, cells], pairwise.

    `unrolled` loops over the other device in Python; otherwise that is a broadcast axis.
    With several antennas, `combine(subchannel, mean_power_w, fading)` returns the received powers
    and the SINRs.
    """
    axis = 0 if cells_last else 1

    def expand_agent_values(values, dtype):
        return xp.expand_dims(xp.asarray(values, dtype), 1 - axis)

    def sum_over_others(term, *arrays):
        """Sum `term(*device_values, *other_device_values)` over the other device."""
        if unrolled:
            slices = (
                np.s_[j : j + 1] if cells_last else np.s_[:, j : j + 1] for j in range(NUM_DEVICES)
            )
            return sum(
                term(*arrays, *(array[other_slice] for array in arrays)) for other_slice in slices
            )
        device, other = (
            [xp.expand_dims(array, new_axis) for array in arrays] for new_axis in (axis + 1, axis)
        )
        return term(*device, *other).sum(axis + 1)

    def sum_over_agents(values):
        if unrolled:
            return sum(xp.split(values, NUM_DEVICES, axis))
        return values.sum(axis, keepdims=True)

    subchannel, level = split_actions(config, actions)
    power_w = xp.asarray(config.power_levels_w, "float32")[level]
    square_m2, index = distance_m * distance_m, expand_agent_values(np.arange(NUM_DEVICES), "int32")
    mean_power_w = power_w * config.path_gain(1.0) / (square_m2 * square_m2)
    if combine:
        received_w, sinr = combine(subchannel, mean_power_w, fading)
    else:
        received_w = mean_power_w * fading
        interference_w = sum_over_others(
            lambda m, w, i, m2, w2, j: w2 * ((m == m2) & is_decoded_before(w2, j, w, i)),
            *(subchannel, received_w, index),
        )
        sinr = received_w / (interference_w + config.noise_w[0])
    rate = xp.log2(1 + sinr)
    fails = (rate < config.min_rate_bps_hz * (1 - 1e-6)).astype("float32")
    # One sum holds the sub-channel's transmit power, and 16 W for each failed stronger signal.
    # The total transmit power is less than that.
    limit_w = config.max_subchannel_power_w
    load_w = sum_over_others(
        lambda m, w, i, _, __, m2, w2, j, p2, f2: (
            ((p2 if limit_w else 0) + 16 * f2 * is_decoded_before(w, i, w2, j)) * (m == m2)
        ),
        *(subchannel, received_w, index, power_w, fails),
    )
    max_load_w = (limit_w or 0) + 1e-6
    attempted = load_w <= max_load_w
    is_erased = load_w - 16 * xp.floor(load_w / 16) > max_load_w
    decoded = attempted & (fails == 0)
    rate, delivered = rate * decoded, decoded.astype("float32")
    rewards = sum_over_agents(rate) / 100

    layer = expand_agent_values(config.home_layers, "float32")
    inner_m, outer_m = xp.maximum(layer * 250, 10), (layer + 1) * 250
    next_distance_m = xp.sqrt(inner_m**2 + next_uniforms * (outer_m**2 - inner_m**2))
    counts = [sum_over_agents(delivered * (subchannel == m)) for m in range(config.num_subchannels)]
    columns = [
        xp.ones_like(rate),
        (layer + 1) / NUM_LAYERS,
        (subchannel + 1).astype("float32") / config.num_subchannels,
        power_w / 0.9,
        delivered,
        xp.minimum(rate / 20, 1),
        *(count / (count + 1) for count in counts),
        *(expand_agent_values(np.arange(NUM_DEVICES) >> bit & 1, "float32") for bit in range(3)),
    ]

    def to_output_layout(values):
        values = xp.broadcast_to(values, rate.shape)
        return values.T if cells_last else values

    all_true, all_false = xp.ones(rate.shape, bool), xp.zeros(rate.shape, bool)
    outcome = (all_true, all_true, decoded, rate * 1e4, sinr * attempted, power_w, received_w)
    outcome += (subchannel, layer.astype("int32"), distance_m, all_true, all_false, ~decoded)
    failure = xp.where(is_erased, xp.int32(POWER_CONSTRAINT), xp.int32(OUTAGE)) * ~decoded
    outcome += (xp.zeros(rate.shape, "int32"), xp.zeros(rate.shape, "int32"), failure)
    observations = xp.stack([to_output_layout(column) for column in columns], axis=-1)
    return (
        observations,
        to_output_layout(rewards),
        tuple(map(to_output_layout, outcome)),
        next_distance_m,
    )


def make_numpy_step(num_cells, cells_last, config=CONFIG, combine=None):
    """Return a NumPy step. The fading for `combine` is normals [2, antennas, agents, cells]."""
    rng = np.random.default_rng(0)
    shape = (NUM_DEVICES, num_cells) if cells_last else (num_cells, NUM_DEVICES)
    distance_m = np.full(shape, 500, np.float32)
    action_cycle = step_functions.cycle_random_actions(config, num_cells)

    def step():
        nonlocal distance_m
        if combine:
            fading = rng.standard_normal((2, config.num_antennas, *shape), np.float32)
        else:
            fading = rng.standard_exponential(shape, np.float32)
        u, actions = rng.random(shape, np.float32), next(action_cycle)
        actions = np.ascontiguousarray(actions.T if cells_last else actions, np.int32)
        *results, distance_m = compute_layered_slot(
            np, config, actions, distance_m, fading, u, cells_last, False, combine
        )
        return results

    return _verify_step(step, config, num_cells)


def make_numpy_steps(num_cells):
    """Return NumPy steps in the interface's layout, and transposed for long inner loops."""
    return {
        "NumPy, cells last": make_numpy_step(num_cells, True),
        "plain NumPy": make_numpy_step(num_cells, False),
    }


def make_jax_slot(num_cells, cells_last, unrolled, config=CONFIG, combine=None):
    """Return `compute_slot(actions, *state) -> (*results, *state)`, and the initial state.

    It draws from a counter-based hash that is faster than `jax.random`. `combine` receives uniforms
    [2, antennas, agents, cells] as the fading.
    """
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"  # torch shares the GPU.
    import jax
    import jax.numpy as jnp

    shape = (NUM_DEVICES, num_cells) if cells_last else (num_cells, NUM_DEVICES)

    draw_count = 1 + (2 * config.num_antennas if combine else 1)

    def sample_uniforms(counter, leading_shape=()):
        bits = jax.lax.iota("uint32", math.prod(leading_shape + shape))
        bits = bits.reshape(leading_shape + shape) + counter * (num_cells * NUM_DEVICES)
        for multiplier in (0x7FEB352D, 0x846CA68B):
            bits = (bits ^ (bits >> 16)) * jnp.uint32(multiplier)
        return ((bits >> 9).astype("float32") + 0.5) * 2.0**-23

    @jax.jit
    def compute_slot(actions, distance_m, counter):
        actions = actions.T if cells_last else actions
        if combine:
            fading = sample_uniforms(counter + 1, (2, config.num_antennas))
        else:
            fading = -jnp.log(sample_uniforms(counter + 1))
        u = sample_uniforms(counter)
        results = compute_layered_slot(
            jnp, config, actions, distance_m, fading, u, cells_last, unrolled, combine
        )
        return *results, counter + draw_count

    return compute_slot, [np.full(shape, 500, np.float32), np.uint32(0)]


def make_jax_step(num_cells, platform, cells_last, unrolled, config=CONFIG, combine=None):
    """Return a `jax.jit` step. On a GPU it is only queued, so that the next call overlaps it."""
    compute_slot, state = make_jax_slot(num_cells, cells_last, unrolled, config, combine)
    import jax

    to_device = functools.partial(jax.device_put, device=jax.devices(platform)[0])
    carry = to_device(state)
    action_cycle = step_functions.cycle_random_actions(
        config, num_cells, lambda actions: to_device(actions.astype("int32"))
    )

    def step():
        *results, carry[0], carry[1] = compute_slot(next(action_cycle), *carry)
        return jax.block_until_ready(results) if platform == "cpu" else results

    return _verify_step(step, config, num_cells)


def make_jax_steps(num_cells, platform):
    """Return four JAX variants. The fastest depends on the processor."""
    return {
        f"JAX, cells {'last' if last else 'first'}{', unrolled' * unrolled}": make_jax_step(
            num_cells, platform, last, unrolled
        )
        for last in (True, False)
        for unrolled in (True, False)
    }


def _verify_step(step, config, num_cells):
    """Assert that the means of all outputs of `step` match those of `batch_env`; return `step`."""

    def compute_means(step):
        step()
        totals = 0
        for _ in range(slots):
            observations, rewards, outcome = step()
            fields = [
                np.log1p(np.asarray(field), dtype=float).mean() for field in (rewards, *outcome)
            ]
            totals += np.array([*np.asarray(observations).mean((0, 1), float), *fields])
        return totals / slots

    gfnoma_step, slots = step_functions.make_batch_step(config, num_cells), -(-100_000 // num_cells)
    expected = compute_means(
        lambda: ((result := gfnoma_step()).observations, result.rewards, result.outcome)
    )
    # The absolute tolerance covers the sampling error of rare failures.
    np.testing.assert_allclose(compute_means(step), expected, rtol=0.03, atol=5e-4)
    return step
