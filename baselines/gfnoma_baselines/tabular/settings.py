"""The hyperparameters of the tabular learners."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any, Literal

from gfnoma_env import validation


@dataclass(frozen=True, kw_only=True)
class _BaseSettings:
    gamma: float = 0.9
    learning_rate: float | None = None
    initial_exploration: float = 1.0
    final_exploration: float | None = None
    foes: Sequence[str] | None = None
    leader: str | None = None
    commitment: Literal["pure", "mixed"] | None = None
    temperature: float | None = None
    max_table_bytes: int = 2**31

    def __post_init__(self) -> None:
        validators = {name: _VALIDATORS[name] for name in vars(self) if name in _VALIDATORS}
        validation.validate_fields(self, validators)


@dataclass(frozen=True, kw_only=True)
class Settings(_BaseSettings):
    """The keyword arguments of `train`. Setting one that the framework does not use is an error.

    Attributes:
        steps: The number of environment steps.
        gamma: The discount factor.
        learning_rate: A constant step size. None decays it with each entry's visit count.
        initial_exploration: The probability ε of a uniformly random action at the first step.
        final_exploration: ε from 80% of `steps` on. None selects the framework's default.
        foes: The agents of one team of a two-team game. The other agents form the second team.
        leader: For `stackelberg_q`, an agent of the team that commits. None is the first agent.
        commitment: For `stackelberg_q`, whether followers observe the leader's action ("pure",
            the default) or only its mixed strategy ("mixed").
        temperature: For `mean_field_q`, τ in reward units. None is a decaying fraction of the
            range of Q.
        neighbours: For `mean_field_q`, the agents whose actions each agent averages. None is all
            other agents.
        max_table_bytes: The size limit of the tables. Exceeding it raises `InputError`.
    """

    steps: int = 100_000
    neighbours: Mapping[str, Sequence[str]] | None = None


@dataclass(frozen=True, kw_only=True)
class BatchSettings(_BaseSettings):
    """The hyperparameters on a scenario: those of `Settings` except `steps` and `neighbours`.

    Attributes:
        total_slots: The number of training slots, summed over cells.
        num_cells: The number of parallel environments. All update the same tables.
    """

    total_slots: int
    num_cells: int

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.total_slots < self.num_cells:
            allowed = f"at least num_cells, {self.num_cells}"
            raise validation.make_value_error("total_slots", self.total_slots, allowed)

    def to_loop_settings(self) -> Settings:
        """Return the equivalent `Settings`, in which a step is one slot of every cell."""
        values = asdict(self)
        return Settings(steps=values.pop("total_slots") // values.pop("num_cells"), **values)


def _validate_agents(name: str, value: object) -> tuple[str, ...]:
    if isinstance(value, set | frozenset):
        # Set order varies between processes, and resuming compares the stored settings.
        return tuple(sorted(value, key=str))
    if not isinstance(value, list | tuple):
        raise validation.make_value_error(name, value, 'a list of agents, such as ["jammer_0"]')
    return tuple(value)


def _validate_neighbours(name: str, value: object) -> dict[str, tuple[str, ...]]:
    if not isinstance(value, Mapping):
        raise validation.make_value_error(name, value, "a dict from each agent to a list of agents")
    return {agent: _validate_agents(f"{name}[{agent!r}]", value[agent]) for agent in value}


_VALIDATORS: dict[str, validation.Validator[Any]] = {
    "steps": validation.IntRange(1),
    "total_slots": validation.IntRange(1, 10**13),
    "num_cells": validation.IntRange(1, 1 << 20),
    "gamma": validation.FloatRange(0, 1),
    "learning_rate": validation.Nullable(validation.FloatRange(1e-12, 1)),
    "initial_exploration": validation.FloatRange(0, 1),
    "final_exploration": validation.Nullable(validation.FloatRange(0, 1)),
    "foes": validation.Nullable(_validate_agents),
    "neighbours": validation.Nullable(_validate_neighbours),
    "commitment": validation.Nullable(validation.Choice(("pure", "mixed"))),
    "temperature": validation.Nullable(validation.FloatRange(1e-100, 1e100)),
    "max_table_bytes": validation.IntRange(1),
}
