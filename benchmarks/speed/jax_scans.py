"""`lax.scan` over the JAX adapter, and over the `layered` slot written in JAX."""

import jax
import jax.numpy as jnp
import numpy as np
import reference_slot

from gfnoma_env.adapters.jax import JaxEnv

SLOT_COUNT = 100


def _make_scan(step, state, num_cells):
    """Return a function that scans `step(state, actions) -> (state, results)`.

    An optimisation barrier stands in for a learner. It makes XLA compute every slot's results,
    which it would otherwise remove as dead code.
    """
    config = reference_slot.CONFIG
    shape = (SLOT_COUNT, num_cells, config.num_agents)
    actions = jnp.asarray(np.random.default_rng(0).integers(config.num_actions, size=shape))

    def run_slot(carry, slot_actions):
        state, results = step(carry[0], slot_actions)
        return jax.lax.optimization_barrier((state, results)), None

    scan = jax.jit(lambda carry, actions: jax.lax.scan(run_slot, carry, actions)[0])
    initial = jax.jit(run_slot)((state, None), actions[0])[0]
    return lambda: jax.block_until_ready(scan(initial, actions))


def make_scans(num_cells):
    """Return the adapter's scans, and those of the two formulations that are fastest in a scan."""

    def wrap_adapter(step):
        def step_adapter(state, actions):
            observations, state, rewards, _, info = step(state, actions)
            return state, (observations, rewards, info["outcome"])

        return step_adapter

    def wrap_peer(compute_slot):
        def step_peer(state, actions):
            results = compute_slot(actions, *state)
            return list(results[3:]), results[:3]

        return step_peer

    env, cell = JaxEnv(num_cells=num_cells), JaxEnv()
    steps = {
        "`JaxEnv`": (wrap_adapter(env.step), env.reset(0)[1]),
        "`JaxEnv`, one cell under `jax.vmap`": (
            wrap_adapter(jax.vmap(lambda state, actions: cell.step(state, actions[None]))),
            jax.vmap(cell.reset)(jnp.arange(num_cells))[1],
        ),
    }
    for unrolled in (True, False):
        compute_slot, state = reference_slot.make_jax_slot(num_cells, False, unrolled)
        steps[f"JAX, cells first{', unrolled' * unrolled}"] = wrap_peer(compute_slot), state
    return {name: _make_scan(*step, num_cells) for name, step in steps.items()}
