"""The training loop of the PPO learners."""

from collections.abc import Callable, Iterator
from typing import ClassVar, TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from gfnoma_baselines.deep.adam import Adam
from gfnoma_baselines.deep.base import DeepLearner, validate_update_memory
from gfnoma_baselines.deep.collector import collect_random_rollout
from gfnoma_baselines.deep.cuda_graphs import GraphedFunction, Scalar
from gfnoma_baselines.deep.losses import compute_clipped_objective, compute_gae
from gfnoma_baselines.deep.networks.action_head import ActionDistribution
from gfnoma_baselines.deep.networks.actor import Actor, build_history
from gfnoma_baselines.deep.networks.critics import LocalCritic, join_inputs
from gfnoma_baselines.deep.on_policy.credit import (
    DifferenceCredit,
    RunningMoments,
    compute_subchannel_credit,
    find_difference_credit_problem,
)
from gfnoma_baselines.deep.on_policy.minibatches import sample_sequence_indices, split_samples
from gfnoma_baselines.deep.on_policy.policy import ActorPolicy
from gfnoma_baselines.deep.on_policy.rollout_buffer import RolloutBuffer, RolloutStep
from gfnoma_baselines.deep.on_policy.settings import PPOSettings
from gfnoma_baselines.learner import ActionFunction, Arrays
from gfnoma_env import Config, validation

PPOSettingsT = TypeVar("PPOSettingsT", bound=PPOSettings)


