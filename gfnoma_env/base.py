"""What the library interfaces have in common: settings, seeding, copying and rendering."""

import copy
import secrets
from collections.abc import Mapping
from operator import attrgetter
from typing import Any, Self

import numpy as np

from gfnoma_env import validation
from gfnoma_env.batch.env import BatchEnv
from gfnoma_env.config.schema import SETTINGS, Config
from gfnoma_env.errors import InputError
from gfnoma_env.rendering import RENDER_MODES, Renderer
from gfnoma_env.simulator.outcome import Outcome

METADATA: dict[str, Any] = {"render_modes": list(RENDER_MODES), "render_fps": 4}
validate_seed = validation.Nullable(validation.IntRange(0))

_CONSTRUCTOR_ARGUMENTS = {*SETTINGS, "config", "scenario", "learners", "others", "render_mode"}
_ASSIGNED_GENERATOR = -1  # Gymnasium's `np_random_seed` after `np_random` is assigned.


class BatchInterface:
    """Base class of the objects that own a `BatchEnv` on behalf of a library.

    `copy.deepcopy` gives an exact copy. An unpickled copy finishes the current episode
    identically, but its next `reset()` without a seed draws a new seed, because libraries
    vectorise by pickling and their copies must be independent.
    """

    _TRANSIENT_ATTRIBUTES: tuple[str, ...] = ("_renderer",)

    def __init__(self, batch: BatchEnv, render_mode: str | None) -> None:
        validate_mode = validation.Nullable(validation.Choice(RENDER_MODES))
        self.batch, self.render_mode = batch, validate_mode("render_mode", render_mode)
        self.np_random_seed = secrets.randbits(128)
        self._np_random: np.random.Generator | None = None
        self._needs_new_seed = False
        self._renderer: Renderer | None = None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | dict.fromkeys(self._TRANSIENT_ATTRIBUTES)

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _needs_new_seed=True)

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        clone = memo[id(self)] = object.__new__(type(self))
        clone.__setstate__(copy.deepcopy(self.__getstate__(), memo))
        clone._needs_new_seed = self._needs_new_seed
        return clone

    @property
    def config(self) -> Config:
        """The settings. Assigning them raises `InputError`."""
        return self.batch.config

    @config.setter
    def config(self, _: Config) -> None:
        raise InputError("config is read-only: build a new environment with the new settings.")

    @property
    def max_cycles(self) -> int:
        """The episode length in slots. An assignment also applies to the current episode."""
        return self.batch.max_cycles

    @max_cycles.setter
    def max_cycles(self, slot_count: int) -> None:
        self.batch.max_cycles = slot_count

    @property
    def np_random(self) -> np.random.Generator:
        """A generator for wrappers, seeded by `reset(seed)`.

        After one is assigned, each `reset()` without a seed draws the episode's seed from it.
        """
        if self._np_random is None:
            self._np_random = np.random.default_rng(self.np_random_seed)
        return self._np_random

    @np_random.setter
    def np_random(self, generator: np.random.Generator) -> None:
        validate = validation.InstanceOf(np.random.Generator, "a numpy.random.Generator")
        self._np_random = validate("np_random", generator)
        self.np_random_seed, self._needs_new_seed = _ASSIGNED_GENERATOR, False

    def close(self) -> None:
        """Close the render window, if one is open."""
        if self._renderer is not None:
            self._renderer.close()
            self._renderer = None

    def _resolve_seed(self, seed: int | None, options: Mapping[str, Any] | None) -> int | None:
        """Validate the arguments of `reset`, and return the seed for `BatchEnv.reset`."""
        validate_reset_options(options)
        if seed is None and self._needs_new_seed:
            seed = secrets.randbits(128)
        if seed is None:
            is_assigned = self.np_random_seed == _ASSIGNED_GENERATOR
            return int(self.np_random.integers(2**63)) if is_assigned else None
        self.np_random_seed = validation.IntRange(0)("seed", seed)
        self._np_random, self._needs_new_seed = None, False
        return self.np_random_seed

    def _abort_episode(self) -> None:
        """Make `step` raise `EpisodeError` until the next `reset`."""
        self.batch.slots_left = 0

    def _render_cell(self, outcome: Outcome | None, cell: int) -> np.ndarray | str | None:
        if self.render_mode is None:
            return None
        renderer = self._renderer
        if renderer is None or (renderer.mode, renderer.config) != (self.render_mode, self.config):
            if renderer is not None:
                renderer.close()
            fps = getattr(self, "metadata", METADATA)["render_fps"]
            renderer = self._renderer = Renderer(self.config, self.render_mode, fps)
        return renderer.render(self.batch.situation(), outcome, cell)


def forward_attribute(owner: str, name: str) -> Any:
    """Return a property that reads and assigns `self.<owner>.<name>`."""

    def set_value(self: object, value: object) -> None:
        setattr(getattr(self, owner), name, value)

    return property(attrgetter(f"{owner}.{name}"), set_value)


def validate_reset_options(options: Mapping[str, Any] | None) -> None:
    """Reject options that name a setting. Other keys are legal, since wrappers pass their own."""
    if options is None:
        return
    for name in validation.InstanceOf(Mapping, "a dict or None")("options", options):
        if name in _CONSTRUCTOR_ARGUMENTS:
            raise InputError(
                f"reset() cannot change {name}: pass it when building the environment."
            )
