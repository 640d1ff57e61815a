"""The points of a sweep: its values in the order of the axis, and the cell at each."""

import warnings
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import gfnoma_env
from gfnoma_baselines.storage.config_json import AbsentFunction, serialize_config
from gfnoma_env import Config, InputError, validation
from gfnoma_env.config.resolver import count_package_frames
from gfnoma_env.config.schema import RESOLVER, SETTINGS
from gfnoma_env.errors import NoEffectWarning

MAX_POINTS = 1000


class Point(NamedTuple):
    """A value of the swept setting, and the cell that has it."""

    value: Any
    config: Config


def is_number(value: object) -> bool:
    """Return True for an int or a float, and False for a bool."""
    return isinstance(value, int | float) and not isinstance(value, bool)


def format_value(value: object) -> str:
    """Return a setting's value as it is typed on the command line."""
    if isinstance(value, tuple | list):
        return f"[{','.join(map(format_value, value))}]"
    if isinstance(value, float):
        return f"{value:.12g}"
    if value is None or isinstance(value, bool):
        return str(value).lower()
    function = getattr(value, "function", value)
    return str(getattr(function, "__name__", function))


def select_base_config(scenario: str | Config | None, stored: Mapping[str, Config]) -> Config:
    """Return `scenario`, or else the cell of the runs and pools in `stored`, or else `layered`."""
    if scenario is not None or not stored:
        return gfnoma_env.scenario("layered" if scenario is None else scenario)
    (first_label, first), *others = stored.items()
    for label, config in others:
        if names := list_differences(first, config):
            raise InputError(
                f"{first_label} and {label} come from cells that differ in {', '.join(names)}. "
                "Give the scenario to evaluate them in."
            )
    allow_idle = any(config.allow_idle for config in stored.values())
    return first.replace(power_pool_w=None, allow_idle=allow_idle)


def list_differences(first: Config, second: Config) -> list[str]:
    """Return the settings in which two cells differ, other than those that a policy carries."""
    first_values, second_values = serialize_config(first), serialize_config(second)
    ignored = {"power_pool_w", "allow_idle", *RESOLVER.conversions}
    return [
        name
        for name in SETTINGS
        if name not in ignored and first_values[name] != second_values[name]
    ]


def make_points(
    base: Config, overrides: Mapping[str, Any], setting: str, values: Iterable[Any]
) -> list[Point]:
    """Return one point for each distinct value: numbers ascending, then the others as given.

    Args:
        base: The cell before `overrides`.
        overrides: Fields of `Config` that are the same at every point.
        setting: The swept field of `Config`. Any other name leaves the cell constant.
        values: Its values.

    Raises:
        InputError: If a value is invalid, or if `setting` has no effect at any point.

    Warns:
        NoEffectWarning: If one of `overrides` has no effect at any point.
    """
    if setting in overrides:
        raise InputError(f"{setting} is swept, so it cannot also be set to one value.")
    if setting not in SETTINGS:
        config = gfnoma_env.scenario(base, **overrides)
        points = [Point(value, config) for value in _validate_values(values)]
    else:
        with warnings.catch_warnings(action="ignore", category=NoEffectWarning):
            configs = [_make_config(base, overrides, setting, v) for v in _validate_values(values)]
        points = [Point(getattr(config, setting), config) for config in configs]
        _check_effects(base, overrides, setting, configs)
    for value in (value for point in points for value in vars(point.config).values()):
        if isinstance(function := getattr(value, "function", value), AbsentFunction):
            function()  # Raises the error that explains how to supply it.
    values = [point.value for point in points]
    distinct = [point for index, point in enumerate(points) if point.value not in values[:index]]
    return sorted(distinct, key=lambda point: (0, point.value) if is_number(point.value) else (1,))


def _validate_values(values: Any) -> Sequence[Any]:
    return validation.SequenceOf(lambda _, value: value, MAX_POINTS)("values", values)


def _make_config(base: Config, overrides: Mapping[str, Any], setting: str, value: Any) -> Config:
    try:
        return gfnoma_env.scenario(base, **overrides, **{setting: value})
    except InputError as error:
        message = f"At {setting}={format_value(value)}: {error}"
    try:  # Inherited values can be reset, such as `arrival_rate` by traffic="saturated".
        return gfnoma_env.scenario(gfnoma_env.scenario(base, **overrides), **{setting: value})
    except InputError:
        raise InputError(message) from None


def _check_effects(
    base: Config, overrides: Mapping[str, Any], setting: str, configs: Sequence[Config]
) -> None:
    def is_always_ignored(name: str) -> bool:
        condition = SETTINGS[name].ignored_if
        return condition is not None and all(map(condition.holds, configs))

    if is_always_ignored(setting) and (condition := SETTINGS[setting].ignored_if):
        reason = condition.text.replace("`", "")
        raise InputError(f"{setting} has no effect when {reason}, so the sweep would be flat.")
    RESOLVER.warn_no_effect(base, configs[0], list(filter(is_always_ignored, overrides)))
    for name, value in overrides.items():
        expected = SETTINGS[name].validator(name, value)
        if value is not None and all(getattr(config, name) != expected for config in configs):
            message = f"{name} has no effect: every value of {setting} overrides it."
            warnings.warn(message, NoEffectWarning, stacklevel=count_package_frames() + 1)
