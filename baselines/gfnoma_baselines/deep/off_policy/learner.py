"""The training loop of the deep Q-learners."""

import copy
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple, Self

import torch
from torch import Tensor

from gfnoma_baselines.deep.adam import Adam
from gfnoma_baselines.deep.base import DeepLearner, validate_update_memory
from gfnoma_baselines.deep.collector import Transition, collect_random_rollout
from gfnoma_baselines.deep.cuda_graphs import GraphedFunction, Scalar
from gfnoma_baselines.deep.losses import compute_hysteretic_loss
from gfnoma_baselines.deep.networks.soft_q_networks import SoftQNetworks, build_q_networks
from gfnoma_baselines.deep.off_policy import exploration, presets
from gfnoma_baselines.deep.off_policy.credit import CountBaseline
from gfnoma_baselines.deep.off_policy.policy import QPolicy
from gfnoma_baselines.deep.off_policy.replay_buffer import ReplayBuffer
from gfnoma_baselines.deep.off_policy.seed_stack import SeedStack
from gfnoma_baselines.deep.off_policy.settings import ValueSettings
from gfnoma_baselines.learner import ActionFunction, Arrays
from gfnoma_env import Config, validation
from gfnoma_env.spaces.observations import count_observation_features

_MAX_PRESAMPLED_VALUES = 1 << 20


class EvaluatedBatch(NamedTuple):
    """The terms of the TD errors of replayed transitions, each `[agents, batch]`."""

    indices: Tensor
    q_values: Tensor
    rewards: Tensor
    next_values: Tensor


