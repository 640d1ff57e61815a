"""JSON serialisation of a `Config`. Callbacks are stored by name and digest, and never imported."""

import dataclasses
import functools
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np
from gymnasium.spaces import Box

from gfnoma_baselines.learner import MissingCodeError, get_field_names
from gfnoma_baselines.storage.digests import compute_callable_digest
from gfnoma_env import Config, InputError, Observer, Sampler


@dataclass(frozen=True)
class AbsentFunction:
    """Placeholder for a user's callback in a loaded config. Calling it raises `InputError`."""

    field: str
    name: str
    sha256: str | None = None

    def __call__(self, *_: object) -> NoReturn:
        if self.field == "network":
            raise MissingCodeError(
                f"This run's network is {self.name}, whose code is not stored. Pass it again: "
                "network=... to load or load_run, or --network FILE.py:NAME on the command line."
            )
        raise InputError(
            f"This run's {self.field} is the function {self.name}, whose code is not stored. "
            f"In Python, pass it again: run.config.replace({self.field}=...)."
        )


def serialize_config(config: Config) -> dict[str, Any]:
    """Return every field of `config` as a JSON value."""
    return {name: _serialize_value(getattr(config, name)) for name in get_field_names(config)}


def deserialize_config(stored: dict[str, Any]) -> Config:
    """Invert `serialize_config`, with an `AbsentFunction` for each callback."""
    return Config.from_dict({name: _deserialize_value(name, stored[name]) for name in stored})


def serialize_settings(settings: Any) -> dict[str, Any]:
    """Return the hyperparameters as JSON values, with the name and digest of a user's network."""
    values = dataclasses.asdict(settings)
    if callable(getattr(settings, "network", None)):
        values["network"] = _serialize_value(settings.network)
    return values


def deserialize_settings(stored: dict[str, Any]) -> dict[str, Any]:
    """Invert `serialize_settings`, with an `AbsentFunction` for a user's network."""
    if isinstance(network := stored.get("network"), dict) and "sha256" in network:
        return stored | {"network": _deserialize_value("network", network)}
    return stored


def _serialize_value(value: Any) -> Any:
    if isinstance(value, Sampler):
        return _serialize_value(value.function) | {"draws": value.draws}
    if isinstance(value, Observer):
        bounds = {"low": value.space.low.tolist(), "high": value.space.high.tolist()}
        return _serialize_value(value.function) | bounds
    if isinstance(value, AbsentFunction):
        return {"function": value.name, "sha256": value.sha256}
    if callable(value):
        return {"function": _get_qualified_name(value), "sha256": compute_callable_digest(value)}
    return list(value) if isinstance(value, tuple) else value


def _deserialize_value(field: str, value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    function = AbsentFunction(field, str(value["function"]), value.get("sha256"))
    if "draws" in value:
        return Sampler(function, value["draws"])
    if "low" in value:
        low, high = (np.array(value[bound], np.float32) for bound in ("low", "high"))
        return Observer(function, Box(low, high))
    return function


def _get_qualified_name(function: Any) -> str:
    if isinstance(function, functools.partial):
        return _get_qualified_name(function.func)
    named = function if hasattr(function, "__qualname__") else type(function)
    return f"{getattr(named, '__module__', '')}:{named.__qualname__}"
