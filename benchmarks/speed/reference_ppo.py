"""Recurrent `ippo` on `layered` in JAX: each episode, with its updates, is one jitted scan.

Arrays are [agents, columns, batch]. A sequence is a cell's whole rollout. Cells are independent, so
a minibatch is a fixed range of them, and nothing is shuffled.
"""

import functools

import jax
import jax.numpy as jnp
import reference_training
from reference_slot import CONFIG, NUM_DEVICES
from reference_training import sample_uniforms

from gfnoma_env.spaces.actions import join_actions


def apply_layer(weights, prefix, index, inputs):
    weight, bias = weights[f"{prefix}weight_{index}"], weights[f"{prefix}bias_{index}"]
    return jnp.einsum("nio,nib->nob", weight, inputs) + bias.mT


def step_actor(weights, features, state):
    """Return the log-probabilities of the sub-channels and of the levels, and the next state."""
    hidden = jax.nn.relu(apply_layer(weights, "", 0, features))
    input_gates = jnp.split(apply_layer(weights, "gru.input_layer.", 0, hidden), 3, 1)
    state_gates = jnp.split(apply_layer(weights, "gru.hidden_layer.", 0, state), 3, 1)
    reset, update = (jax.nn.sigmoid(input_gates[i] + state_gates[i]) for i in range(2))
    candidate = jnp.tanh(input_gates[2] + reset * state_gates[2])
    state = candidate + update * (state - candidate)
    logits = apply_layer(weights, "", 1, hidden) + apply_layer(weights, "gru_output.", 0, state)
    factors = jnp.split(logits, [CONFIG.num_resources], 1)
    return [jax.nn.log_softmax(factor, 1) for factor in factors], state


def compute_values(weights, inputs):
    hidden = jax.nn.relu(apply_layer(weights, "own.", 0, inputs))
    return (hidden * weights["own.weight_1"]).sum(1) + weights["own.bias_1"][:, 0]


def sum_log_probabilities(factors, choices):
    return sum(
        (factor * jax.nn.one_hot(choice, factor.shape[1], axis=1)).sum(1)
        for factor, choice in zip(factors, choices, strict=True)
    )


def make_trainer(learner):
    """Return a function that trains for one episode, and returns its mean reward.

    The initial weights, hyperparameters and input statistics are those of the new `learner`.
    """
    settings, total_steps = learner.settings, learner.total_steps
    num_steps, num_cells = settings.rollout_steps, settings.num_cells
    assert settings.sequence_steps == num_steps
    assert CONFIG.max_cycles % num_steps == 0
    scale, shift = (learner.get_weights()[f"inputs.{name}"][:, None] for name in ("scale", "shift"))

    def collect_step(actor, carry, step):
        features, state = carry
        key = step + learner.seed * total_steps
        factors, next_state = step_actor(actor, features, state)
        choices = []
        for stream, factor in enumerate(factors, 2):
            uniforms, cdf, choice = sample_uniforms(key, stream, factor[:, 0].shape), 0, 0
            for probability in jnp.unstack(jnp.exp(factor[:, :-1]), axis=1):
                cdf += probability
                choice += (uniforms >= cdf).astype("int32")
            choices.append(choice)
        observations, rewards = reference_training.step_cells(key, join_actions(CONFIG, *choices))
        record = features, next_state, choices, sum_log_probabilities(factors, choices), rewards
        return (observations.mT * scale + shift, next_state), record

    def compute_critic_loss(critic, inputs, returns):
        return ((compute_values(critic, inputs) - returns) ** 2).mean()

    def compute_actor_loss(entropy_coefficient, actor, state, *sequences):
        def evaluate_step(state, step):
            features, choices, old_log_probs, advantages = step
            factors, state = step_actor(actor, features, state)
            ratios = jnp.exp(sum_log_probabilities(factors, choices) - old_log_probs)
            clipped = jnp.clip(ratios, 1 - settings.clip, 1 + settings.clip)
            entropy = -sum((jnp.exp(factor) * factor).sum(1) for factor in factors)
            objective = jnp.minimum(ratios * advantages, clipped * advantages)
            return state, (objective + entropy_coefficient * entropy).sum()

        return -jax.lax.scan(evaluate_step, state, sequences)[1].sum() / (num_steps * num_cells)

    def optimise(compute_loss, weights, moments, step, minibatches):
        def update_weights(carry, minibatch):
            weights, moments, count = carry
            gradients = jax.grad(compute_loss)(weights, *minibatch)
            arguments = weights, moments, gradients, count, settings.learning_rate
            return (*reference_training.apply_adam(*arguments), count + 1), None

        carry = weights, moments, step // num_steps * settings.minibatches + 1
        return jax.lax.scan(update_weights, carry, minibatches)[0][:2]

    def split_cells(array):
        return jnp.moveaxis(array.reshape(*array.shape[:-1], settings.minibatches, -1), -2, 0)

    def merge_steps(array):
        """Convert [steps, ..., cells] to [minibatches, ..., steps × cells of a minibatch]."""
        array = jnp.moveaxis(split_cells(array), 1, -2)
        return array.reshape(*array.shape[:-2], -1)

    def run_rollout(carry, _):
        (actor, critic, step), (features, state) = carry
        (next_features, next_state), (features, states, choices, log_probs, rewards) = jax.lax.scan(
            functools.partial(collect_step, actor[0]),
            (features, state),
            step + jnp.arange(num_steps),
        )
        inputs = jnp.concatenate([features, states], 2)
        _, last_state = step_actor(actor[0], next_features, next_state)
        last_values = compute_values(critic[0], jnp.concatenate([next_features, last_state], 1))

        def accumulate_advantages(carry, step):
            values = compute_values(critic[0], step[0])
            td_errors = step[1] + settings.gamma * carry[0] - values
            advantages = td_errors + settings.gamma * settings.gae_lambda * carry[1]
            return (values, advantages), (advantages, advantages + values)

        _, (advantages, returns) = jax.lax.scan(
            accumulate_advantages, (last_values, 0 * last_values), (inputs, rewards), reverse=True
        )
        critic = optimise(
            compute_critic_loss, *critic, step, (merge_steps(inputs), merge_steps(returns))
        )
        advantages -= advantages.mean((0, 2), keepdims=True)
        advantages /= advantages.std((0, 2), keepdims=True) + 1e-12
        step_count = step + num_steps
        entropy_change = (settings.final_entropy - settings.initial_entropy) / total_steps
        compute_loss = functools.partial(
            compute_actor_loss, settings.initial_entropy + entropy_change * step_count
        )
        minibatches = jax.tree.map(split_cells, (state, features, choices, log_probs, advantages))
        actor = optimise(compute_loss, *actor, step, minibatches)
        return ((actor, critic, step_count), (next_features, next_state)), rewards[:, 0].mean()

    @functools.partial(jax.jit, donate_argnums=0)
    def run_episode(training_state):
        features = reference_training.reset_observations(num_cells).mT * scale + shift
        state = jnp.zeros((NUM_DEVICES, settings.recurrent_size, num_cells))
        (training_state, _), rewards = jax.lax.scan(
            run_rollout, (training_state, (features, state)), length=CONFIG.max_cycles // num_steps
        )
        return training_state, rewards.mean()

    def copy_network(module):
        weights = {
            name: jnp.array(each.detach().numpy()) for name, each in module.named_parameters()
        }
        return weights, reference_training.make_moments(weights)

    training_state = copy_network(learner.actor), copy_network(learner.critic), jnp.int32(0)

    def train_episode():
        nonlocal training_state
        training_state, reward = run_episode(training_state)
        return float(reward)

    return train_episode