class ValueLearner(DeepLearner[ValueSettings]):
    """Independent Q-learning: each agent has separate weights, replay samples and a separate loss.

    In a `SeedStack`, the agents axis is the concatenation of all seeds' agents.

    With `recurrent`, each transition is stored with the hidden state before it. An update unrolls
    short sequences from the stored states, as in Kapturowski et al., "Recurrent Experience Replay
    in Distributed Reinforcement Learning". Both networks bootstrap from the unrolled state.

    Attributes:
        has_team_loss: Whether a seed's agents have one common loss and replay sample.
        is_double: Whether the online network selects the bootstrap action, or the target network.
        hidden_states: The recurrent state before the current observation, `[agents, cells, units]`.
        generators: The `generator` of each seed.
        reward_scales: The factor applied to each agent's reward, `[agents, 1, 1]`.
        noise: The Gumbel noise of all seeds, or None without Boltzmann exploration.
    """

    has_team_loss: ClassVar[bool] = False
    is_double: ClassVar[bool] = True

    def __init__(
        self, config: Config, settings: ValueSettings, seed: int, num_seeds: int = 1
    ) -> None:
        if settings.learn_pool:
            raise validation.make_value_error("learn_pool", True, "False, except in dqn and ddqn")
        size = max(
            settings.batch_size, settings.num_cells, settings.recurrent * settings.sequence_steps
        )
        num_outputs = config.num_actions + settings.recurrent * 8 * max(
            settings.hidden_sizes, default=0
        )
        size_settings = "batch_size, num_cells" + settings.recurrent * ", sequence_steps"
        validate_update_memory(config, settings, num_seeds * size, num_outputs, size_settings)
        super().__init__(config, settings, seed, num_seeds=num_seeds)
        num_agents, device = config.num_agents, self.device
        num_features = count_observation_features(config)
        self.q_network = build_q_networks(config, settings, self.init_generator, num_seeds)
        self._baseline: CountBaseline | None = None
        reward_scale = self._fit_statistics()
        self.q_network.to(device)
        self.noise_shape = (num_seeds * num_agents, settings.num_cells, self.q_network.noise_width)
        state_size = self.q_network.state_size
        widths = (num_features, 1, 1, num_features, state_size, self.q_network.behaviour_width)
        self.replay_buffer = ReplayBuffer(
            num_seeds * num_agents, settings.replay_capacity, widths, device
        )
        self.hidden_states = torch.zeros(*self.noise_shape[:2], state_size, device=device)
        if settings.recurrent:
            self.checkpoint_modules.register_buffer("hidden_states", self.hidden_states)
        self.target_network = copy.deepcopy(self.q_network).requires_grad_(False)
        self.optimiser = Adam(list(self.q_network.parameters()))
        self.checkpoint_modules.update(
            {
                "policy": self.q_network,
                "target": self.target_network,
                "optimiser": self.optimiser,
                "replay": self.replay_buffer,
            }
        )
        self.generators = [self.generator]
        self.reward_scales = torch.full((num_agents, 1, 1), reward_scale, device=device)
        self.noise = None
        if settings.temperature:
            size = math.prod(self.noise_shape) // num_seeds
            table = exploration.sample_gumbel_table(size, self.init_generator).to(device)
            self.noise = exploration.GumbelNoise(table.expand(num_seeds, -1), self.noise_shape)
        num_sequences = math.ceil(settings.batch_size / settings.sequence_steps)
        batch_size = num_sequences if settings.recurrent else settings.batch_size
        self._batch_shape = (1 if self.has_team_loss else num_agents, batch_size)
        self._loss_sums = torch.zeros(num_seeds * self._batch_shape[0], device=device)
        self._graphed_step = None
        if settings.device != "cpu":
            self._graphed_step = GraphedFunction(self._run_step, self.generator)

    def _fit_statistics(self) -> float:
        """Fit input statistics and the baseline to a random rollout; return the reward scale."""
        config, settings, network = self.config, self.settings, self.q_network
        if isinstance(network, SoftQNetworks):
            # The seed is constant, because stacked seeds have one set of these statistics.
            rollout = collect_random_rollout(config, 0, settings.transmit_prior)
            network.inputs.fit_statistics(rollout.observations.repeat(network.num_seeds, 1, 1))
            if settings.count_baseline:
                self._baseline = CountBaseline(config, rollout)
        elif settings.reward_deviation:
            rollout = collect_random_rollout(config, self.seed)
        if not settings.reward_deviation:
            return 1.0
        std = rollout.rewards.double().std().item()
        return settings.reward_deviation / std if std > 1e-12 else 1.0

    @property
    def epsilon(self) -> float:
        """The current probability of a uniformly random action."""
        initial, final = self.settings.initial_epsilon, self.settings.final_epsilon
        return initial + min(self.progress / self.settings.exploration_share, 1) * (final - initial)

    @property
    def temperature(self) -> float:
        """The current τ of Boltzmann exploration."""
        return self.settings.temperature * self.settings.final_temperature_share**self.progress

    def learn(self, num_steps: int) -> list[dict[str, float]]:
        settings, collector = self.settings, self.collector
        run_step = self._graphed_step or self._run_step
        self._loss_sums.zero_()
        for offsets, uniforms, indices in self.sample_random_inputs(num_steps):
            learning_rate = self.compute_learning_rate((collector.steps + 1) / self.total_steps)
            collector.begin_step()
            run_step(offsets, uniforms, indices, self.epsilon, self.temperature, learning_rate)
            collector.end_step()
            if settings.recurrent and not collector.env.slot:
                self.hidden_states.zero_()
            if collector.steps % settings.target_period == 0:
                self.update_target_network()
        loss_sums = self._loss_sums.view(len(self.generators), -1).mean(1).tolist()
        return [{"loss": loss_sum / num_steps, "epsilon": self.epsilon} for loss_sum in loss_sums]

    def _run_step(
        self,
        offsets: Tensor,
        uniforms: Tensor,
        indices: Tensor,
        epsilon: Scalar,
        temperature: Scalar,
        learning_rate: Scalar,
    ) -> None:
        """Act, store the transition, and update the networks. On a GPU this is one CUDA graph."""
        with torch.no_grad():
            q_values, next_states = self.q_network.compute_q_values(
                self.collector.observations, self.hidden_states, temperature
            )
            if self.noise:
                actions = q_values.sample_actions(self.noise.read(offsets))
            else:
                actions = q_values.select_greedy_actions()
        if self.settings.initial_epsilon or self.settings.final_epsilon:
            num_actions = self.config.num_actions
            actions = exploration.apply_epsilon_greedy(actions, num_actions, epsilon, uniforms)
        behaviour = q_values.record_behaviour(actions)
        self.store_transition(actions, self.collector.execute_step(actions), behaviour)
        if self.settings.recurrent:
            self.hidden_states.copy_(next_states)
        self.update_networks(indices, learning_rate, temperature)

    def store_transition(self, actions: Tensor, transition: Transition, behaviour: Tensor) -> None:
        """Append one step of every cell to the replay buffer."""
        rewards = transition.rewards
        if self._baseline:
            rewards = rewards - self._baseline.estimate_rewards(
                actions, transition.next_observations
            )
        self.replay_buffer.add(
            transition.observations,
            actions.float().unsqueeze(-1),
            rewards.unsqueeze(-1) * self.reward_scales,
            transition.next_observations,
            self.hidden_states,
            behaviour,
        )

    def update_networks(self, indices: Tensor, learning_rate: Scalar, temperature: Scalar) -> None:
        """Take one Adam step on each mean squared TD error (eq. 23) at the replay `indices`."""
        td_errors = self.compute_td_errors(indices, temperature)
        losses = compute_hysteretic_loss(td_errors, self.settings.hysteresis).mean(1)
        self.optimiser.step(losses.sum(), learning_rate)
        self._loss_sums.add_(losses.detach())

    def compute_td_errors(self, indices: Tensor, temperature: Scalar) -> Tensor:
        """Return the TD target minus the Q-value for the replay `indices[losses, samples]`."""
        batch = self.evaluate_batch(indices, temperature)
        return batch.rewards.add(batch.next_values, alpha=self.settings.gamma) - batch.q_values

    def evaluate_batch(self, indices: Tensor, temperature: Scalar) -> EvaluatedBatch:
        """Evaluate the transitions, or the sequences, at the replay `indices[agents, samples]`."""
        settings, is_successor = self.settings, None
        if settings.recurrent:
            indices, is_successor = self.replay_buffer.expand_sequences(
                indices, settings.sequence_steps, settings.num_cells
            )
            indices = indices.flatten(1)
        fields = self.replay_buffer.get_batch(indices)
        observations, actions, rewards, next_observations, states, behaviour = fields
        if is_successor is not None:  # A stored state of zeros begins an episode.
            is_successor = is_successor & (states.abs().amax(-1) > 0).view_as(is_successor)
        q_values, states = self.q_network.compute_q_values(
            observations, states, temperature, is_successor
        )
        rewards = rewards.squeeze(-1)
        if settings.gamma:
            next_values = self.compute_next_values(next_observations, states, temperature)
        else:
            next_values = torch.zeros_like(rewards)
        selected_values = q_values.evaluate_actions(actions.squeeze(-1).long(), behaviour)
        return EvaluatedBatch(indices, selected_values, rewards, next_values)

    def compute_next_values(
        self, next_observations: Tensor, states: Tensor, temperature: Scalar
    ) -> Tensor:
        """Return the bootstrap values `[agents, batch]`: eq. 25 if `is_double`, else eq. 22."""
        arguments = next_observations, states, temperature
        with torch.no_grad():
            selector = target = self.target_network.compute_q_values(*arguments)[0]
            if self.is_double:
                selector = self.q_network.compute_q_values(*arguments)[0]
            return target.evaluate_actions(selector.select_greedy_actions())

    def update_target_network(self) -> None:
        """Copy the online weights to the target network."""
        self.target_network.load_state_dict(self.q_network.state_dict())

    def sample_random_inputs(self, num_steps: int) -> Iterator[Sequence[Tensor]]:
        """Yield each step's noise offsets `[seeds]`, uniforms `[agents, cells]` and replay indices.

        The caller must complete a step before the next item. On a GPU, once the replay buffer is
        full, many steps are sampled per call to save kernel launches.
        """
        settings, collector = self.settings, self.collector
        end_step = collector.steps + num_steps
        action_shape = (self.config.num_agents, settings.num_cells)
        values_per_step = math.prod(action_shape) + math.prod(self._batch_shape)
        max_steps = max(1, _MAX_PRESAMPLED_VALUES // values_per_step)
        while collector.steps < end_step:
            num_stored = min((collector.steps + 1) * settings.num_cells, settings.replay_capacity)
            presample = self._graphed_step and num_stored == settings.replay_capacity
            steps_axis = (min(max_steps, end_step - collector.steps),) if presample else ()
            offset_shape = (*steps_axis, int(settings.temperature > 0))
            per_seed = []
            for generator in self.generators:
                options: Any = {"generator": generator, "device": self.device}
                offsets = torch.randint(exploration.NUM_NOISE_OFFSETS, offset_shape, **options)
                uniforms = torch.rand(*steps_axis, *action_shape, **options)
                indices = torch.randint(num_stored, (*steps_axis, *self._batch_shape), **options)
                per_seed.append([offsets, uniforms, indices])
            inputs = per_seed[0]
            if len(per_seed) > 1:
                inputs = [
                    torch.cat(group, len(steps_axis)) for group in zip(*per_seed, strict=True)
                ]
            yield from zip(*inputs, strict=True) if presample else [inputs]

    def load_weights(self, weights: Arrays) -> None:
        super().load_weights(weights)
        self.update_target_network()

    @classmethod
    def select_base_settings(
        cls, config: Config, preset: str, changes: Mapping[str, Any]
    ) -> ValueSettings:
        settings = cls.get_default_settings(config, preset)
        if settings.head != "linear" and presets.requires_linear_head(changes):
            return presets.build_linear_settings(config)
        return settings

    @classmethod
    def is_stochastic(cls, settings: ValueSettings) -> bool:
        return not settings.is_greedy

    @classmethod
    def can_stack_seeds(cls, settings: ValueSettings) -> bool:
        # One seed already saturates a CPU core.
        return settings.device != "cpu" and settings.network is None

    @classmethod
    def stack_seeds(
        cls, config: Config, settings: ValueSettings, count: int, learners: Iterable[Self]
    ) -> SeedStack:
        return SeedStack(cls(config, settings, 0, count), learners)

    @classmethod
    def build_policy(
        cls, config: Config, settings: ValueSettings, weights: Arrays, seed: int
    ) -> ActionFunction:
        return QPolicy(config, settings, weights, seed)
