"""A power pool, its file `pool.json`, and the config that deploys it."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from os import PathLike
from typing import Any

import gfnoma_env
from gfnoma_baselines.open_loop.objective import validate_objective
from gfnoma_baselines.storage import config_json, files
from gfnoma_env import Config, InputError, validation

FORMAT = 1
POOL_FILE = "pool.json"

_KEYS = ("format", "power_w", "objective", "layer_edges_m", "findings", "config")


@dataclass(frozen=True)
class Pool:
    """One transmit power for each layer, from the base station outwards.

    Attributes:
        power_w: The powers, as `power_pool_w` takes them.
        config: The cell that it was designed for, if known.
        objective: The objective that it was designed for. None is the cell's team reward.
    """

    power_w: tuple[float, ...]
    config: Config | None = field(default=None, repr=False, compare=False)
    objective: str | None = field(default=None, repr=False, compare=False)

    def __post_init__(self) -> None:
        validate_powers = validation.SequenceOf(validation.validate_power_w, 1024)
        validation.validate_fields(
            self, {"power_w": validate_powers, "objective": validate_objective}
        )

    def __str__(self) -> str:
        return " ".join(f"{power_w:g}" for power_w in self.power_w) + " W"

    def encode_json(self, findings: Mapping[str, Any] | None = None) -> bytes:
        """Return the content of `pool.json`, with the JSON values `findings` as an annotation."""
        document: dict[str, Any] = {"format": FORMAT, "power_w": self.power_w}
        if self.objective:
            document["objective"] = self.objective
        if self.config:
            document["layer_edges_m"] = self.config.layer_bounds_m
        if findings:
            document["findings"] = findings
        if self.config:
            document["config"] = config_json.serialize_config(self.config)
        return files.encode_json(document)

    def save(self, path: str | PathLike[str], findings: Mapping[str, Any] | None = None) -> None:
        """Write `encode_json(findings)` to the file `path`, replacing it atomically."""
        files.write_bytes(validation.validate_path("path", path), self.encode_json(findings))


PoolLike = Pool | Sequence[float] | str | PathLike[str]
"""A `Pool`, its powers in watts, or the path of a `pool.json`."""


def load_pool(path: str | PathLike[str]) -> Pool:
    """Read a `pool.json`, or the one in the directory `path`. Only `power_w` is required.

    Raises:
        InputError: The file is missing or invalid, or has a newer format.
    """
    path = validation.validate_path("path", path)
    path = path / POOL_FILE if path.is_dir() else path
    document = files.read_json(path)
    try:
        return _parse_pool(document)
    except KeyError as error:
        raise InputError(f"{path} is not a valid pool: its config lacks {error}.") from None
    except (ValueError, TypeError) as error:
        raise InputError(f"{path} is not a valid pool: {error}") from None


def deployed_config(
    pool: PoolLike, scenario: str | Config | None = None, **settings: Any
) -> Config:
    """Return the cell with `power_pool_w` set to the pool, so that an action is a sub-channel.

    Args:
        pool: A `Pool`, its powers in watts, or the path of a `pool.json`.
        scenario: A scenario's name, or a `Config`; by default the pool's cell, or `layered`.
        **settings: Fields of `Config` to override.

    Raises:
        InputError: The pool's length is not `num_layers`, or `settings` contains another pool.
    """
    if name := next((name for name in ("power_pool_w", "power_pool_dbm") if name in settings), ""):
        raise InputError(f"{name} conflicts with the pool that is deployed: give only one of them.")
    pool, base = resolve_pool(pool, scenario)
    if "num_layers" in settings:
        base = base.replace(power_pool_w=None)
    if pool.config is None:  # Powers that a user typed are checked for dBm, as any override is.
        return gfnoma_env.scenario(base, **settings, power_pool_w=pool.power_w)
    return gfnoma_env.scenario(base, **settings).replace(power_pool_w=pool.power_w)


def resolve_pool(pool: PoolLike, scenario: str | Config | None) -> tuple[Pool, Config]:
    """Return the `Pool` and its cell: `scenario`, else the pool's config, else `layered`."""
    if isinstance(pool, str | PathLike):
        pool = load_pool(pool)
    elif not isinstance(pool, Pool):
        pool = Pool(pool)  # type: ignore[arg-type]  # The constructor validates and converts it.
    return pool, gfnoma_env.scenario((pool.config or "layered") if scenario is None else scenario)


def disable_idling(config: Config, settings: Mapping[str, Any]) -> Config:
    """Return `config` with `allow_idle=False`. Raise if the user's `settings` request True."""
    if settings.get("allow_idle"):
        expected = "False: a pool is designed and evaluated with every packet sent"
        raise validation.make_value_error("allow_idle", True, expected)
    return config.replace(allow_idle=False)


def _parse_pool(document: dict[str, Any]) -> Pool:
    version = validation.IntRange(1)("format", document.get("format", FORMAT))
    if version > FORMAT:
        raise InputError(
            f"it has format {version}, from a newer release. This one reads up to format "
            f"{FORMAT}: upgrade gfnoma-env."
        )
    for key in document:
        if key not in _KEYS:
            raise validation.make_unknown_name_error("key", key, _KEYS)
    if "power_w" not in document:
        raise InputError('it needs one power for each layer, as in "power_w": [0.9, 0.1].')
    stored = document.get("config")
    if not isinstance(stored, dict | None):
        raise validation.make_value_error("config", stored, "an object of settings")
    config = None if stored is None else config_json.deserialize_config(stored)
    pool = Pool(document["power_w"], config, document.get("objective"))
    if config and len(pool.power_w) != config.num_layers:
        expected = f"one power for each of its config's {config.num_layers} layers"
        raise validation.make_value_error("power_w", document["power_w"], expected)
    if config and (edges_m := document.get("layer_edges_m")) is not None:
        bounds_m = config.layer_bounds_m
        if len(edges_m) != len(bounds_m) or not all(map(math.isclose, edges_m, bounds_m)):
            expected = f"{list(bounds_m)}: to move them, set layer_edges_m in its config too"
            raise validation.make_value_error("layer_edges_m", edges_m, expected)
    return pool
