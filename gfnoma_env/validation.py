"""Validators of single values.

A validator is called as `validator(name, value)`. It returns the value as a plain Python object,
or raises an `InputError` that gives `name`, the value and the allowed values.
"""

import difflib
import math
import operator
import re
from collections.abc import Callable, Collection
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any, Generic, TypeVar

import numpy as np

from gfnoma_env.errors import InputError

T = TypeVar("T")
Validator = Callable[[str, Any], T]

MAX_THREADS = 1024
_MAX_REPR_LENGTH = 120
_MAX_LISTED_NAMES = 64


def make_value_error(name: str, value: object, allowed: str) -> InputError:
    """Return the error "`name` is `value`, but must be `allowed`"."""
    text = repr(value)
    if len(text) > _MAX_REPR_LENGTH:
        text = text[: _MAX_REPR_LENGTH - 3] + "..."
    return InputError(f"{name} is {text}, but must be {allowed}.")


def make_unknown_name_error(kind: str, name: object, known: Collection[str]) -> InputError:
    """Return the error for a `name` that is not in `known`, with the closest match."""
    lowercase = str(name).lower()
    matches = difflib.get_close_matches(lowercase, known, n=1, cutoff=0.6) or [
        candidate for candidate in known if lowercase and lowercase in candidate
    ]
    hint = f" Did you mean {matches[0]!r}?" if matches else ""
    names = list(known)
    listed = ", ".join(names if len(names) <= _MAX_LISTED_NAMES else [*names[:3], "...", names[-1]])
    return InputError(f"Unknown {kind} {name!r}.{hint} Allowed: {listed}.")


def _to_builtin(value: Any) -> Any:
    """Convert NumPy and torch scalars and arrays to Python numbers and lists."""
    return value.tolist() if hasattr(value, "tolist") else value


@dataclass
class IntRange:
    """An integer from `low` to `high`, inclusive. 1e6 is accepted, and True is not."""

    low: int
    high: float = math.inf

    def __call__(self, name: str, value: Any) -> int:
        number = _to_builtin(value)
        if isinstance(number, float) and number.is_integer():
            number = int(number)
        if (
            type(number) is bool
            or not isinstance(number, int)
            or not self.low <= number <= self.high
        ):
            raise make_value_error(name, value, str(self))
        return operator.index(number)

    def __str__(self) -> str:
        if self.high == math.inf:
            return f"an integer of at least {self.low}"
        return f"an integer from {self.low} to {self.high:,}"


@dataclass
class FloatRange:
    """A real number from `low` to `high`, inclusive, in `unit`."""

    low: float
    high: float
    unit: str = ""

    def __call__(self, name: str, value: Any) -> float:
        number = _to_builtin(value)
        is_real = isinstance(number, int | float) and not isinstance(number, bool)
        if not (is_real and self.low <= number <= self.high):
            raise make_value_error(name, value, str(self))
        return float(number)

    def __str__(self) -> str:
        return f"a number from {self.low:g} to {self.high:g} {self.unit}".rstrip()


@dataclass
class Choice:
    """A string in `names`, or an instance of `other_type`, which `other_text` describes."""

    names: Collection[str]
    other_type: Any = ()
    other_text: str = ""

    def __call__(self, name: str, value: Any) -> Any:
        if isinstance(value, self.other_type):
            return value
        if not isinstance(value, str):
            raise make_value_error(name, value, str(self))
        if value not in self.names:
            raise make_unknown_name_error(name, value, self.names)
        return str(value)

    def __str__(self) -> str:
        alternative = f", or {self.other_text}" if self.other_text else ""
        return f"one of {', '.join(map(repr, self.names))}{alternative}"


@dataclass
class SequenceOf(Generic[T]):
    """A list, tuple, range or array whose items are each validated by `item`."""

    item: Validator[T]
    max_length: int
    min_length: int = 1

    def __call__(self, name: str, value: Any) -> tuple[T, ...]:
        items = _to_builtin(value)
        is_sequence = isinstance(items, list | tuple | range)
        if not (is_sequence and self.min_length <= len(items) <= self.max_length):
            allowed = f"a sequence of {self.min_length} to {self.max_length:,} numbers"
            raise make_value_error(name, value, allowed)
        return tuple(self.item(f"{name}[{index}]", entry) for index, entry in enumerate(items))

    def __str__(self) -> str:
        return f"{self.min_length} to {self.max_length:,} values, each {self.item}"


