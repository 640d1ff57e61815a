"""The learners' slice of a batch. The remaining agents follow a given policy."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from gfnoma_env import validation
from gfnoma_env.adapters.others import OtherAgents, Others
from gfnoma_env.base import BatchInterface, forward_attribute
from gfnoma_env.batch.env import BatchEnv, Step
from gfnoma_env.config import scenarios
from gfnoma_env.config.schema import Config
from gfnoma_env.spaces.actions import validate_actions

INFO_FIELDS = ("rate_bps", "sinr", "decoded")


class View(BatchInterface):
    """The learners' slice of a batch. Every adapter passes its keyword arguments to this class.

    Args:
        scenario: A scenario's name, or a `Config`.
        num_cells: The number of cells that step together.
        learners: `"all"`, a role (`"device"`, `"primary"`, `"jammer"`) or one agent's name.
        others: The behaviour of the remaining agents: None for uniformly random actions, a
            sequence of one fixed action for every agent, or a policy that maps observations
            `[cells, agents, features]` to actions `[cells, agents]`. The learners' entries are
            ignored. A stateful policy is deep-copied. Its optional `seed(int)` is called at each
            seeded reset, and its optional `reset()` before each episode.
        render_mode: `"rgb_array"`, `"human"`, `"ansi"` or None.
        num_threads: The maximum number of simulator threads.
        **settings: Fields of `Config` to override.

    Raises:
        InputError: If an argument is unknown or invalid.
    """

    def __init__(
        self,
        scenario: str | Config,
        num_cells: int,
        *,
        learners: str = "all",
        others: Others = None,
        render_mode: str | None = None,
        num_threads: int | None = None,
        **settings: Any,
    ) -> None:
        config = scenarios.scenario(scenario, **settings)
        self.learner_slice = _find_learners(config, learners)
        self.agents = config.agents[self.learner_slice]
        other_agents = OtherAgents(config, others)
        super().__init__(BatchEnv(config, num_cells, num_threads=num_threads), render_mode)
        self.shape = (self.batch.num_cells, len(self.agents))
        self._others = other_agents if len(self.agents) < config.num_agents else None
        self._joint_actions: np.ndarray | None = None
        self._observations = np.empty(0, np.float32)
        self._last_step: Step | None = None

    def reset(
        self, seed: int | None = None, options: Mapping[str, Any] | None = None
    ) -> np.ndarray:
        """Start an episode, and return observations `[cells, learners, features]`."""
        seed = self._resolve_seed(seed, options)
        try:
            observations = self.batch.reset(seed)
            if self._others is not None:
                self._others.reset(seed)
            return self._record_slot(observations, None)
        except BaseException:
            self._abort_episode()
            raise

    def step(self, actions: Any, shape: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray, bool]:
        """Simulate one slot.

        Args:
            actions: The learners' actions.
            shape: The shape that the library gives `actions`.

        Returns:
            Observations `[cells, learners, features]`, rewards `[cells, learners]`, and whether
            the episode is truncated.

        Raises:
            InputError: If an action is invalid. The step can then be repeated.
            EpisodeError: If no episode is in progress.
        """
        self.batch.require_episode()
        array = validation.to_array("actions", actions)
        if array.shape not in (shape, (*shape, 1)) or array.dtype.kind not in "iuf":
            allowed = f"integers of shape {shape}, not {array.dtype} of shape {array.shape}"
            raise validation.make_value_error("actions", actions, allowed)
        try:
            step = self.batch.step(self._add_other_actions(array.reshape(self.shape)))
            observations = self._record_slot(step.observations, step)
        except KeyboardInterrupt:  # `others` and the simulator may now be in different slots.
            self._abort_episode()
            raise
        return observations, step.rewards[:, self.learner_slice], step.truncated

    def get_infos(self, fields: tuple[str, ...] = INFO_FIELDS) -> dict[str, np.ndarray]:
        """Return these fields of the last slot's `Outcome`, each of shape `[cells, learners]`."""
        assert self._last_step is not None
        return {field: self._last_step.field(field)[:, self.learner_slice] for field in fields}

    def render(self, cell: int = 0) -> np.ndarray | str | None:
        """Render one cell's last slot in `render_mode`."""
        return self._render_cell(self._last_step.outcome if self._last_step else None, cell)

    def _record_slot(self, observations: np.ndarray, step: Step | None) -> np.ndarray:
        """Store a slot's results, and return the learners' observations."""
        self._last_step = step
        if self._others is not None:
            self._observations, self._joint_actions = observations, None
            observations = observations[:, self.learner_slice].copy()
        if self.render_mode == "human":
            self.render()
        return observations

    def _add_other_actions(self, actions: np.ndarray) -> np.ndarray:
        """Return all agents' actions. `others` is called once per slot, also if a step fails."""
        if self._others is None:
            return actions
        if self._joint_actions is None:
            self._joint_actions = self._others.select_actions(self._observations)
        if actions.dtype.kind == "f":  # The assignment below would truncate a fraction.
            padded = np.zeros(self._joint_actions.shape)
            padded[:, self.learner_slice] = actions
            validate_actions(padded, self.config)
        self._joint_actions[:, self.learner_slice] = actions
        return self._joint_actions


class Adapter:
    """Mixin that forwards a library environment's attributes to its `view`."""

    view: View
    config: Config = forward_attribute("view", "config")
    max_cycles: int = forward_attribute("view", "max_cycles")
    np_random: np.random.Generator = forward_attribute("view", "np_random")
    render_mode: str | None = forward_attribute("view", "render_mode")


def _find_learners(config: Config, learners: str) -> slice:
    if not isinstance(learners, str):
        raise validation.make_value_error("learners", learners, "'all', a role or one agent's name")
    slices = {"all": slice(0, config.num_agents), **config.roles}
    slices |= {agent: slice(index, index + 1) for index, agent in enumerate(config.agents)}
    return slices[validation.Choice(slices)("learners", learners)]
