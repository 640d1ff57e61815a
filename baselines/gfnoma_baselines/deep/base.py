"""The base class of the deep learners: iterations, schedules, checkpoints and warm starts."""

import math
import warnings
from abc import abstractmethod
from collections.abc import Collection
from typing import Any, ClassVar, TypeVar

import numpy as np
import torch
from torch import nn

from gfnoma_baselines.deep.collector import Collector
from gfnoma_baselines.deep.settings import DeepSettings, make_condition
from gfnoma_baselines.deep.torch_utils import export_state, load_state_arrays, use_torch_threads
from gfnoma_baselines.learner import Arrays, Learner, derive_seed, merge_arrays, select_arrays
from gfnoma_env import Config, InputError, Observer
from gfnoma_env.config.resolver import count_package_frames
from gfnoma_env.errors import NoEffectWarning
from gfnoma_env.spaces.observations import count_observation_features, observation_layout

MAX_UPDATE_BYTES = 4 << 30
_STEPS_PER_ITERATION = 100
_MIN_ITERATIONS, _MAX_ITERATIONS = 20, 2000

DeepSettingsT = TypeVar("DeepSettingsT", bound=DeepSettings)


class DeepLearner(Learner[DeepSettingsT]):
    """A learner whose complete state is `checkpoint_modules`, `generator` and `collector`.

    A step advances every cell by one slot.

    Args:
        config: The environment settings.
        settings: The hyperparameters.
        seed: The root seed of all random streams.
        num_seeds: The number of seeds in a `SeedStack`.
        group_size: The number of consecutive cells with common random numbers.
        steps_per_update: The steps of an iteration are a multiple of this.

    Attributes:
        uses_global_state: Whether transitions include the global state.
        checkpoint_modules: Every network, optimiser and buffer, by its key in stored checkpoints.
            `"policy"` holds the weights of a finished run.
        init_generator: Samples initial weights on the CPU, so they are equal on every device.
        generator: Samples everything else, on the learner's device.
    """

    uses_global_state: ClassVar[bool] = False

    def __init__(
        self,
        config: Config,
        settings: DeepSettingsT,
        seed: int,
        *,
        num_seeds: int = 1,
        group_size: int = 1,
        steps_per_update: int = 1,
    ) -> None:
        super().__init__(config, settings, seed)
        self.collector = Collector(
            self.get_training_config(),
            settings.num_cells,
            seed,
            self.uses_global_state,
            group_size=group_size,
            device=settings.device,
            num_seeds=num_seeds,
        )
        self.device = self.collector.observations.device
        learner_seed = derive_seed(seed, "learner")
        self.generator = self.init_generator = torch.Generator().manual_seed(learner_seed)
        if settings.device != "cpu":
            self.generator = torch.Generator(self.device).manual_seed(learner_seed)
        self.checkpoint_modules = nn.ModuleDict()
        self.total_steps = settings.total_slots // settings.num_cells
        steps = min(_STEPS_PER_ITERATION, math.ceil(self.total_steps / _MIN_ITERATIONS))
        steps = max(steps, math.ceil(self.total_steps / _MAX_ITERATIONS))
        self._iteration_steps = math.ceil(steps / steps_per_update) * steps_per_update
        self.num_iterations = math.ceil(self.total_steps / self._iteration_steps)

    @abstractmethod
    def learn(self, num_steps: int) -> list[dict[str, float]]:
        """Train for `num_steps` steps, and return each seed's metrics, which include `loss`."""

    def get_training_config(self) -> Config:
        """Return the config of the training environment. Only `reward_sharing` may differ."""
        return self.config

    @property
    def progress(self) -> float:
        """The completed fraction of the training steps."""
        return self.collector.steps / self.total_steps

    def compute_learning_rate(self, progress: float) -> float:
        """Return the linearly decayed learning rate at `progress`, from 0 to 1."""
        decay = (1 - self.settings.final_learning_rate_share) * progress
        return self.settings.learning_rate * (1 - decay)

    def run_iteration(self) -> dict[str, float]:
        (metrics,) = self.run_stacked_iteration()
        return metrics

    def run_stacked_iteration(self) -> list[dict[str, float]]:
        """Run one iteration, and return the metrics of each seed."""
        num_steps = min(self._iteration_steps, self.total_steps - self.collector.steps)
        uses_reward_terms = self.collector.env.config.reward_sharing != self.config.reward_sharing
        with use_torch_threads(self.settings.num_threads):
            try:
                loss_rows = self.learn(num_steps)
            except InputError as error:
                if uses_reward_terms and "reward_sharing" in str(error):
                    raise InputError(
                        "Sub-channel credit requires a reward function that returns one term per "
                        "agent. For one value per cell, use a PPO learner with credit='reward'."
                    ) from error
                raise
            rows = self.collector.pop_metrics()
        for row, loss_row in zip(rows, loss_rows, strict=True):
            row |= loss_row
            if not math.isfinite(row["loss"]):
                raise InputError(
                    f"Training diverged: the loss is {row['loss']}. "
                    "Lower learning_rate, or scale the reward to the order of 1."
                )
            if uses_reward_terms:
                row["reward"] *= self.config.num_devices  # The shared reward is the terms' sum.
        return rows

    def get_state(self) -> Arrays:
        return {"generator": self.generator.get_state().numpy()} | merge_arrays(
            parts=export_state(self.checkpoint_modules), collector=self.collector.get_state()
        )

    def load_state(self, state: Arrays) -> None:
        load_state_arrays(self.checkpoint_modules, select_arrays(state, "parts"))
        self.collector.load_state(select_arrays(state, "collector"))
        self.generator.set_state(torch.tensor(state["generator"]))

    def get_weights(self) -> Arrays:
        return export_state(self.checkpoint_modules["policy"])

    def load_weights(self, weights: Arrays) -> None:
        load_state_arrays(self.checkpoint_modules["policy"], weights)

    @classmethod
    def supports_any_device_count(cls, config: Config, settings: DeepSettingsT) -> bool:
        # An equivariant network does not read the index in the "local" observation.
        values = vars(settings)
        is_equivariant = bool(values.get("symmetric")) or values.get("head") == "equivariant"
        ignores_index = config.observation == "local" and is_equivariant
        has_index = config.observation in ("local", "rates")
        return settings.share_parameters and (ignores_index or not has_index)

    @classmethod
    def get_warm_start_settings(
        cls, defaults: DeepSettingsT, source: object, overrides: Collection[str]
    ) -> dict[str, Any]:
        if getattr(source, "architecture_fields", None) != defaults.architecture_fields:
            return {}
        values, preset = vars(source), vars(defaults)
        names = {*defaults.architecture_fields, "network"}
        structure = names - {"hidden_sizes", "network", *overrides}
        if any(values[name] != preset[name] for name in structure):
            # The preset's other values are tuned for another kind of network, or invalid with this.
            names = (values.keys() & preset.keys()) - {"total_slots", "device", "num_threads"}
        return {name: values[name] for name in names}

    def validate_warm_start(self, config: Config, settings: object) -> None:
        """Raise `InputError` unless weights trained with these arguments have the same meaning."""
        if not isinstance(settings, DeepSettings):
            raise InputError("start_from must be a run of a deep learner.")
        if settings.architecture_fields != self.settings.architecture_fields:
            raise InputError(
                f"The weights do not fit this network: start_from has {type(settings).__name__}, "
                f"expected a learner with {type(self.settings).__name__}."
            )
        source = _describe_network(config, settings)
        for name, expected in _describe_network(self.config, self.settings).items():
            if source[name] != expected:
                raise InputError(
                    f"The weights do not fit this network: start_from has {name}={source[name]}, "
                    f"expected {expected}."
                )

    @classmethod
    def warn_ignored_settings(cls, defaults: DeepSettingsT, settings: DeepSettingsT) -> None:
        """Issue a `NoEffectWarning` for each change from `defaults` that `settings` ignores."""
        for name, declaration in settings.get_declarations().items():
            condition = declaration.ignored_if
            if name == "hidden_sizes" and not cls.uses_global_state:  # It sizes a central critic.
                condition = make_condition(lambda each: each.network, "network is set")
            is_changed = vars(settings)[name] != vars(defaults)[name]
            if condition and is_changed and condition.holds(settings):  # type: ignore[arg-type]
                message = f"{name} has no effect when {condition.text}."
                warnings.warn(message, NoEffectWarning, stacklevel=count_package_frames() + 1)