@dataclass
class InstanceOf:
    """An instance of `expected_type`, which `text` describes."""

    expected_type: Any
    text: str

    def __call__(self, name: str, value: Any) -> Any:
        if not isinstance(value, self.expected_type):
            raise make_value_error(name, value, self.text)
        return value

    def __str__(self) -> str:
        return self.text


@dataclass
class Nullable(Generic[T]):
    """None, or a value that `inner` accepts."""

    inner: Validator[T]

    def __call__(self, name: str, value: Any) -> T | None:
        return None if value is None else self.inner(name, value)

    def __str__(self) -> str:
        return f"None, or {self.inner}"


class _Boolean:
    """A Python or NumPy boolean."""

    def __call__(self, name: str, value: Any) -> bool:
        if not isinstance(value, bool | np.bool_):
            raise make_value_error(name, value, str(self))
        return bool(value)

    def __str__(self) -> str:
        return "True or False"


validate_bool = _Boolean()
validate_power_w = FloatRange(1e-9, 1e6, "watts (not dBm: 23 dBm is 0.2 W)")
validate_thread_count = Nullable(IntRange(1, MAX_THREADS))


def validate_path(name: str, value: Any) -> Path:
    """Accept a string or `PathLike`, and expand `~` to the home directory."""
    if not isinstance(value, str | PathLike) or not str(value) or "\0" in str(value):
        raise make_value_error(name, value, "a path")
    return Path(value).expanduser()


def validate_device_name(name: str, value: Any) -> str:
    """Accept `"cpu"`, `"cuda"` or `"cuda:N"`, also as a `torch.device`. The GPU need not exist."""
    if not re.fullmatch(r"cpu|cuda(:(0|[1-9]\d{0,3}))?", str(value), re.ASCII):
        raise make_value_error(name, value, "'cpu', 'cuda' or 'cuda:N'")
    return str(value)


def validate_fields(settings: object, validators: dict[str, Validator[Any]]) -> None:
    """Validate the named fields of a frozen dataclass, and store the converted values in it."""
    for name, validator in validators.items():
        object.__setattr__(settings, name, validator(name, getattr(settings, name)))


def to_array(name: str, value: Any, dtype: Any = None) -> np.ndarray:
    """Convert nested sequences, or a tensor on any device, to a rectangular NumPy array."""
    try:
        if hasattr(value, "requires_grad"):
            value = value.numpy(force=True)
        return np.asarray(value, dtype)
    except (ValueError, TypeError, RuntimeError) as error:
        raise InputError(f"{name} cannot be read as a rectangular array: {error}") from None


def validate_callback_result(
    name: str, values: Any, shape: tuple[int, ...], low: Any, high: Any
) -> np.ndarray:
    """Return a user callback's result as float64, if it has `shape` and lies in [low, high]."""
    result = to_array(f"The result of the {name} function", values)
    if result.shape != shape or result.dtype.kind not in "biuf":
        raise InputError(
            f"The {name} function returned {result.dtype} values of shape {result.shape}, "
            f"but must return real numbers of shape {shape}."
        )
    in_range = (result >= low) & (result <= high)
    if not in_range.all():
        index = tuple(map(int, np.argwhere(~in_range)[0]))
        minimum, maximum = (np.broadcast_to(bound, shape)[index] for bound in (low, high))
        raise InputError(
            f"The {name} function returned {result[index]} at index {index}, "
            f"but must return numbers from {minimum:g} to {maximum:g}."
        )
    return result.astype(np.float64, copy=False)


def validate_callback_flags(name: str, values: Any, shape: tuple[int, ...]) -> np.ndarray:
    """Return a user callback's result as booleans, if it has `shape` and holds only 0 and 1."""
    result = validate_callback_result(name, values, shape, 0, 1)
    if (fractions := result[result % 1 > 0]).size:
        raise InputError(f"The {name} function returned {fractions[0]}, but must return booleans.")
    return result > 0
