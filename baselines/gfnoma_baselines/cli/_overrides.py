"""Settings from a TOML file and from `name=value` pairs on the command line."""

import ast
import contextlib
import dataclasses
import functools
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import gfnoma_env
from gfnoma_baselines.learner import resolve_settings
from gfnoma_baselines.registry import get_learner_class, resolve_algorithm
from gfnoma_baselines.storage import files
from gfnoma_env import InputError, validation
from gfnoma_env.config.schema import RESOLVER, SETTINGS
from gfnoma_env.errors import NoEffectWarning

_TABLES = ("env", "learner")
_BOOLEANS = {"true": True, "false": False}


class Overrides(NamedTuple):
    """The parsed settings of a command.

    Attributes:
        scenario: The scenario's name; `"layered"` if none was given.
        env: Overrides of `Config` fields. Apply them with `gfnoma_env.scenario`.
        learner: Overrides of hyperparameters.
        names_scenario: Whether a scenario was given.
    """

    scenario: str
    env: dict[str, Any]
    learner: dict[str, Any]
    names_scenario: bool


def read_overrides(
    algorithm: str | None, scenario: str | None, path: Path | None, pairs: Sequence[str]
) -> Overrides:
    """Merge a settings file with the command line, which takes precedence.

    Args:
        algorithm: The learner whose hyperparameters are accepted. With None, `pairs` may name
            only `Config` fields.
        scenario: The value of `--scenario`.
        path: The value of `--config`.
        pairs: The `name=value` arguments of `--set`. The value `none` stands for None.

    Raises:
        InputError: If a name is unknown, or one source gives it two values.
    """
    options = _to_dict("--set", map(_parse_pair, pairs))
    if "scenario" in options and algorithm is None:
        raise InputError("--set cannot change the scenario in this command.")
    if scenario is not None:
        options = _to_dict("The command line", [("scenario", scenario), *options.items()])
    values = _read_file(path) if path else {}
    for name, (target, _) in RESOLVER.conversions.items():
        if name in options or target in options:
            values = {key: value for key, value in values.items() if key not in (name, target)}
    values |= options

    names_scenario = "scenario" in values
    scenario = validation.Choice(gfnoma_env.SCENARIOS)(
        "scenario", values.pop("scenario", "layered")
    )
    for name, value in values.items():
        if isinstance(value, str) and value.lower() == "none":
            values[name] = "none" if name == "fading" else None
    env = {name: values.pop(name) for name in SETTINGS if name in values}
    hyperparameters = (
        _list_hyperparameters(algorithm, scenario, env) if algorithm and values else []
    )
    for name in values:
        if name not in hyperparameters:
            known = [*SETTINGS, *hyperparameters, "scenario"]
            raise validation.make_unknown_name_error("setting", name, known)
    return Overrides(scenario, env, values, names_scenario)


def parse_pairs(option: str, pairs: Sequence[str]) -> dict[str, Any]:
    """Parse the `name=value` arguments of `option`. The value `none` stands for None."""
    values = _to_dict(option, map(_parse_pair, pairs))
    return {name: None if str(value).lower() == "none" else value for name, value in values.items()}


def import_network(location: str | None) -> Callable[..., object] | None:
    """Import the value of `--network`, if it was given."""
    if location is None:
        return None
    from gfnoma_baselines.experiments.benchmark import user_modules

    return user_modules.import_callable("--network", location)[1]


@contextlib.contextmanager
def print_setting_warnings() -> Iterator[None]:
    """Print each distinct `NoEffectWarning` once, as one line on standard error."""
    print_once = functools.cache(lambda text: print(f"gfnoma: warning: {text}", file=sys.stderr))
    show_default = warnings.showwarning

    def show_warning(message: Warning | str, category: type[Warning], *args: Any) -> None:
        if category is NoEffectWarning:
            print_once(str(message))
        else:
            show_default(message, category, *args)

    with warnings.catch_warnings(action="always", category=NoEffectWarning):
        warnings.showwarning = show_warning  # type: ignore[assignment]
        yield


def _list_hyperparameters(algorithm: str, scenario: str, env: dict[str, Any]) -> list[str]:
    """Return the hyperparameter names, which can depend on the config."""
    config = gfnoma_env.scenario(scenario)
    with contextlib.suppress(InputError):  # A misspelled name may be the cause: report that first.
        config = config.replace(**env)
    defaults = resolve_settings(
        get_learner_class(resolve_algorithm(algorithm, config)), config, "tuned", {}
    )
    return [field.name for field in dataclasses.fields(defaults)]


def _to_dict(source: str, items: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for name, value in items:
        if name in values and values[name] != value:
            raise InputError(f"{source} sets {name} twice: {values[name]!r} and {value!r}.")
        values[name] = value
    return values


def _read_file(path: Path) -> dict[str, Any]:
    """Flatten the file. Names are unique, so the tables [env] and [learner] are optional."""
    items: list[tuple[str, Any]] = []
    for key, value in files.read_toml(path.expanduser()).items():
        if isinstance(value, dict) and key not in _TABLES:
            raise validation.make_unknown_name_error(f"table in {path}:", key, _TABLES)
        items += value.items() if isinstance(value, dict) else [(key, value)]
    if not items:
        raise InputError(f"{path} contains no settings.")
    return _to_dict(str(path), items)


def _parse_pair(pair: str) -> tuple[str, Any]:
    name, separator, text = (part.strip() for part in pair.partition("="))
    if not separator:
        raise validation.make_value_error("A setting", pair, "name=value, such as num_devices=12")
    return name.replace("-", "_"), _parse_value(text)


def _parse_value(text: str) -> Any:
    """Parse one Python literal or boolean. Other text is returned for a validator to check."""
    try:
        # The brackets make `20,5` two items and `12#3` a syntax error, so neither is misread.
        (value,) = ast.literal_eval(f"[{text}]")
    except (SyntaxError, ValueError, TypeError):
        return _BOOLEANS.get(text.lower(), text)
    if text.startswith("("):  # `(0.5)` is a sequence too.
        return list(value) if isinstance(value, tuple) else [value]
    return "none" if value is None else value
