"""Collection and storage of the steps between two PPO updates."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from gfnoma_baselines.deep.collector import Collector
from gfnoma_baselines.deep.cuda_graphs import GraphedFunction
from gfnoma_baselines.deep.networks.actor import Actor, ActorState
from gfnoma_baselines.deep.on_policy.settings import PPOSettings


class RolloutStep(NamedTuple):
    """What an update uses of one step. The leading axes are `[agents, cells]`, except as noted.

    `next_features` and `next_hidden` are valid only at the last step of a rollout or an episode.
    """

    features: Tensor
    previous_hidden: Tensor
    hidden: Tensor
    actions: Tensor
    log_probs: Tensor  # Valid only if `reuses_samples`.
    rewards: Tensor
    unshaped_rewards: Tensor
    next_features: Tensor
    next_hidden: Tensor
    broadcast: Tensor  # The first agent's next observation, [1, cells, features].
    states: Tensor  # [1, cells, state features]
    next_states: Tensor
    has_packet: Tensor
    subchannels: Tensor


class RolloutBuffer(nn.Module):
    """Runs an actor and stores its steps. On a GPU, a CUDA graph writes them to static tensors.

    The module's buffers are the actor's recurrent state, which continues across rollouts.

    Args:
        collector: The environments.
        actor: The behaviour policy, on the environments' device.
        settings: The hyperparameters.
        generator: Samples the actions.
        capacity: The maximum number of steps in a rollout.

    Attributes:
        steps: The latest rollout. On a GPU the list always has `capacity` entries.
    """

    history: Tensor
    hidden: Tensor

    def __init__(
        self,
        collector: Collector,
        actor: Actor,
        settings: PPOSettings,
        generator: torch.Generator,
        capacity: int,
    ) -> None:
        super().__init__()
        self._collector, self._step_actor, self._generator = collector, actor.step, generator
        self._settings, self._capacity = settings, capacity
        for name, tensor in actor.make_initial_state(settings.num_cells)._asdict().items():
            self.register_buffer(name, tensor, persistent=bool(tensor.numel()))
        self.steps: list[RolloutStep] = []
        self._storage: list[Tensor] = []
        on_cpu = collector.observations.is_cpu
        self._graphed_step = None if on_cpu else GraphedFunction(self._store_step, generator)

    def collect_rollout(self, num_steps: int) -> tuple[bool, ...]:
        """Collect `num_steps` steps, and return whether each one ended an episode."""
        truncated = []
        for index in range(num_steps):
            truncated.append(self._collector.env.slots_left == 1)
            bootstraps = self._settings.gamma > 0 and (truncated[-1] or index == num_steps - 1)
            self._collector.begin_step()
            if self._graphed_step:
                self._graphed_step(index, bootstraps=bootstraps)
            else:
                self.steps[index:] = [self._run_step(bootstraps)]
            self._collector.end_step()
            if truncated[-1]:
                self.history.zero_()
                self.hidden.zero_()
        return tuple(truncated)

    def _run_step(self, bootstraps: bool) -> RolloutStep:
        observations, previous_hidden = self._collector.observations, self.hidden
        shape = observations.shape[:2]
        distribution, features, state = self._step_actor(
            observations, ActorState(self.history, previous_hidden)
        )
        if self._settings.recurrent:
            previous_hidden = previous_hidden.clone()
            self.history.copy_(state.history)
            self.hidden.copy_(state.hidden)
        log_probs = actions = distribution.sample_actions(self._generator)
        if self._settings.reuses_samples:
            log_probs = distribution.compute_log_probabilities(actions)
        transition = self._collector.execute_step(actions.view(shape))
        next_features, next_state = features, state
        if bootstraps:
            _, next_features, next_state = self._step_actor(transition.next_observations, state)

        def split_agents(values: Tensor) -> Tensor:
            return values.view(*shape, *values.shape[2:])

        return RolloutStep(
            split_agents(features),
            split_agents(previous_hidden),
            split_agents(state.hidden),
            split_agents(actions),
            split_agents(log_probs),
            transition.rewards,
            torch.as_tensor(transition.step.rewards).T,
            split_agents(next_features),
            split_agents(next_state.hidden),
            transition.next_observations[:1],
            transition.states,
            transition.next_states,
            transition.get_field("has_packet"),
            transition.get_field("subchannel"),
        )

    def _store_step(self, index: Tensor, *, bootstraps: bool) -> None:
        step = self._run_step(bootstraps)
        if not self._storage:
            self._storage = [field.new_empty(self._capacity, *field.shape) for field in step]
            self.steps = list(map(RolloutStep, *self._storage))
        for storage, field in zip(self._storage, step, strict=True):
            if field.numel():
                storage.index_copy_(0, index[None], field[None])
