"""Parallel environments with automatic resets, as torch tensors with the agents axis first."""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

import gfnoma_env
from gfnoma_baselines.learner import Arrays, derive_seed, merge_arrays, select_arrays
from gfnoma_env import Config, Step
from gfnoma_env.spaces.actions import get_idle_action


class Transition(NamedTuple):
    """One step. At a truncation, `next_*` hold the episode's final values, for bootstrapping.

    In a `SeedStack`, the agents axis is the concatenation of all seeds' agents.
    """

    observations: Tensor  # [agents, cells, features]
    rewards: Tensor  # [agents, cells]
    next_observations: Tensor
    states: Tensor  # [seeds, cells, state features]; no features unless `with_states` is set
    next_states: Tensor
    step: Step

    def get_field(self, name: str) -> Tensor:
        """Return the outcome field `name` as `[agents, cells]`. Requires a single seed."""
        return torch.as_tensor(self.step.field(name)).T


class Collector:
    """Steps a `BatchEnv`, resets it after each episode, and accumulates training metrics.

    A step is `begin_step`, `execute_step` and `end_step`. On a GPU, `execute_step` does not access
    host memory, so a CUDA graph can capture it.

    With `reward="age"`, a transition holds the change in the reward since the previous slot. This
    is potential-based shaping: it scales the discounted return by 1 − γ and adds a constant, and
    removes the variance due to the other devices' ages, which no agent observes.

    Args:
        config: The environment settings.
        num_cells: Parallel environments per seed.
        seed: The learner's root seed.
        with_states: Whether transitions include the global state.
        group_size: The number of consecutive cells with common random numbers.
        device: "cpu", "cuda" or "cuda:N".
        num_seeds: The number of seeds in a `SeedStack`.

    Attributes:
        observations: The current observations, `[agents, cells, features]`.
        states: The current global states, `[seeds, cells, state features]`.
        steps: The number of completed steps.
    """

    def __init__(
        self,
        config: Config,
        num_cells: int,
        seed: int,
        with_states: bool,
        *,
        group_size: int = 1,
        device: str = "cpu",
        num_seeds: int = 1,
    ) -> None:
        total_cells = num_seeds * num_cells
        cell_ids = np.arange(total_cells) // group_size
        self.env = gfnoma_env.batch_env(
            config, total_cells, num_threads=1, cell_ids=cell_ids, device=device
        )
        self._on_gpu, self._with_states = device != "cpu", with_states
        self._shape = (num_seeds, num_cells, config.num_agents)
        self._episode_progress = torch.zeros((), device=device)
        self.observations = self._to_agent_major(self.env.reset(derive_seed(seed, "environment")))
        self.states = torch.empty(num_seeds, num_cells, 0, device=device)
        self.states = self._read_states()
        self.steps = self._reported_steps = 0
        self._last_rewards: Tensor | None = None
        if config.reward == "age":
            self._last_rewards = torch.zeros(self.observations.shape[:2], device=device)
        self._sums = torch.zeros(
            2, total_cells, config.num_agents, dtype=torch.float64, device=device
        )
        self._reward_sums, self._rate_sums_bps = self._sums if self._on_gpu else self._sums.numpy()

    def step(self, actions: Tensor) -> Transition:
        """Apply `actions[agents, cells]`, and reset the environments at the end of an episode."""
        self.begin_step()
        transition = self.execute_step(actions)
        self.end_step()
        return transition

    def begin_step(self) -> None:
        """Send the next slot's index to the GPU."""
        if self._on_gpu:
            self.env.begin_graph_step()
            if self._with_states:
                self._episode_progress.fill_(self.env.slot / self.env.max_cycles)

    def execute_step(self, actions: Tensor) -> Transition:
        """Simulate one slot with `actions[agents, cells]`, which must be in range."""
        num_seeds, num_cells, num_agents = self._shape
        observations, states = self.observations, self.states
        array: Any = actions if self._on_gpu else actions.numpy()
        array = array.reshape(num_seeds, num_agents, num_cells).swapaxes(1, 2)
        array = array.reshape(-1, num_agents)
        step = self.env.launch_graph_step(array) if self._on_gpu else self.env.step(array)
        next_observations = self._to_agent_major(step.observations)
        next_states = self._read_states()
        if self._on_gpu:
            observations, states = observations.clone(), states.clone()
            next_states[..., -1:] = self._episode_progress  # A graph would freeze the host's value.
        self._set_current(next_observations, next_states)
        self._reward_sums += step.rewards
        self._rate_sums_bps += step.field("rate_bps")
        rewards = self._to_agent_major(step.rewards)
        if self._last_rewards is not None:
            changes = rewards - self._last_rewards
            self._last_rewards.copy_(rewards)
            rewards = changes
        return Transition(observations, rewards, next_observations, states, next_states, step)

    def end_step(self) -> None:
        """Count the step, and reset the environments if it ended the episode."""
        self.steps += 1
        if not self.env.slots_left:
            self._set_current(self._to_agent_major(self.env.reset()), self._read_states())
            if self._last_rewards is not None:
                self._last_rewards.zero_()

    def pop_metrics(self) -> list[dict[str, float]]:
        """Return each seed's cumulative slots, and its means since the previous call."""
        config, num_cells = self.env.config, self._shape[1]
        sums = self._sums.view(2, *self._shape)[..., config.roles["device"]].sum((2, 3))
        means = (sums / ((self.steps - self._reported_steps) * num_cells)).T.tolist()
        self._sums.zero_()
        self._reported_steps = self.steps
        return [
            {
                "slots": self.steps * num_cells,
                "reward": reward / config.num_devices,
                "throughput_bps": throughput_bps,
            }
            for reward, throughput_bps in means
        ]

    def get_state(self) -> Arrays:
        """Return the state for a checkpoint. Call it between iterations."""
        observations = self.observations.numpy(force=True).copy()
        state = {"observations": observations, "steps": np.array(self.steps)}
        if self._last_rewards is not None:
            state["last_rewards"] = self._last_rewards.numpy(force=True).copy()
        return state | merge_arrays(env=self.env.snapshot())

    def load_state(self, state: Arrays) -> None:
        """Restore a `get_state` result."""
        self.env.restore(select_arrays(state, "env"))
        # Keep the simulator's strides: the rounding of a matrix product depends on them.
        observations = torch.empty_like(self.observations)
        observations.copy_(torch.tensor(state["observations"]))
        self._set_current(observations, self._read_states())
        self.steps = self._reported_steps = int(state["steps"])
        if self._last_rewards is not None:
            self._last_rewards.copy_(torch.tensor(state["last_rewards"]))

    def _to_agent_major(self, values: Any) -> Tensor:
        """Convert `[seeds × cells, agents, ...]` to `[seeds × agents, cells, ...]`."""
        num_cells, trailing = self._shape[1], values.shape[2:]
        values = values.reshape(*self._shape, *trailing).swapaxes(1, 2)
        values = values.reshape(-1, num_cells, *trailing)
        return values if self._on_gpu else torch.from_numpy(values)

    def _read_states(self) -> Tensor:
        if not self._with_states:
            return self.states
        return torch.as_tensor(self.env.state()).view(*self._shape[:2], -1)

    def _set_current(self, observations: Tensor, states: Tensor) -> None:
        if self._on_gpu:  # A graph reads the same addresses at every replay.
            self.observations.copy_(observations)
            self.states.copy_(states)
        else:
            self.observations, self.states = observations, states


