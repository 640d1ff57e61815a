"""Held-out variants of a scenario, and the adapter that runs a trained policy in them."""

import numpy as np

from gfnoma_env import Config, observation_layout, validation
from gfnoma_env.evaluation.rollout import Policy

VARIANTS = ("half_devices", "more_devices", "more_noise", "correlated_fading")
_EXTRA_NOISE_DB, _FADING_CORRELATION = 6, 0.9


def make_variant_configs(config: Config) -> dict[str, Config]:
    """Return the config of each of `VARIANTS`."""
    configs = (
        config.replace(num_devices=config.num_devices // 2),
        config.replace(num_devices=config.num_devices * 3 // 2),
        config.replace(noise_dbm=np.add(config.noise_dbm, _EXTRA_NOISE_DB).tolist()),
        config.replace(fading_correlation=_FADING_CORRELATION),
    )
    return dict(zip(VARIANTS, configs, strict=True))


class TransferredPolicy:
    """Gives a decentralised policy of anonymous devices the array shape that it was trained on.

    The rows of the `target` config are regrouped into `trained.num_agents` per cell, with repeated
    rows as padding. Features that `trained` lacks are dropped.
    """

    def __init__(self, policy: Policy, trained: Config, target: Config) -> None:
        self._policy, self._num_agents = policy, trained.num_agents
        layout = observation_layout(target)
        self._columns = np.r_[tuple(layout[name] for name in observation_layout(trained))]

    def reset(self) -> None:
        """Clear the policy's recurrent state."""
        if hasattr(self._policy, "reset"):
            self._policy.reset()

    def __call__(self, observations: np.ndarray) -> np.ndarray:
        rows = observations.take(self._columns, axis=2).reshape(-1, len(self._columns))
        shape = -(-len(rows) // self._num_agents), self._num_agents, len(self._columns)
        actions = validation.to_array("actions", self._policy(np.resize(rows, shape)))
        return actions.reshape(-1)[: len(rows)].reshape(observations.shape[:2])
