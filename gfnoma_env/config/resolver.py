"""Construction and overriding of a `Config`, driven by its fields' declarations."""

import dataclasses
import inspect
import warnings
from collections.abc import Collection, Iterable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from gfnoma_env.config import rules
from gfnoma_env.config.fields import Conversion, Setting
from gfnoma_env.errors import InputError, NoEffectWarning
from gfnoma_env.validation import make_unknown_name_error, make_value_error

if TYPE_CHECKING:
    from gfnoma_env.config.schema import Config

_PACKAGES = ("gfnoma_env", "gfnoma_baselines")


class SettingsResolver:
    """Applies values to configs according to the `Setting` of each field.

    Attributes:
        settings: The declaration of each field, in the order of the fields.
        conversions: The conversion of each alternative setting.
    """

    def __init__(self, config_class: "type[Config]") -> None:
        self.settings: dict[str, Setting] = {
            field.name: field.metadata["setting"] for field in dataclasses.fields(config_class)
        }
        items = self.settings.items()
        self.conversions: dict[str, Conversion] = {name: s.sets for name, s in items if s.sets}
        self._invalid_if = {name: s.invalid_if for name, s in items if s.invalid_if}

    def validate_names(self, names: Iterable[str]) -> None:
        """Raise `InputError`, with the closest match, for a name that is not a setting."""
        for name in names:
            if name not in self.settings:
                raise make_unknown_name_error("setting", name, self.settings)

    def assign(self, config: "Config", values: Mapping[str, Any]) -> None:
        """Validate `values`, store them in a config under construction, and validate the result.

        The settings that `values` omits are inherited: they keep the config's current values,
        unless their declarations derive or reset them.
        """
        state = vars(config)
        for name, value in values.items():
            setting = self.settings[name]
            state[name] = value if value is setting.default else setting.validator(name, value)
        for name, (target, compute) in self.conversions.items():
            if state[name] is None:
                continue
            setting = self.settings[target]
            derived = setting.validator(f"{target} (from {name})", compute(config))
            # Both occur legitimately in `Config(**asdict(config))`, where they agree.
            if state[target] is not setting.default and not _is_close(state[target], derived):
                raise _make_conflict_error(name, target)
            state[target] = derived
        for name, condition in self._invalid_if.items():
            default = self.settings[name].default
            if state[name] != default and condition.holds(config):
                if name in values:
                    allowed = f"{default} when {condition.text}".replace("`", "")
                    raise make_value_error(name, values[name], allowed)
                state[name] = default
        rules.validate_combination(config)

    def apply_overrides(self, base: "Config", overrides: Mapping[str, Any]) -> "Config":
        """Return a validated copy of `base` with `overrides` applied."""
        self.validate_names(overrides)
        config = object.__new__(type(base))
        state = vars(config)
        state.update({name: getattr(base, name) for name in self.settings})
        for name, (target, _) in self.conversions.items():
            if overrides.get(name) is not None and overrides.get(target) is not None:
                raise _make_conflict_error(name, target)
            if state[name] is not None or overrides.get(name) is not None:
                state[target] = self.settings[target].default
            if target in overrides:
                state[name] = None
        self.assign(config, overrides)
        return config

    def warn_no_effect(self, base: "Config", config: "Config", names: Collection[str]) -> None:
        """Issue a `NoEffectWarning` for each of `names` that changed but that `config` ignores."""
        for name in names:
            condition, value = self.settings[name].ignored_if, getattr(config, name)
            if condition and condition.holds(config) and value != getattr(base, name):
                message = f"{name} has no effect when {condition.text}.".replace("`", "")
                warnings.warn(message, NoEffectWarning, stacklevel=count_package_frames() + 1)


def count_package_frames() -> int:
    """Return the number of consecutive stack frames inside the packages, from the caller up."""
    frame, count = inspect.currentframe(), -1
    while frame and frame.f_globals.get("__name__", "").partition(".")[0] in _PACKAGES:
        frame, count = frame.f_back, count + 1
    return count


def _is_close(first: Any, second: Any) -> bool:
    return np.shape(first) == np.shape(second) and np.allclose(first, second, 1e-12, 0)


def _make_conflict_error(name: str, target: str) -> InputError:
    return InputError(f"{name} and {target} set the same quantity: give only one of them.")