def _describe_network(config: Config, settings: DeepSettings) -> dict[str, object]:
    """Return, by name, everything that defines a network's inputs, layers and outputs."""
    is_custom = isinstance(config.observation, Observer)
    return {name: vars(settings)[name] for name in settings.architecture_fields} | {
        "observation features": "custom" if is_custom else list(observation_layout(config)),
        "power level order": [0] if config.power_pool_w else np.argsort(config.powers_w).tolist(),
        "allow_idle": config.allow_idle,
    }


def validate_update_memory(
    config: Config, settings: DeepSettings, batch_size: int, num_outputs: int, size_settings: str
) -> None:
    """Raise `InputError` if the activations of one update would exceed `MAX_UPDATE_BYTES`.

    Args:
        config: The environment settings.
        settings: The hyperparameters.
        batch_size: Observations per agent in the update.
        num_outputs: The width of the output layer.
        size_settings: The hyperparameters that determine `batch_size`, for the error message.
    """
    width = count_observation_features(config) + sum(settings.hidden_sizes) + num_outputs
    size_bytes = 3 * 4 * width * batch_size * config.num_agents
    if size_bytes > MAX_UPDATE_BYTES:
        raise InputError(
            f"One update needs {size_bytes / 2**30:,.0f} GiB, over the limit of "
            f"{MAX_UPDATE_BYTES >> 30} GiB. Lower {size_settings}, hidden_sizes or num_devices."
        )
