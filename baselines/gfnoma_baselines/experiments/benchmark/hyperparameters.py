"""Validation of a user's hyperparameters, and expansion of a grid."""

import itertools
import json
import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from gfnoma_baselines.experiments.benchmark import user_modules
from gfnoma_env import InputError, validation

RESERVED_NAMES = ("config", "seed", "total_slots", "report", "output_directory")
_MAX_GRID_POINTS = 1000


@dataclass(frozen=True)
class SearchSpace:
    """The values of each hyperparameter, and the names of those that are axes of a grid."""

    values: dict[str, list[object]]
    tuned: tuple[str, ...]

    def list_points(self, accepted_names: Collection[str]) -> list[dict[str, object]]:
        """Return every combination of the values of the hyperparameters in `accepted_names`."""
        axes = {name: values for name, values in self.values.items() if name in accepted_names}
        return [dict(zip(axes, point, strict=True)) for point in itertools.product(*axes.values())]


def make_search_space(
    hyperparameters: Mapping[str, object] | None, grid: Mapping[str, Sequence[object]] | None
) -> SearchSpace:
    """Validate and combine the arguments of `benchmark.run`, or raise `InputError`."""
    validate_mapping = validation.InstanceOf(Mapping | None, "a dict by hyperparameter name")
    validate_mapping("hyperparameters", hyperparameters)
    validate_mapping("grid", grid)
    values = {name: [value] for name, value in (hyperparameters or {}).items()}
    for name, axis in (grid or {}).items():
        if name in values:
            raise InputError(f"{name} is in both hyperparameters and grid.")
        if not isinstance(axis, list | tuple | range | np.ndarray) or not len(axis):
            expected = "a non-empty list, such as [0.001, 0.01]"
            raise validation.make_value_error(f"The grid of {name}", axis, expected)
        values[name] = list(axis)
    for name, options in values.items():
        if name in RESERVED_NAMES or not isinstance(name, str):
            raise InputError(
                f"{name!r} cannot name a hyperparameter: the benchmark sets "
                f"{', '.join(RESERVED_NAMES)}. Scale total_slots with budget."
            )
        values[name] = [_validate_value(name, value) for value in options]
    if (point_count := math.prod(map(len, values.values()))) > _MAX_GRID_POINTS:
        raise InputError(f"grid has {point_count:,} points, over the limit of {_MAX_GRID_POINTS}.")
    return SearchSpace(values, tuple(sorted(grid or {})))


def _validate_value(name: str, value: object) -> object:
    if name == "network" and callable(value):
        return user_modules.get_location(name, value)
    value = value.tolist() if isinstance(value, np.generic | np.ndarray) else value
    try:
        json.dumps(value, allow_nan=False, sort_keys=True)
    except (TypeError, ValueError):
        expected = "a JSON value (a finite number, string, boolean, None, list or dict)"
        raise validation.make_value_error(f"The hyperparameter {name}", value, expected) from None
    return value
