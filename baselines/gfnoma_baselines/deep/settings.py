"""The hyperparameters that all deep learners have."""

# `declare_setting` returns a `dataclasses.field`, which is a valid default.

from collections.abc import Callable
from dataclasses import MISSING, dataclass, fields
from typing import Any, ClassVar

from torch import nn

from gfnoma_baselines.deep.networks.custom import NetworkFactory
from gfnoma_env import validation
from gfnoma_env.config.fields import Condition, Setting, declare_setting
from gfnoma_env.validation import FloatRange, IntRange, SequenceOf, validate_bool


def make_condition(predicate: Callable[[Any], object], text: str) -> Condition:
    """Return a `Condition` whose `predicate` takes hyperparameters instead of a `Config`."""
    return Condition(predicate, text)


def declare_target_period(default: int) -> Any:
    """Return the `target_period` field of a learner that has a target network."""
    return declare_setting(
        default,
        IntRange(1),
        "Updates between copies of the online network to the target network.",
        ignored_if=make_condition(lambda settings: not settings.gamma, "gamma is 0"),
    )


def _validate_network(name: str, value: Any) -> NetworkFactory | None:
    if value is None or (callable(value) and not isinstance(value, nn.Module)):
        return value
    allowed = (
        "a class or function that builds a torch.nn.Module from the input width "
        "(on the command line: --network FILE.py:NAME)"
    )
    raise validation.make_value_error(name, value, allowed)


@dataclass(frozen=True, kw_only=True)
class DeepSettings:
    """Hyperparameters of every deep learner. Subclasses add fields with `declare_setting`.

    A stored run that lacks a field gets the field's declared default. A new field therefore
    declares the value that reproduces the earlier behaviour, and the presets override it.

    Attributes:
        architecture_fields: The fields that determine how weights are interpreted.
    """

    architecture_fields: ClassVar[tuple[str, ...]] = ("hidden_sizes", "share_parameters")

    total_slots: int = declare_setting(
        MISSING, IntRange(1, 10**13), "Environment slots to train for, summed over cells."
    )
    num_cells: int = declare_setting(MISSING, IntRange(1, 1 << 20), "Parallel environments.")
    hidden_sizes: tuple[int, ...] = declare_setting(
        (32,), SequenceOf(IntRange(1, 1 << 16), 16, min_length=0), "Units in each hidden layer."
    )
    network: NetworkFactory | None = declare_setting(  # noqa: RUF009
        None,
        _validate_network,
        "A function from the input width to a `torch.nn.Module` that replaces the hidden layers.",
    )
    share_parameters: bool = declare_setting(False, validate_bool, "One network for all agents.")
    learning_rate: float = declare_setting(1e-3, FloatRange(1e-12, 1), "Adam's initial step size.")
    final_learning_rate_share: float = declare_setting(
        1.0, FloatRange(0, 1), "The fraction of `learning_rate` that its linear decay ends at."
    )
    gamma: float = declare_setting(0.5, FloatRange(0, 0.9999), "The discount factor.")
    num_threads: int = declare_setting(1, IntRange(1, 1024), "Torch's intra-op threads.")
    device: str = declare_setting(
        "cpu", validation.validate_device_name, "The device of the environments and networks."
    )

    def __post_init__(self) -> None:
        declarations = self.get_declarations().items()
        validation.validate_fields(self, {name: field.validator for name, field in declarations})
        if self.total_slots < self.num_cells:
            allowed = f"at least num_cells, {self.num_cells}"
            raise validation.make_value_error("total_slots", self.total_slots, allowed)

    @classmethod
    def get_declarations(cls) -> dict[str, Setting]:
        """Return the declaration of each field that `declare_setting` created."""
        return {f.name: f.metadata["setting"] for f in fields(cls) if "setting" in f.metadata}
