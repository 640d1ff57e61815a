"""The user-facing wrapper of a trained policy."""

import contextlib
import copy
import sys
from collections.abc import Callable, Mapping
from typing import Any, Protocol, runtime_checkable

import cloudpickle
import numpy as np

from gfnoma_baselines.learner import ActionFunction
from gfnoma_env import Config, InputError, Observer, validation
from gfnoma_env.spaces.actions import get_idle_action, split_actions
from gfnoma_env.spaces.observations import count_observation_features, observation_layout


@runtime_checkable
class _Stateful(Protocol):
    def reset(self) -> None: ...


@runtime_checkable
class _HasProbabilities(Protocol):
    def compute_probabilities(self, observations: np.ndarray) -> np.ndarray: ...


class Policy:
    """Maps observations to actions, and returns the container type that it receives.

    It accepts a NumPy array or torch tensor of shape `[cells, agents, features]` or
    `[agents, features]`, or a PettingZoo dict of observations. A deep copy or a pickle continues
    independently from the same random and recurrent state.

    Args:
        build_act: Builds the function from batched observations to actions, for a config and seed.
        config: The environment settings used in training.
        seed: The seed of the random stream.
        samples: True if the actions are sampled, False if they are deterministic.
        supports_any_device_count: Whether `build_act` accepts another `num_devices`.

    Attributes:
        config: The environment settings used in training.
        samples: True if the actions are sampled, False if they are deterministic.
        supports_any_device_count: Whether the policy acts in cells of any `num_devices`. It has
            a separate random stream and recurrent state for each number.
    """

    def __init__(
        self,
        build_act: Callable[[Config, int], ActionFunction],
        config: Config,
        seed: int,
        samples: bool,
        supports_any_device_count: bool = False,
    ) -> None:
        self.config, self.samples = config, samples
        self.supports_any_device_count = supports_any_device_count
        self._build_act, self._seed = build_act, validation.IntRange(0)("seed", seed)
        # Both are keyed by the number of agents.
        self._configs = {config.num_agents: config}
        self._acts = {config.num_agents: build_act(config, self._seed)}

    @property
    def is_centralized(self) -> bool:
        """Whether an agent's action may depend on other agents' observations."""
        return getattr(self._get_act(self.config), "is_centralized", False)

    def reset(self) -> None:
        """Clear the recurrent state. Call this after each environment reset."""
        for act in self._acts.values():
            if isinstance(act, _Stateful):
                act.reset()

    def seed(self, seed: int) -> None:
        """Restart the random stream and clear the recurrent state, as in `run.policy(seed)`.

        Args:
            seed: A non-negative integer. It does not affect a deterministic policy's actions.
        """
        self._seed = validation.IntRange(0)("seed", seed)
        if self.samples:
            self._acts = {}
        self.reset()

    def validate_config(self, config: Config) -> None:
        """Check that this policy can act under `config`. `evaluate` calls this.

        Args:
            config: The environment settings to act in.

        Raises:
            InputError: If the agents, observation features or actions do not fit the policy.
        """
        if config.num_agents != self.config.num_agents:
            validate_same_roles(self.config, config, self.supports_any_device_count)
        validate_same_spaces(self._get_config(config.num_agents), config)

    def __call__(self, observations: Any) -> Any:
        """Return int64 actions with the shape of `observations` less its feature axis."""
        return self._apply_to_batch(self._select_actions, observations)

    def compute_probabilities(self, observations: Any) -> Any:
        """Return the distribution of each agent's action in the next call with `observations`.

        This advances neither the recurrent state nor the random stream. A deterministic policy
        gives one-hot rows, and a team that samples a joint action gives its marginals.

        Args:
            observations: As in a call of the policy.

        Returns:
            float64 probabilities in the container type of `observations`, whose feature axis is
            replaced by one of length `config.num_actions`.

        Raises:
            InputError: If the policy samples from a distribution that it does not compute.
        """
        return self._apply_to_batch(self._compute_batch_probabilities, observations)

    def _select_actions(self, act: ActionFunction, batch: np.ndarray) -> np.ndarray:
        return np.asarray(act(batch), np.int64).reshape(batch.shape[:2])

    def _compute_batch_probabilities(self, act: ActionFunction, batch: np.ndarray) -> np.ndarray:
        with contextlib.suppress(NotImplementedError):
            if isinstance(act, _HasProbabilities):
                probabilities = np.asarray(act.compute_probabilities(batch), np.float64)
                # `Generator.choice` rejects the rounding error of float32.
                return probabilities / probabilities.sum(-1, keepdims=True)
        if self.samples:
            raise InputError(
                f"This run's policy ({type(act).__name__}) samples its actions, and does not "
                "implement compute_probabilities. Estimate them by sampling from copies of it."
            )
        actions = self._select_actions(copy.deepcopy(self)._acts[batch.shape[1]], batch)
        return encode_one_hot(actions, self.config.num_actions)

    def _apply_to_batch(
        self, function: Callable[[ActionFunction, np.ndarray], np.ndarray], observations: Any
    ) -> Any:
        """Validate `observations`, and convert them to a batch and the result back."""
        if isinstance(observations, Mapping):
            agents = self._get_config(len(observations)).agents
            if missing := [agent for agent in agents if agent not in observations]:
                raise InputError(f"observations has no entry for {missing[0]}.")
            rows = self._apply_to_batch(function, [observations[agent] for agent in agents])
            return dict(zip(agents, rows.tolist() if rows.ndim == 1 else rows, strict=True))
        torch = sys.modules.get("torch")
        if torch and isinstance(observations, torch.Tensor):
            result = self._apply_to_batch(function, observations.numpy(force=True))
            return torch.from_numpy(result).to(observations.device)
        array = np.require(
            validation.to_array("observations", observations, np.float32), None, ["C", "W"]
        )
        config = self._get_config(array.shape[-2]) if array.ndim in (2, 3) else self.config
        shape = (config.num_agents, count_observation_features(config))
        if array.ndim > 3 or array.shape[-2:] != shape:
            raise InputError(
                f"observations have shape {array.shape}, but this policy "
                f"{'was trained' if config is self.config else 'acts'} on {shape[0]} agents with "
                f"{shape[1]} features each, and needs [cells, agents, features] or "
                "[agents, features]."
            )
        if not np.isfinite(array).all():
            raise InputError("observations must be finite, but contain NaN or infinity.")
        result = function(self._get_act(config), array.reshape(-1, *shape))
        return result if array.ndim == 3 else result[0]

    def _get_config(self, num_agents: int) -> Config:
        """Return the training config, resized to `num_agents` if the policy supports that."""
        config = self.config
        num_devices = config.num_devices + num_agents - config.num_agents
        if num_agents not in self._configs and self.supports_any_device_count and num_devices > 0:
            changes: dict[str, Any] = {"num_devices": num_devices}
            if config.distances_m:  # Only its length matters: a policy reads observed distances.
                changes["distances_m"] = np.resize(config.distances_m, num_agents).tolist()
            self._configs[num_agents] = config.replace(**changes)
        return self._configs.get(num_agents, config)

    def _get_act(self, config: Config) -> ActionFunction:
        if config.num_agents not in self._acts:
            self._acts[config.num_agents] = self._build_act(config, self._seed)
        return self._acts[config.num_agents]

    def __getstate__(self) -> bytes:
        # pickle rejects closures, and deepcopy would share the random generator inside one.
        return cloudpickle.dumps(vars(self))

    def __setstate__(self, state: bytes) -> None:
        vars(self).update(cloudpickle.loads(state))


