"""Handling of repeated command-line options, of which the parser would use only the last."""

import inspect
import typing
from collections.abc import Callable, Sequence

from gfnoma_env import InputError


def merge_repeated_options(command: Callable[..., None], arguments: Sequence[str]) -> list[str]:
    """Merge all occurrences of each list option of `command` into the first.

    Raises:
        InputError: If a scalar option is repeated with different values.
    """
    parameters = inspect.signature(command, eval_str=True).parameters
    groups: list[list[str]] = [[]]  # Each option, with the arguments up to the next option.
    for argument in arguments:
        if argument.startswith("--"):
            groups.append([argument])
        else:
            groups[-1].append(argument)
    first_groups: dict[str, list[str]] = {}
    for group in groups[1:]:
        option, *inline_value = group[0].split("=", 1)
        parameter = parameters.get(option[2:].replace("-", "_"))
        if parameter is None or parameter.annotation is bool:
            continue
        group[:1] = [option, *inline_value]
        first_group = first_groups.setdefault(parameter.name, group)
        if first_group is group:
            continue
        if _is_list_type(parameter.annotation):
            first_group.extend(group[1:])
            group.clear()
        elif group[1:2] != first_group[1:2]:
            values = " and ".join(repr("".join(each[1:2])) for each in (first_group, group))
            raise InputError(f"{option} takes one value, but was given {values}.")
    return [argument for group in groups for argument in group]


def _is_list_type(annotation: object) -> bool:
    """Return True for a sequence type, also inside `Annotated` or a union."""
    is_sequence = typing.get_origin(annotation) in (list, tuple, Sequence)
    return is_sequence or any(map(_is_list_type, typing.get_args(annotation)))
