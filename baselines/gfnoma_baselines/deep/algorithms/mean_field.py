"""Mean-field Q-learning with one network for all devices, for cells too large for tables.

Yang et al., "Mean Field Multi-Agent Reinforcement Learning". A device samples a power level or idle
with probability ∝ exp(Q(s, a, ā)/τ), where ā is the cell's mean action, and a uniform sub-channel.
"""

import copy
from dataclasses import dataclass

import numpy as np
import torch

from gfnoma_baselines.deep.adam import Adam
from gfnoma_baselines.deep.base import DeepLearner
from gfnoma_baselines.deep.losses import select_action_values
from gfnoma_baselines.deep.networks.mean_field import MeanFieldNetwork
from gfnoma_baselines.deep.off_policy.replay_buffer import ReplayBuffer
from gfnoma_baselines.deep.on_policy.credit import compute_subchannel_credit
from gfnoma_baselines.deep.settings import DeepSettings, declare_target_period
from gfnoma_baselines.deep.torch_utils import load_state_arrays, use_torch_threads
from gfnoma_baselines.learner import ActionFunction, Arrays
from gfnoma_baselines.policy import join_probabilities
from gfnoma_env import Config, InputError
from gfnoma_env.config.fields import declare_setting
from gfnoma_env.validation import FloatRange, IntRange, validate_bool

_MAX_STORED_PER_STEP = 1024
_BASE_SAMPLING_WEIGHT = 0.05  # Of every device; one with a packet has 1 more.


@dataclass(frozen=True, kw_only=True)
class MeanFieldSettings(DeepSettings):
    """Hyperparameters of `deep_mean_field_q`."""

    share_parameters: bool = declare_setting(True, validate_bool, "Must be True.")
    temperature: float = declare_setting(
        0.03, FloatRange(1e-6, 1e6), "The final τ, relative to the reward of a decoded packet."
    )
    initial_temperature: float = declare_setting(
        0.3, FloatRange(1e-6, 1e6), "The initial τ. It decays geometrically over half the steps."
    )
    mean_action_rate: float = declare_setting(
        0.1, FloatRange(1e-3, 1), "The step size of ā's moving average. High values oscillate."
    )
    batch_size: int = declare_setting(
        2048, IntRange(1, 1 << 16), "Transitions in an update. Each step has one update."
    )
    replay_size: int = declare_setting(
        1 << 19, IntRange(_MAX_STORED_PER_STEP, 1 << 30), "Replay capacity; at least one episode."
    )
    target_period: int = declare_target_period(50)

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.share_parameters:
            raise InputError(
                "deep_mean_field_q requires share_parameters=True (homogeneous agents), got False."
            )