def encode_one_hot(indices: np.ndarray | int, count: int) -> np.ndarray:
    """Return the probabilities `[..., count]` of certain choices `indices[...]`."""
    return (np.asarray(indices)[..., None] == np.arange(count)).astype(np.float64)


def join_probabilities(
    config: Config, transmit: np.ndarray, resources: np.ndarray | None, levels: np.ndarray
) -> np.ndarray:
    """Return the action probabilities `[cells, agents, actions]` of independent factors.

    Args:
        config: The environment settings.
        transmit: `[cells, agents]`, the probability of transmitting.
        resources: `[..., resources]`, or None for the uniform distribution.
        levels: `[..., levels]`. The leading axes of both broadcast against `transmit`.
    """
    resource, level = split_actions(config, np.arange(get_idle_action(config)))
    joint = levels[..., level] * (
        1 / config.num_resources if resources is None else resources[..., resource]
    )
    transmit = np.asarray(transmit, np.float64)[..., None]
    return np.concatenate([transmit * joint, *[1 - transmit] * config.allow_idle], -1)


def validate_same_roles(trained: Config, target: Config, supports_any_device_count: bool) -> None:
    """Raise `InputError` unless a policy from `trained` fits the agents of `target`."""
    for name in ("num_primary", "num_jammers", *["num_devices"] * (not supports_any_device_count)):
        if (old := getattr(trained, name)) != (new := getattr(target, name)):
            hint = (
                " That requires a policy that all devices share and that reads no index, as with "
                "observation='feedback'."
            ) * (name == "num_devices")
            raise InputError(
                f"The run was trained with {name}={old}, so it cannot use {new}.{hint}"
            )


def validate_same_spaces(trained: Config, target: Config) -> None:
    """Check that observation columns and actions have the same meaning under two configs.

    Args:
        trained: The config that the weights were trained on.
        target: The config that they are to be used in.

    Raises:
        InputError: If the observation features or the actions differ.
    """
    for kind, describe in (("actions", _describe_actions), ("observations", _describe_features)):
        if describe(trained) != describe(target):
            raise InputError(
                f"The run was trained with the {kind} [{describe(trained)}], but these settings "
                f"give [{describe(target)}]."
            )


def _describe_actions(config: Config) -> str:
    powers_w = ", ".join(f"{power_w:.6g}" for power_w in config.powers_w)
    levels = f" × {config.num_levels} levels ({powers_w} W)" if config.num_levels > 1 else ""
    resources = f"{config.num_subchannels} sub-channels"
    if config.num_resources != config.num_subchannels:
        resources = f"{config.num_resources} resources on {resources}"
    return resources + levels + (", or idle" if config.allow_idle else "")


def _describe_features(config: Config) -> str:
    if isinstance(config.observation, Observer):
        return f"{count_observation_features(config)} features of an Observer"
    widths = {name: span.stop - span.start for name, span in observation_layout(config).items()}
    return ", ".join(name if width == 1 else f"{name} × {width}" for name, width in widths.items())
