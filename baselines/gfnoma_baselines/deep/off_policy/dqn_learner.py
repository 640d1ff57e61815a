"""The base class of `dqn` and `ddqn`, which can also learn a power pool."""

from abc import abstractmethod

from torch import Tensor

from gfnoma_baselines.deep.base import DeepLearner
from gfnoma_baselines.deep.networks.pool_networks import PoolNetworks
from gfnoma_baselines.deep.off_policy.learner import ValueLearner
from gfnoma_baselines.deep.off_policy.policy import build_pool_policy
from gfnoma_baselines.deep.off_policy.pool_trainer import PoolTrainer
from gfnoma_baselines.deep.off_policy.presets import build_paper_settings, build_value_settings
from gfnoma_baselines.deep.off_policy.settings import ValueSettings
from gfnoma_baselines.learner import ActionFunction, Arrays
from gfnoma_baselines.open_loop.objective import count_trial_slots, make_scoring_config
from gfnoma_baselines.open_loop.policy import require_known_layer, require_levels
from gfnoma_env import Config, validation


class DQNLearner(ValueLearner):
    """Independent Q-learning or, with `learn_pool`, a `PoolTrainer` with the same TD target."""

    presets = ("tuned", "paper")

    def __init__(
        self, config: Config, settings: ValueSettings, seed: int, num_seeds: int = 1
    ) -> None:
        self.pool_trainer: PoolTrainer | None = None
        if not settings.learn_pool:
            super().__init__(config, settings, seed, num_seeds)
            return
        require_levels(config)
        require_known_layer(config)
        if settings.learn_subchannels and config.num_agents > config.num_devices:
            expected = "False in a cell with primary users or jammers"
            raise validation.make_value_error("learn_subchannels", True, expected)
        DeepLearner.__init__(
            self,
            config,
            settings,
            seed,
            group_size=settings.num_pools,
            steps_per_update=count_trial_slots(config),
        )
        networks = PoolNetworks(config, settings, self.init_generator).to(self.device)
        self.pool_trainer = PoolTrainer(
            self.collector, settings, networks, self.generator, self.compute_bootstrap_values
        )
        self.checkpoint_modules.update({"policy": networks, "pool_trainer": self.pool_trainer})

    @staticmethod
    @abstractmethod
    def compute_bootstrap_values(online_q_values: Tensor, target_q_values: Tensor) -> Tensor:
        """Return a state's value from both networks' Q-values, reducing the last axis."""

    @classmethod
    def get_default_settings(cls, config: Config, preset: str) -> ValueSettings:
        return build_paper_settings(config) if preset == "paper" else build_value_settings(config)

    def get_training_config(self) -> Config:
        if self.settings.learn_pool:
            return make_scoring_config(self.config, max_cycles=2).replace(observation="local")
        return self.config

    def learn(self, num_steps: int) -> list[dict[str, float]]:
        if self.pool_trainer is None:
            return super().learn(num_steps)
        trial_steps, losses = count_trial_slots(self.config), []
        for start in range(0, num_steps, trial_steps):
            steps = min(trial_steps, num_steps - start)
            schedule = self.epsilon, self.temperature, self.compute_learning_rate(self.progress)
            losses.append(self.pool_trainer.run_trial(steps, self.progress, *schedule))
        return [{"loss": sum(losses) / len(losses), "epsilon": self.epsilon}]

    def update_target_network(self) -> None:
        if self.pool_trainer is None:
            return super().update_target_network()
        return self.pool_trainer.update_target_networks()

    @classmethod
    def is_stochastic(cls, settings: ValueSettings) -> bool:
        return not (settings.learn_subchannels if settings.learn_pool else settings.is_greedy)

    @classmethod
    def get_privileges(cls, settings: ValueSettings) -> tuple[str, ...]:
        return ("a broadcast pool", "common random numbers") if settings.learn_pool else ()

    @classmethod
    def can_stack_seeds(cls, settings: ValueSettings) -> bool:
        return not settings.learn_pool and super().can_stack_seeds(settings)

    @classmethod
    def build_policy(
        cls, config: Config, settings: ValueSettings, weights: Arrays, seed: int
    ) -> ActionFunction:
        if settings.learn_pool:
            return build_pool_policy(config, settings, weights, seed)
        return super().build_policy(config, settings, weights, seed)