class DeepMeanFieldQ(DeepLearner[MeanFieldSettings]):
    """Mean-field Q-learning. With a shared reward, it learns from `compute_subchannel_credit`.

    A device's individual reward would favour always transmitting, and the team's reward has too
    much variance.
    """

    def __init__(self, config: Config, settings: MeanFieldSettings, seed: int) -> None:
        if config.num_agents > config.num_devices or config.observation != "local":
            raise InputError(
                "deep_mean_field_q requires num_primary=0, num_jammers=0 and observation='local'. "
                "Use ippo or ddqn."
            )
        if config.reward == "age":
            raise InputError(
                "deep_mean_field_q does not support reward='age', whose terms do not belong to a "
                "sub-channel. Use ippo or ddqn."
            )
        super().__init__(config, settings, seed)
        self.q_network = MeanFieldNetwork(config, settings, self.init_generator)
        self.target_network = copy.deepcopy(self.q_network.to(self.device)).requires_grad_(False)
        self.optimiser = Adam(list(self.q_network.parameters()))
        width = self.q_network.num_inputs
        self.replay_buffer = ReplayBuffer(
            1, settings.replay_size, (width, 1, 1, width), self.device
        )
        self.mean_action = torch.zeros(settings.num_cells, config.num_levels, device=self.device)
        self.checkpoint_modules.register_buffer("mean_action", self.mean_action)
        self.checkpoint_modules.update(
            {
                "policy": self.q_network,
                "target": self.target_network,
                "optimiser": self.optimiser,
                "replay": self.replay_buffer,
            }
        )

    @classmethod
    def get_default_settings(cls, config: Config, preset: str) -> MeanFieldSettings:
        num_cells = min(max(8192 // config.num_agents, 1), 256)
        return MeanFieldSettings(
            total_slots=3000 * num_cells,
            num_cells=num_cells,
            hidden_sizes=(32, 32),
            learning_rate=3e-3,
            final_learning_rate_share=0.05,
            gamma=0.0,  # On `massive`, bootstrapping adds more variance than it gains.
        )

    @property
    def temperature(self) -> float:
        """The current τ."""
        initial, final = self.settings.initial_temperature, self.settings.temperature
        return initial * (final / initial) ** min(2 * self.progress, 1)

    def learn(self, num_steps: int) -> list[dict[str, float]]:
        loss_sum = 0.0
        for _ in range(num_steps):
            self._collect_step()
            loss_sum += self._update_network()
            if self.collector.steps % self.settings.target_period == 0:
                self.target_network.load_state_dict(self.q_network.state_dict())
        return [{"loss": loss_sum / num_steps, "temperature": self.temperature}]

    def _collect_step(self) -> None:
        network = self.q_network
        actions, choices, slot_mean_action = network.sample_actions(
            self.collector.observations, self.mean_action, self.temperature, self.generator
        )
        self.mean_action.lerp_(slot_mean_action, self.settings.mean_action_rate)
        transition = self.collector.step(actions)
        rewards = transition.rewards
        if not network.reward_unit and transition.get_field("decoded").any():
            network.reward_unit += rewards[transition.get_field("decoded")].abs().mean()
        if self.config.reward_sharing == "shared":
            subchannels = transition.get_field("subchannel").long()
            count = self.config.num_subchannels
            rewards = compute_subchannel_credit(rewards[None], subchannels[None], count)[0]
        inputs = network.build_inputs(transition.observations, slot_mean_action)
        next_inputs = network.build_inputs(transition.next_observations, self.mean_action)
        # Subsample the transitions: in a large cell, most devices have no packet.
        weights = network.has_packet(inputs).flatten() + _BASE_SAMPLING_WEIGHT
        num_stored = min(_MAX_STORED_PER_STEP, int(weights.sum()) + 1)
        indices = torch.multinomial(weights, num_stored, replacement=True, generator=self.generator)
        fields = inputs, choices.float()[..., None], rewards[..., None], next_inputs
        self.replay_buffer.add(*(field.flatten(0, 1)[indices][None] for field in fields))
        if transition.step.truncated:
            self.mean_action.zero_()

    def _update_network(self) -> float:
        shape = (1, self.settings.batch_size)
        indices = torch.randint(
            len(self.replay_buffer), shape, generator=self.generator, device=self.device
        )
        inputs, choices, rewards, next_inputs = self.replay_buffer.get_batch(indices)
        td_targets = rewards[0, :, 0] / (float(self.q_network.reward_unit) or 1.0)
        if self.settings.gamma:
            policy, values = self.target_network.compute_policy(next_inputs[0], self.temperature)
            td_targets = td_targets + self.settings.gamma * (policy * values).sum(0)
        q_values = select_action_values(self.q_network(inputs), choices[..., 0].long())[0]
        loss = (td_targets - q_values).square().mean()
        self.optimiser.step(loss, self.compute_learning_rate(self.progress))
        return loss.item()

    def get_training_config(self) -> Config:
        return self.config.replace(reward_sharing="individual")

    def load_weights(self, weights: Arrays) -> None:
        super().load_weights(weights)
        self.q_network.reward_unit.zero_()  # Estimate it again: this run's reward may differ.
        self.target_network.load_state_dict(self.q_network.state_dict())

    @classmethod
    def is_stochastic(cls, settings: MeanFieldSettings) -> bool:
        return True

    @classmethod
    def supports_any_device_count(cls, config: Config, settings: MeanFieldSettings) -> bool:
        return True

    @classmethod
    def get_privileges(cls, settings: MeanFieldSettings) -> tuple[str, ...]:
        return ("the mean action", "sub-channel earnings")

    @classmethod
    def build_policy(
        cls, config: Config, settings: MeanFieldSettings, weights: Arrays, seed: int
    ) -> ActionFunction:
        return MeanFieldPolicy(config, settings, weights, seed)


class MeanFieldPolicy:
    """The trained Boltzmann policy. It tracks each cell's ā, which a base station can broadcast."""

    def __init__(
        self, config: Config, settings: MeanFieldSettings, weights: Arrays, seed: int
    ) -> None:
        self._settings, self._generator = settings, torch.Generator().manual_seed(seed)
        self._network = MeanFieldNetwork(config, settings, self._generator)
        load_state_arrays(self._network, weights)
        self.reset()

    def reset(self) -> None:
        """Clear the moving average of ā, at the start of an episode."""
        self._mean_action = torch.zeros(0)

    def __call__(self, observations: np.ndarray) -> np.ndarray:
        self._mean_action = self._get_mean_action(len(observations))
        agent_major, settings = torch.from_numpy(observations).transpose(0, 1), self._settings
        with use_torch_threads(settings.num_threads):
            actions, _, slot_mean_action = self._network.sample_actions(
                agent_major, self._mean_action, settings.temperature, self._generator
            )
        # Not in place: torch shares a tensor's memory with the processes that it is sent to.
        self._mean_action = self._mean_action.lerp(slot_mean_action, settings.mean_action_rate)
        return actions.numpy().T

    def compute_probabilities(self, observations: np.ndarray) -> np.ndarray:
        """Return the next call's action probabilities `[cells, agents, actions]`."""
        network, agent_major = self._network, torch.from_numpy(observations).transpose(0, 1)
        inputs = network.build_inputs(agent_major, self._get_mean_action(len(observations)))
        with torch.no_grad(), use_torch_threads(self._settings.num_threads):
            policy, _ = network.compute_policy(inputs.flatten(0, 1), self._settings.temperature)
        choices = policy.T.unflatten(0, inputs.shape[:2]).transpose(0, 1).double().numpy()
        transmit = np.ones(observations.shape[:2])
        probabilities = join_probabilities(network.config, transmit, None, choices[..., :-1])
        probabilities[..., -1] += choices[..., -1]  # The action of idle in `sample_actions`.
        return probabilities

    def _get_mean_action(self, num_cells: int) -> torch.Tensor:
        if len(self._mean_action) == num_cells:
            return self._mean_action
        return torch.zeros(num_cells, self._network.config.num_levels)