class RandomRollout(NamedTuple):
    """The samples of `collect_random_rollout`. Rewards are shaped as in a `Collector`."""

    observations: Tensor  # [agents, samples, features], including those after a reset
    rewards: Tensor  # [steps × cells, devices]
    next_observations: (
        Tensor  # The first agent's observation with each reward, [steps × cells, features]
    )


def collect_random_rollout(
    config: Config, seed: int, transmit_probability: float | None = None
) -> RandomRollout:
    """Run a uniformly random policy for 200 steps, to estimate normalisation statistics.

    Args:
        config: The environment settings.
        seed: The learner's root seed.
        transmit_probability: With `allow_idle`, the probability of a transmission. By default idle
            is as likely as each other action.
    """
    num_cells = -(-64 // config.num_agents)
    env = gfnoma_env.batch_env(config, num_cells, max_cycles=min(config.max_cycles, 20))
    # The purpose strings determine the random streams, and so the scales of stored checkpoints.
    rng = np.random.default_rng(derive_seed(seed, "typical actions"))
    observations, rewards, next_observations = (
        [env.reset(derive_seed(seed, "typical draws"))],
        [],
        [],
    )
    baseline: np.ndarray | float = 0.0
    for _ in range(200):
        actions = rng.integers(config.num_actions, size=(num_cells, config.num_agents))
        if config.allow_idle and transmit_probability is not None:
            idle_action = get_idle_action(config)
            actions = rng.integers(idle_action, size=actions.shape)
            actions[rng.random(actions.shape) >= transmit_probability] = idle_action
        step = env.step(actions)
        next_observations.append(step.observations[:, 0].copy())
        observations.append(env.reset() if step.truncated else step.observations)
        rewards.append((step.rewards - baseline)[:, config.roles["device"]])
        baseline = step.rewards if config.reward == "age" and not step.truncated else 0.0
    return RandomRollout(
        torch.from_numpy(np.concatenate(observations)).transpose(0, 1),
        torch.from_numpy(np.concatenate(rewards)),
        torch.from_numpy(np.concatenate(next_observations)),
    )
