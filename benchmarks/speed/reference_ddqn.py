"""`ddqn` on `layered` in JAX: each episode, with its simulation and updates, is one jitted scan."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import reference_training
from reference_slot import CONFIG, NUM_DEVICES
from reference_training import sample_uniforms

NUM_ACTIONS = CONFIG.num_actions
NUM_FEATURES = reference_training.INITIAL_OBSERVATIONS.shape[-1]


def compute_hidden(weights, observations):
    return jax.nn.relu(observations @ weights["weight_0"] + weights["bias_0"])


def select_greedy_actions(weights, observations, noise=0.0):
    """Return the argmax as a maximum, which XLA vectorises: the index replaces Q's lowest bits."""
    weight, bias = weights["weight_1"][..., :NUM_ACTIONS], weights["bias_1"][..., :NUM_ACTIONS]
    hidden = compute_hidden(weights, observations)
    values = jnp.einsum("nha,nbh->nab", weight, hidden) + bias.mT + noise
    bits = values.view("int32") & -NUM_ACTIONS | jax.lax.broadcasted_iota("int32", values.shape, 1)
    return bits.view("float32").max(1).view("int32") & (NUM_ACTIONS - 1)


def gather_rows(arrays, indices):
    return jax.vmap(lambda rows, each: rows.at[each].get(mode="promise_in_bounds"))(arrays, indices)


def evaluate_actions(weights, observations, actions):
    def apply_dueling_head(array):
        advantages = array[..., :NUM_ACTIONS]
        return advantages + (array[..., NUM_ACTIONS:] - advantages.mean(-1, keepdims=True))

    weight, bias = apply_dueling_head(weights["weight_1"]), apply_dueling_head(weights["bias_1"])
    hidden = compute_hidden(weights, observations)
    return (gather_rows(weight.mT, actions) * hidden).sum(-1) + gather_rows(bias[:, 0], actions)


def make_trainer(learner):
    """Return a function that trains for one episode, and returns its mean reward.

    The initial weights, the hyperparameters and the reward scale are those of the new `learner`.
    """
    settings, total_steps = learner.settings, learner.total_steps
    num_cells, reward_scale = settings.num_cells, learner.reward_scales.mean().item()
    noise_shape = (NUM_DEVICES, NUM_ACTIONS, num_cells)
    noise_size, num_offsets = int(np.prod(noise_shape)), 1 << 16
    noise_table = jnp.asarray(learner.noise.tables[0].numpy())

    def select_actions(weights, observations, step, key, table):
        progress = step / total_steps
        temperature = settings.temperature * settings.final_temperature_share**progress
        decay = jnp.minimum(progress / settings.exploration_share, 1)
        epsilon = settings.initial_epsilon * (1 - decay) + settings.final_epsilon * decay
        offset = (sample_uniforms(key, 2, (1,))[0] * num_offsets).astype("int32")
        noise = jax.lax.dynamic_slice(table, (offset,), (noise_size,)).reshape(noise_shape)
        actions = select_greedy_actions(weights, observations, temperature * noise)
        uniforms = sample_uniforms(key, 3, actions.shape)
        random_actions = jnp.minimum(uniforms * (NUM_ACTIONS / epsilon), NUM_ACTIONS - 1)
        return jnp.where(uniforms < epsilon, random_actions.astype("int32"), actions)

    def compute_gradients(weights, target_weights, batch):
        observations, next_observations = batch[..., :NUM_FEATURES], batch[..., NUM_FEATURES + 2 :]
        actions, rewards = batch[..., NUM_FEATURES].astype("int32"), batch[..., NUM_FEATURES + 1]
        next_actions = select_greedy_actions(weights, next_observations)
        next_values = evaluate_actions(target_weights, next_observations, next_actions)

        def compute_loss(weights):
            q_values = evaluate_actions(weights, observations, actions)
            errors = rewards + settings.gamma * next_values - q_values
            return (jax.nn.leaky_relu(errors, settings.hysteresis) * errors).mean(1).sum()

        return jax.grad(compute_loss)(weights)

    def run_step(table, carry, _):
        (weights, target_weights, moments, replay, step), observations = carry
        key = step + learner.seed * total_steps
        actions = select_actions(weights, observations, step, key, table)
        next_observations, rewards = reference_training.step_cells(key, actions)
        scalars = actions.astype("float32")[..., None], rewards[..., None] * reward_scale
        rows = jnp.concatenate([observations, *scalars, next_observations], -1)
        start = step * num_cells % settings.replay_size
        replay = jax.lax.dynamic_update_slice(replay, rows, (0, start, 0))
        step += 1
        num_stored = jnp.minimum(step * num_cells, settings.replay_size)
        uniforms = sample_uniforms(key, 4, (NUM_DEVICES, settings.batch_size))
        batch = gather_rows(replay, (uniforms * num_stored).astype("int32"))
        gradients = compute_gradients(weights, target_weights, batch)
        weights, moments = reference_training.apply_adam(
            weights, moments, gradients, step, settings.learning_rate
        )
        select_target = functools.partial(jnp.where, step % settings.target_period == 0)
        target_weights = jax.tree.map(select_target, weights, target_weights)
        state = weights, target_weights, moments, replay, step
        return (state, next_observations), rewards[0].mean()

    @functools.partial(jax.jit, donate_argnums=0)
    def run_episode(state, table):
        carry = state, reference_training.reset_observations(num_cells)
        (state, _), rewards = jax.lax.scan(
            functools.partial(run_step, table), carry, length=CONFIG.max_cycles
        )
        return state, rewards.mean()

    weights, target_weights = (jax.tree.map(jnp.array, learner.get_weights()) for _ in range(2))
    replay = jnp.zeros((NUM_DEVICES, settings.replay_size, 2 * NUM_FEATURES + 2))
    state = weights, target_weights, reference_training.make_moments(weights), replay, jnp.int32(0)

    def train_episode():
        nonlocal state
        state, reward = run_episode(state, noise_table)
        return float(reward)

    return train_episode
