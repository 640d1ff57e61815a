"""Value decomposition: Q-learning on a team value that mixes the agents' Q-values."""

import copy
from abc import abstractmethod

from torch import Tensor, nn

from gfnoma_baselines.deep.adam import Adam
from gfnoma_baselines.deep.collector import Transition
from gfnoma_baselines.deep.cuda_graphs import Scalar
from gfnoma_baselines.deep.off_policy.learner import ValueLearner
from gfnoma_baselines.deep.off_policy.replay_buffer import ReplayBuffer
from gfnoma_baselines.deep.off_policy.settings import ValueSettings
from gfnoma_env import Config, InputError, validation


class TeamLearner(ValueLearner):
    """Centralised training on one loss, with decentralised execution. Subclasses define a mixer."""

    has_team_loss = True

    def __init__(
        self, config: Config, settings: ValueSettings, seed: int, num_seeds: int = 1
    ) -> None:
        if config.num_agents > config.num_devices:
            raise InputError(
                f"{type(self).__name__.lower()} requires one team (num_primary=0, num_jammers=0), "
                f"got {config.num_primary} and {config.num_jammers}. Use ippo, mappo or ddqn."
            )
        if settings.count_baseline:
            raise validation.make_value_error("count_baseline", True, "False in vdn and qmix")
        super().__init__(config, settings, seed, num_seeds)
        state_width = self.collector.states.shape[-1]
        self.state_buffer = ReplayBuffer(
            num_seeds, settings.replay_capacity, (state_width, state_width), self.device
        )
        self.mixer = self.build_mixer(state_width, num_seeds).to(self.device)
        self.target_mixer = copy.deepcopy(self.mixer).requires_grad_(False)
        self.optimiser = Adam([*self.q_network.parameters(), *self.mixer.parameters()])
        self.checkpoint_modules.update(
            {
                "state_replay": self.state_buffer,
                "mixer": self.mixer,
                "target_mixer": self.target_mixer,
                "optimiser": self.optimiser,
            }
        )

    @abstractmethod
    def build_mixer(self, state_width: int, num_seeds: int) -> nn.Module:
        """Return a module from Q-values `[seeds, agents, batch]` and states to `[seeds, batch]`."""

    def store_transition(self, actions: Tensor, transition: Transition, behaviour: Tensor) -> None:
        super().store_transition(actions, transition, behaviour)
        self.state_buffer.add(transition.states, transition.next_states)

    def compute_td_errors(self, indices: Tensor, temperature: Scalar) -> Tensor:
        shape = (len(indices), self.config.num_agents, -1)
        batch = self.evaluate_batch(indices[:, None].expand(shape).flatten(0, 1), temperature)
        indices, q_values, rewards, next_values = (tensor.reshape(shape) for tensor in batch)
        states, next_states = self.state_buffer.get_batch(indices[:, 0])
        team_reward = rewards[:, 0] if self.config.reward_sharing == "shared" else rewards.sum(1)
        td_targets = team_reward + self.settings.gamma * self.target_mixer(next_values, next_states)
        return td_targets - self.mixer(q_values, states)

    def update_target_network(self) -> None:
        super().update_target_network()
        self.target_mixer.load_state_dict(self.mixer.state_dict())
