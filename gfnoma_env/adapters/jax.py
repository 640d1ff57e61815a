"""A functional `reset` and `step` for `jax.jit`, `lax.scan` and `jax.vmap`."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental.buffer_callback import buffer_callback

from gfnoma_env import validation
from gfnoma_env.adapters.jax_host import HostSimulator
from gfnoma_env.batch.results import view_outcome_fields
from gfnoma_env.config import scenarios
from gfnoma_env.config.schema import Config
from gfnoma_env.errors import InputError
from gfnoma_env.simulator import buffers
from gfnoma_env.spaces.actions import flatten_actions, validate_actions


class EnvState(NamedTuple):
    """The whole state of a batch, as a pytree. Stepping it does not change it.

    Attributes:
        clock: int32, `[2]`: the index of the episode, and of its next slot.
        buffers: The simulator's arrays as uint32 words, since JAX has no 64-bit types by default.
    """

    clock: jax.Array
    buffers: tuple[jax.Array, ...]


class JaxEnv:
    """A batch of cells as pure functions. XLA calls the simulator on its own CPU buffers.

    Args:
        scenario: A scenario's name, or a `Config`.
        num_cells: The number of cells that step together.
        num_threads: The maximum number of simulator threads.
        **settings: Fields of `Config` to override.

    Attributes:
        agents: The names along the second axis.
        observation_space: One agent's observation space, from Gymnasium.
        action_space: One agent's action space.
        state_space: The space of one cell's global state.

    Raises:
        InputError: An argument is invalid, or JAX's default device is not the CPU.
    """

    def __init__(
        self,
        scenario: str | Config = "layered",
        num_cells: int = 1,
        *,
        num_threads: int | None = None,
        **settings: Any,
    ) -> None:
        platform = next(iter(jnp.zeros(()).devices())).platform
        if platform != "cpu":
            raise InputError(
                f"JaxEnv simulates in host memory, but JAX's default device is a {platform}. "
                "Set JAX_PLATFORMS=cpu."
            )
        config = scenarios.scenario(scenario, **settings)
        self._host = HostSimulator(config, num_cells, num_threads)
        batch = self._host.batch
        self.agents, self.state_space = batch.agents, batch.state_space
        self.observation_space, self.action_space = batch.observation_space, batch.action_space
        self._shape = shape = (batch.num_cells, config.num_agents)
        self._state_types = [jax.ShapeDtypeStruct((2,), np.int32)] + [
            jax.ShapeDtypeStruct(buffer.view(np.uint32).shape, np.uint32)
            for buffer in self._host.initial_buffers.values()
        ]
        self._observation_type = jax.ShapeDtypeStruct(
            (*shape, *batch.observation_space.shape), np.float32
        )
        *outcome_specs, _, _ = buffers.get_output_specs(shape[0] * shape[1], 0)
        self._result_types = [
            *(jax.ShapeDtypeStruct(*spec) for spec in outcome_specs),
            jax.ShapeDtypeStruct(shape, np.float32),
            *[self._observation_type] * 2,
        ]

    @property
    def config(self) -> Config:
        """The cells' settings."""
        return self._host.batch.config

    @property
    def num_cells(self) -> int:
        """The length of every array's first axis."""
        return self._shape[0]

    @property
    def max_cycles(self) -> int:
        """Slots per episode."""
        return self.config.max_cycles

    def reset(self, seed: int | jax.Array) -> tuple[jax.Array, EnvState]:
        """Begin episode 0 in every cell.

        Args:
            seed: An integer or a PRNG key. `s` and `jax.random.key(s)` both give the trajectories
                of `batch_env` with seed `s`.

        Returns:
            The observations, float32 of shape `[cells, agents, features]`, and the state.
        """
        return self._reset(_convert_seed(seed))

    def step(
        self, state: EnvState, actions: Any
    ) -> tuple[jax.Array, EnvState, jax.Array, jax.Array, dict[str, Any]]:
        """Simulate one slot. After an episode's last slot, begin the next episode.

        Args:
            state: The state from `reset` or `step`.
            actions: Integers of shape `[cells, agents]`; see `encode_actions`.

        Returns:
            The observations to act on next; the next state; the rewards `[cells, agents]`; a
            scalar that is True if the episode was truncated; and a dict. Its `"outcome"` is the
            slot's `Outcome`, and its `"final_observations"` are the observations before any reset.

        Raises:
            InputError: The state or the actions have the wrong shape or dtype. An action that is
                out of range raises `jax.errors.JaxRuntimeError` when the program runs.
        """
        leaves = self._flatten_state(state)
        if not isinstance(actions, jax.Array):  # JAX would wrap 64-bit values around.
            actions = flatten_actions(actions, self.config, self._shape).reshape(self._shape)
            validate_actions(actions, self.config)
        if actions.shape != self._shape or not jnp.issubdtype(actions.dtype, jnp.integer):
            raise InputError(
                f"actions must be integers of shape {self._shape}, not {actions.dtype} of shape "
                f"{actions.shape}."
            )
        return self._step(leaves, actions)

    def get_global_state(self, state: EnvState) -> jax.Array:
        """Return the input of a centralised critic: float32, `[cells, state features]`."""
        return self._get_global_state(self._flatten_state(state))

    @jax.jit(static_argnums=0)
    def _reset(self, seed_words: jax.Array) -> tuple[jax.Array, EnvState]:
        result_types = [self._observation_type, *self._state_types]
        call = buffer_callback(self._reset_on_host, result_types, vmap_method="sequential")
        observations, clock, *words = call(seed_words)
        return observations, EnvState(clock, tuple(words))

    @jax.jit(static_argnums=0)
    def _step(self, leaves: list[jax.Array], actions: jax.Array) -> Any:
        count = len(leaves)
        outputs = buffer_callback(
            self._step_on_host,
            self._state_types + self._result_types,
            vmap_method="broadcast_all",
            input_output_aliases={index: index for index in range(count)},
        )(*leaves, actions)
        (clock, *words), (*blocks, rewards, observations, final) = outputs[:count], outputs[count:]
        truncated = clock[1] == 0
        info = {
            "outcome": view_outcome_fields(tuple(blocks), self._shape),
            "final_observations": jnp.where(truncated, final, observations),
        }
        return observations, EnvState(clock, tuple(words)), rewards, truncated, info

    @jax.jit(static_argnums=0)
    def _get_global_state(self, leaves: list[jax.Array]) -> jax.Array:
        result_type = jax.ShapeDtypeStruct((self.num_cells, *self.state_space.shape), np.float32)
        call = buffer_callback(self._read_on_host, result_type, vmap_method="broadcast_all")
        return call(*leaves)

    def _reset_on_host(self, _: Any, outputs: list[Any], seed_words: Any) -> None:
        clocks, state = self._view_state(outputs[1:])
        clocks[:] = 0
        seed = int.from_bytes(np.asarray(seed_words).astype(">u4").tobytes())
        self._host.reset(seed, state, np.asarray(outputs[0])[None])

    def _step_on_host(self, _: Any, outputs: list[Any], *inputs: Any) -> None:
        count = len(self._state_types)
        results = [
            np.asarray(output).reshape(-1, *result_type.shape)
            for output, result_type in zip(outputs[count:], self._result_types, strict=True)
        ]
        actions = np.asarray(inputs[-1]).reshape(-1, *self._shape)
        self._host.step(*self._view_state(outputs[:count]), actions, results)

    def _read_on_host(self, _: Any, output: Any, *inputs: Any) -> None:
        global_state = np.asarray(output).reshape(-1, self.num_cells, *self.state_space.shape)
        self._host.read_global_state(*self._view_state(inputs), global_state)

    def _view_state(self, leaves: Any) -> tuple[np.ndarray, list[np.ndarray]]:
        """Return NumPy views of the clock and the buffers, with one leading axis of replicas."""
        state = [
            np.asarray(leaf).view(initial.dtype).reshape(-1, *initial.shape)
            for leaf, initial in zip(leaves[1:], self._host.initial_buffers.values(), strict=True)
        ]
        return np.asarray(leaves[0]).reshape(-1, 2), state

    def _flatten_state(self, state: EnvState) -> list[jax.Array]:
        """Return the leaves of `state`, which compiled code indexes without bounds checks."""
        validation.InstanceOf(EnvState, "the EnvState that reset or step returned")("state", state)
        leaves = [state.clock, *state.buffers]
        expected = [(leaf.shape, leaf.dtype) for leaf in self._state_types]
        if [(leaf.shape, leaf.dtype) for leaf in leaves] != expected:
            raise InputError(
                f"state has buffers of shapes {[leaf.shape for leaf in leaves]}, but this "
                f"environment's are {[shape for shape, _ in expected]}. Use jax.vmap for a "
                "stack of states."
            )
        return leaves


def _convert_seed(seed: Any) -> Any:
    """Return the seed as uint32 words, the most significant first."""
    if not isinstance(seed, jax.Array):
        value = validation.IntRange(0)("seed", seed)
        word_count = max(2, -(-value.bit_length() // 32))
        return np.frombuffer(value.to_bytes(4 * word_count), ">u4").astype(np.uint32)
    if seed.shape == () and jnp.issubdtype(seed.dtype, jnp.integer):
        seed = jax.random.key(seed)
    if seed.shape == () and jnp.issubdtype(seed.dtype, jax.dtypes.prng_key):
        return jax.random.key_data(seed)
    if seed.shape == (2,) and seed.dtype == np.uint32:  # From jax.random.PRNGKey.
        return seed
    raise InputError(
        f"seed must be one integer or one PRNG key, not {seed.dtype} of shape {seed.shape}. "
        "Use jax.vmap for several."
    )
