"""Train independent PPO in one jitted `lax.scan`, with the simulator inside it. Requires optax."""

import argparse
import itertools

import jax
import jax.numpy as jnp
import numpy as np
import optax

import gfnoma_env
from gfnoma_env.adapters.jax import JaxEnv

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--seed", type=int, default=0)
parser.add_argument("--quick", action="store_true", help="run 2 updates, as a smoke test")
args = parser.parse_args()

NUM_UPDATES, ROLLOUT_SLOTS, NUM_EPOCHS, CLIP_RANGE = 2 if args.quick else 600, 4, 2, 0.2
env = JaxEnv("layered", num_cells=128)
optimizer = optax.adam(optax.linear_schedule(1e-2, 0, NUM_UPDATES * NUM_EPOCHS))


def initialize_weights(key):
    sizes = [*env.observation_space.shape, 64, int(env.action_space.n)]
    return [
        (jax.random.normal(layer_key, shape) * scale, jnp.zeros(shape[1]))
        for layer_key, shape, scale in zip(
            jax.random.split(key), itertools.pairwise(sizes), (0.5, 0.01), strict=True
        )
    ]


def compute_log_probabilities(weights, observations):
    (hidden_weight, hidden_bias), (weight, bias) = weights
    hidden = jnp.tanh((2 * observations - 1) @ hidden_weight + hidden_bias)
    return jax.nn.log_softmax(hidden @ weight + bias)


def select_entries(values, actions):
    return jnp.take_along_axis(values, actions[..., None], -1)[..., 0]


def compute_loss(weights, rollout, entropy_weight):
    observations, actions, old_log_probabilities, rewards = rollout
    # An action of `layered` affects only its own slot, so the mean reward is the baseline.
    advantages = (rewards - rewards.mean()) / (rewards.std() + 1e-8)
    log_probabilities = compute_log_probabilities(weights, observations)
    ratios = jnp.exp(select_entries(log_probabilities, actions) - old_log_probabilities)
    clipped = ratios.clip(1 - CLIP_RANGE, 1 + CLIP_RANGE)
    entropy = -(jnp.exp(log_probabilities) * log_probabilities).sum(-1).mean()
    return -jnp.minimum(ratios * advantages, clipped * advantages).mean() - entropy_weight * entropy


def run_update(carry, inputs):
    (weights, optimizer_state, env_carry), (key, entropy_weight) = carry, inputs

    def run_slot(env_carry, key):
        observations, state = env_carry
        log_probabilities = compute_log_probabilities(weights, observations)
        actions = jax.random.categorical(key, log_probabilities)
        next_observations, state, rewards, _, _ = env.step(state, actions)
        transition = observations, actions, select_entries(log_probabilities, actions), rewards
        return (next_observations, state), transition

    env_carry, rollout = jax.lax.scan(run_slot, env_carry, jax.random.split(key, ROLLOUT_SLOTS))
    for _ in range(NUM_EPOCHS):
        gradients = jax.grad(compute_loss)(weights, rollout, entropy_weight)
        updates, optimizer_state = optimizer.update(gradients, optimizer_state)
        weights = optax.apply_updates(weights, updates)
    return (weights, optimizer_state, env_carry), None


@jax.jit
def train_weights(key):
    weight_key, env_key, action_key = jax.random.split(key, 3)
    weights = initialize_weights(weight_key)
    carry = weights, optimizer.init(weights), env.reset(env_key)
    inputs = jax.random.split(action_key, NUM_UPDATES), jnp.linspace(0.05, 0, NUM_UPDATES)
    return jax.lax.scan(run_update, carry, inputs)[0][0]


trained_weights = train_weights(jax.random.key(args.seed))


def select_actions(observations):
    """Map observations [cells, agents, features] to greedy actions [cells, agents]."""
    return np.asarray(compute_log_probabilities(trained_weights, observations).argmax(-1))


print(gfnoma_env.evaluate(select_actions, "layered", decentralized=True))