class PPOLearner(DeepLearner[PPOSettingsT]):
    """PPO for every agent. Subclasses may set `critic_class` or override `transform_advantages`."""

    critic_class: ClassVar[type[LocalCritic]] = LocalCritic

    def __init__(
        self, config: Config, settings: PPOSettingsT, seed: int, group_size: int = 1
    ) -> None:
        _validate_settings(config, settings)
        super().__init__(
            config, settings, seed, group_size=group_size, steps_per_update=settings.rollout_steps
        )
        self.actor = Actor(config, settings, self.init_generator)
        self.actor.inputs.fit_statistics(collect_random_rollout(config, seed)[0])
        self.critic = self.critic_class(config, self.actor, settings, self.init_generator)
        self.actor_optimiser = Adam(list(self.actor.to(self.device).parameters()))
        self.critic_optimiser = Adam(list(self.critic.to(self.device).parameters()))
        capacity = min(settings.rollout_steps, self.total_steps)
        self.rollout_buffer = RolloutBuffer(
            self.collector, self.actor, settings, self.generator, capacity
        )
        self.checkpoint_modules.update(
            {
                "policy": self.actor,
                "critic": self.critic,
                "actor_optimiser": self.actor_optimiser,
                "critic_optimiser": self.critic_optimiser,
                "recurrent_state": self.rollout_buffer,
            }
        )
        if settings.credit == "difference":
            self.credit = DifferenceCredit(config, self.actor, settings, self.init_generator)
            self.credit_optimiser = Adam(list(self.credit.to(self.device).parameters()))
            self.checkpoint_modules["credit"] = self.credit
            self.checkpoint_modules["credit_optimiser"] = self.credit_optimiser
        if settings.normalize_rewards:
            self.reward_moments = RunningMoments(1).to(self.device)
            self.checkpoint_modules["reward_moments"] = self.reward_moments
        if settings.critic_input == "reward":
            self.input_moments = RunningMoments(1).to(self.device)
            self.checkpoint_modules["input_moments"] = self.input_moments
        self._metrics = torch.zeros(2, device=self.device)  # The latest critic loss and entropy.
        self._graphed_update = None
        if settings.device != "cpu":
            self._graphed_update = GraphedFunction(self._update_networks, self.generator)

    def learn(self, num_steps: int) -> list[dict[str, float]]:
        settings, metrics = self.settings, []
        update_networks = self._graphed_update or self._update_networks
        for start in range(0, num_steps, settings.rollout_steps):
            rollout_steps = min(settings.rollout_steps, num_steps - start)
            truncated = self.rollout_buffer.collect_rollout(rollout_steps)
            entropy_change = self.progress * (settings.final_entropy - settings.initial_entropy)
            entropy_coefficient = settings.initial_entropy + entropy_change
            learning_rate = self.compute_learning_rate(self.progress)
            update_networks(learning_rate, entropy_coefficient, truncated=truncated)
            metrics.append(self._metrics.clone())
        loss, entropy = np.mean(torch.stack(metrics).tolist(), axis=0)
        return [{"loss": loss, "entropy": entropy}]

    def _update_networks(
        self, learning_rate: Scalar, entropy_coefficient: Scalar, *, truncated: tuple[bool, ...]
    ) -> None:
        """Update the critic and the actor on the last rollout. On a GPU this is one CUDA graph."""
        settings, rollout = self.settings, self.rollout_buffer.steps[: len(truncated)]
        features = torch.cat([step.features for step in rollout], dim=1)
        states = torch.cat([step.states for step in rollout], dim=1)
        rewards = self._assign_credit(rollout, features, learning_rate)
        inputs, get_next_inputs = self._get_critic_inputs(rollout, features)
        with torch.no_grad():
            values = self.critic(inputs, states).unflatten(1, (len(rollout), -1)).transpose(0, 1)
            td_errors = rewards - values
            for index, step in enumerate(rollout if settings.gamma else ()):
                if truncated[index] or index == len(rollout) - 1:
                    next_values = self.critic(get_next_inputs(index), step.next_states)
                else:
                    next_values = values[index + 1]
                td_errors[index].add_(next_values, alpha=settings.gamma)
            advantages = compute_gae(td_errors, truncated, settings.gamma, settings.gae_lambda)
        returns = (advantages + values).transpose(0, 1).flatten(1)
        for *critic_inputs, targets in self._split_samples([inputs, states, returns]):
            loss = nn.functional.mse_loss(self.critic(*critic_inputs), targets)
            self.critic_optimiser.step(loss, learning_rate)
        self._metrics[0].copy_(loss.detach())
        advantages = self.transform_advantages(advantages).transpose(0, 1).flatten(1)
        self._update_actor(features, advantages, truncated, learning_rate, entropy_coefficient)

    def _assign_credit(
        self, rollout: list[RolloutStep], features: Tensor, learning_rate: Scalar
    ) -> Tensor:
        """Return the learning signal `[steps, agents, cells]`, and update its models."""
        settings, count = self.settings, self.config.num_subchannels
        rewards = torch.stack([step.rewards for step in rollout])
        if settings.credit == "subchannel":
            subchannels = torch.stack([step.subchannels for step in rollout]).long()
            rewards = count * compute_subchannel_credit(rewards, subchannels, count)
        elif settings.credit == "difference":
            credit, merge_agents = self.credit, self.actor.merge_agents
            counts = credit.read_counts(torch.cat([step.broadcast for step in rollout], dim=1))
            totals = counts.sum(-1)
            packet_value = credit.estimate_packet_value(rewards[:, 0].flatten(), totals[0])
            subchannels = torch.cat([step.subchannels for step in rollout], dim=1).long()
            hidden = torch.cat([step.hidden for step in rollout], dim=1)
            batch = [join_inputs(self.actor, features, hidden), features[..., credit.block_columns]]
            with torch.no_grad():
                predictions = credit.predict_counts(*map(merge_agents, batch))
            indices = subchannels.clamp(min=0)
            predicted = predictions.gather(1, merge_agents(indices)[:, None]).view(indices.shape)
            gains = (counts[0].T.gather(0, indices) - predicted) * (subchannels >= 0)
            baselines = packet_value * (totals - gains)
            rewards = rewards - baselines.unflatten(1, (len(rollout), -1)).transpose(0, 1)
            for minibatch in self._split_samples([*batch, counts, subchannels]):
                loss = credit.compute_loss(*map(merge_agents, minibatch[:2]), *minibatch[2:])
                self.credit_optimiser.step(loss, learning_rate)
        if settings.normalize_rewards:
            rewards = self.reward_moments.standardize(rewards)
        return rewards

    def _get_critic_inputs(
        self, rollout: list[RolloutStep], features: Tensor
    ) -> tuple[Tensor, Callable[[int], Tensor]]:
        """Return the inputs `[agents, batch, columns]`, and a function for those after a step."""
        if self.settings.critic_input == "reward":
            after = torch.stack([step.unshaped_rewards for step in rollout], dim=1)
            before = after - torch.stack([step.rewards for step in rollout], dim=1)
            inputs = self.input_moments.standardize(torch.stack([before, after]))[..., None]
            return inputs[0].flatten(1, 2), lambda index: inputs[1, :, index]
        hidden = torch.cat([step.hidden for step in rollout], dim=1)
        return join_inputs(self.actor, features, hidden), lambda index: join_inputs(
            self.actor, rollout[index].next_features, rollout[index].next_hidden
        )

    def transform_advantages(self, advantages: Tensor) -> Tensor:
        """Return the advantages `[steps, agents, cells]` that the actor is trained on."""
        return advantages

    def _update_actor(
        self,
        features: Tensor,
        advantages: Tensor,
        truncated: tuple[bool, ...],
        learning_rate: Scalar,
        entropy_coefficient: Scalar,
    ) -> None:
        """Maximise the clipped objective. Steps without a packet are masked out."""
        settings, rollout = self.settings, self.rollout_buffer.steps[: len(truncated)]
        actions = torch.cat([step.actions for step in rollout], dim=1)
        log_probs = torch.cat([step.log_probs for step in rollout], dim=1)
        has_packet = torch.cat([step.has_packet for step in rollout], dim=1)
        fields = (features, actions, log_probs, advantages, has_packet.float())
        batch = [self.actor.merge_agents(field) for field in fields]
        if has_packet.is_cpu:  # Drop masked samples, except in a graph, whose shapes are static.
            if not has_packet.any():
                self._metrics[1] = 0
                return
            if self.actor.shared and not settings.recurrent and not has_packet.all():
                indices = has_packet.flatten().nonzero()[:, 0]
                batch = [field.index_select(1, indices) for field in batch]
        *batch, advantages, weights = batch
        weights /= weights.sum(1, keepdim=True).clamp(min=1)
        advantages = advantages - (weights * advantages).sum(1, keepdim=True)
        advantages /= (weights * advantages**2).sum(1, keepdim=True).sqrt() + 1e-12

        batch += [advantages, weights]
        for _ in range(settings.epochs):
            for distribution, minibatch in self._evaluate_minibatches(batch, truncated):
                actions, old_log_probs, advantages, weights = minibatch
                log_probs = distribution.compute_log_probabilities(actions)
                entropy = distribution.compute_entropy()
                old_log_probs = old_log_probs if settings.reuses_samples else log_probs.detach()
                objective = compute_clipped_objective(
                    log_probs - old_log_probs, advantages, settings.clip
                )
                objective = objective + entropy_coefficient * entropy
                self.actor_optimiser.step(-(weights * objective).sum(), learning_rate)
        self._metrics[1].copy_((weights * entropy.detach()).sum() / weights.sum().clamp(min=1e-12))

    def _evaluate_minibatches(
        self, batch: list[Tensor], truncated: tuple[bool, ...]
    ) -> Iterator[tuple[ActionDistribution, list[Tensor]]]:
        """Yield the current policy at each minibatch's features, `batch[0]`, and its other fields.

        A recurrent actor is unrolled over sequences, from the state stored before their first step.
        """
        settings, actor, buffer = self.settings, self.actor, self.rollout_buffer
        if not settings.recurrent:
            for features, *fields in self._split_samples(batch):
                yield actor.compute_distribution(features, buffer.hidden)[0], fields
            return
        num_steps, num_cells = len(truncated), settings.num_cells
        hidden = torch.cat([step.previous_hidden for step in buffer.steps[:num_steps]], dim=1)
        hidden = actor.merge_agents(hidden)
        shape = (self.config.num_agents // len(hidden), num_steps, num_cells)
        is_successor = hidden.new_ones(shape)
        for index in np.flatnonzero(truncated[:-1]).tolist():
            is_successor[:, index + 1].zero_()
        length = min(settings.sequence_steps, num_steps)
        for indices in sample_sequence_indices(shape, length, settings.minibatches, self.generator):
            features, *fields = (field.index_select(1, indices.flatten()) for field in batch)
            initial_hidden, mask = hidden.index_select(1, indices[0]), is_successor.take(indices)
            yield actor.compute_distribution(features, initial_hidden, mask)[0], fields

    def _split_samples(self, batch: list[Tensor]) -> list[list[Tensor]]:
        return split_samples(batch, self.settings.minibatches, self.generator)

    def get_training_config(self) -> Config:
        needs_terms = self.settings.credit == "subchannel"
        return self.config.replace(reward_sharing="individual") if needs_terms else self.config

    @classmethod
    def is_stochastic(cls, settings: PPOSettingsT) -> bool:
        return settings.symmetric or not settings.greedy

    @classmethod
    def get_privileges(cls, settings: PPOSettingsT) -> tuple[str, ...]:
        return ("sub-channel earnings",) if settings.credit == "subchannel" else ()

    @classmethod
    def build_policy(
        cls, config: Config, settings: PPOSettingsT, weights: Arrays, seed: int
    ) -> ActionFunction:
        return ActorPolicy(config, settings, weights, seed)


def _validate_settings(config: Config, settings: PPOSettings) -> None:
    if settings.credit == "subchannel" and (
        config.num_agents > config.num_devices or config.num_subchannels == 1
    ):
        allowed = "'reward' with primary users, jammers or num_subchannels=1"
        raise validation.make_value_error("credit", "subchannel", allowed)
    if settings.credit == "subchannel" and config.reward == "age":
        allowed = "'reward' with reward='age', whose terms do not belong to a sub-channel"
        raise validation.make_value_error("credit", "subchannel", allowed)
    if settings.credit == "difference" and (problem := find_difference_credit_problem(config)):
        raise validation.make_value_error("credit", "difference", f"'reward' {problem}")
    if settings.critic_input == "reward" and config.reward != "age":
        allowed = "'observation' unless the environment has reward='age'"
        raise validation.make_value_error("critic_input", "reward", allowed)
    history = build_history(config, settings)
    if settings.symmetric and config.observation != "feedback":
        for name, unused in (("frame_slots", 1), ("window_slots", 0), ("initial_repeat_logit", 0)):
            if (value := vars(settings)[name]) != unused:
                allowed = f"{unused} unless observation is 'feedback'"
                raise validation.make_value_error(name, value, allowed)
    if settings.initial_transmit_probability is not None and not config.allow_idle:
        value, allowed = settings.initial_transmit_probability, "None unless allow_idle=True"
        raise validation.make_value_error("initial_transmit_probability", value, allowed)
    batch_size = settings.rollout_steps * settings.num_cells
    num_outputs = config.num_resources + config.num_levels + (history.num_rows if history else 0)
    num_outputs += 8 * settings.recurrent_size * settings.recurrent
    validate_update_memory(config, settings, batch_size, num_outputs, "rollout_steps, num_cells")
