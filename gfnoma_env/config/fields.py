"""Declaration of a `Config` field: its default, validator, description and dependencies."""

import dataclasses
import textwrap
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

from gfnoma_env.validation import Validator

if TYPE_CHECKING:
    from gfnoma_env.config.schema import Config


class Condition(NamedTuple):
    """A predicate on a config, and the clause that states it after "when" in messages."""

    holds: Callable[["Config"], object]
    text: str


class Conversion(NamedTuple):
    """The field that an alternative setting determines, and the function that computes it."""

    target: str
    compute: Callable[[Any], Any]


@dataclass(frozen=True)
class Setting:
    """The declaration of one field. `declare_setting` describes the attributes."""

    default: Any
    validator: Validator[Any]
    description: str
    ignored_if: Condition | None
    invalid_if: Condition | None
    sets: Conversion | None

    def describe(self) -> str:
        """Return the description, followed by the dependencies on other settings."""
        sentences = [self.description]
        if self.sets:
            sentences.append(f"Alternative to `{self.sets.target}`.")
        if self.invalid_if:
            sentences.append(f"Must be {self.default} when {self.invalid_if.text}.")
        if self.ignored_if:
            sentences.append(f"No effect when {self.ignored_if.text}.")
        return " ".join(sentences)


def declare_setting(
    default: Any,
    validator: Validator[Any],
    description: str,
    *,
    ignored_if: Condition | None = None,
    invalid_if: Condition | None = None,
    sets: Conversion | None = None,
) -> Any:
    """Return a dataclass field that carries its `Setting` as metadata.

    Args:
        default: The default, in the form that `validator` returns.
        validator: Validates and converts a value. Its `str` states the allowed values.
        description: Sentences for `help(Config)` and the settings page.
        ignored_if: Where this holds, an override of the setting issues a `NoEffectWarning`.
        invalid_if: Where this holds, a value other than `default` is an `InputError`, and
            `Config.replace` resets an inherited value to `default`.
        sets: Makes this setting, whose default must be None, an alternative to another field.
            While it is not None, the target is recomputed from it after every `replace`.
            Overriding either one discards the other, and giving both is an `InputError`.
    """
    setting = Setting(default, validator, description, ignored_if, invalid_if, sets)
    return dataclasses.field(default=default, metadata={"setting": setting})


def format_attributes(settings: Mapping[str, Setting]) -> str:
    """Return the `Attributes:` section of a class docstring."""
    entries = (
        f"{name}: {setting.describe()} Default: {setting.default!r}. Allowed: {setting.validator}."
        for name, setting in settings.items()
    )
    wrapper = textwrap.TextWrapper(100, initial_indent=" " * 8, subsequent_indent=" " * 12)
    return "\n    Attributes:\n" + "\n".join(map(wrapper.fill, entries))
