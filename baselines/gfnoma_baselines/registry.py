"""The learners by name. A learner's module is imported only when its class is requested."""

import functools
import inspect
import pkgutil
import re
import sys
from importlib import metadata
from types import MappingProxyType
from typing import NamedTuple

from gfnoma_baselines.learner import Learner, MissingCodeError
from gfnoma_env import Config, validation

PLUGIN_GROUP = "gfnoma.learners"
"""The entry point group in which another package registers a `Learner` subclass."""

_DEEP_MEAN_FIELD_MIN_DEVICES = 64


class Entry(NamedTuple):
    """The registry entry of one learner.

    Attributes:
        family: "deep", "q-learning" or "comparator".
        location: The learner's class as `module:Class`, relative to `gfnoma_baselines`.
        summary: The description that `gfnoma list` prints.
    """

    family: str
    location: str
    summary: str


def _make_entries(family: str, **entries: tuple[str, str]) -> dict[str, Entry]:
    return {name: Entry(family, *entry) for name, entry in entries.items()}


LEARNERS = MappingProxyType(
    _make_entries(
        "deep",
        dqn=("deep.algorithms.dqn:DQN", "Independent DQN (the paper's Algorithm 1)"),
        ddqn=("deep.algorithms.ddqn:DDQN", "Independent double DQN (the paper's Algorithm 2)"),
        vdn=("deep.algorithms.vdn:VDN", "Q-learning on the sum of the agents' values"),
        qmix=("deep.algorithms.qmix:QMIX", "Monotonic value factorisation"),
        ippo=("deep.algorithms.ippo:IPPO", "Independent PPO"),
        mappo=("deep.algorithms.mappo:MAPPO", "PPO with a centralised critic"),
        optimistic_ppo=(
            "deep.algorithms.optimistic_ppo:OptimisticPPO",
            "PPO on the best joint action under common random numbers",
        ),
    )
    | _make_entries(
        "q-learning",
        independent_q=("tabular.learners:IndependentQ", "Independent tabular Q-learning"),
        joint_action_q=("tabular.learners:JointActionQ", "Best response to observed frequencies"),
        minimax_q=("tabular.learners:MinimaxQ", "Maximin strategy of a zero-sum game"),
        friend_or_foe_q=("tabular.learners:FriendOrFoeQ", "Joint maximin strategy of a team"),
        nash_q=("tabular.learners:NashQ", "Nash equilibrium of each stage game"),
        stackelberg_q=("tabular.learners:StackelbergQ", "Optimal commitment of the leader"),
        mean_field_q=(
            "tabular.learners:MeanFieldQ",
            "Tabular mean-field Q; selects deep_mean_field_q from 64 devices",
        ),
        deep_mean_field_q=(
            "deep.algorithms.mean_field:DeepMeanFieldQ",
            "Mean-field Q with a network",
        ),
    )
    | _make_entries(
        "comparator",
        random=("comparators:Random", "Uniformly random actions"),
        fixed_power=("comparators:FixedPower", "One power level for all devices"),
        aloha=(
            "comparators:Aloha",
            "Slotted ALOHA with a tuned transmit probability and power mix",
        ),
        channel_inversion=(
            "comparators:ChannelInversion",
            "Open-loop power control that inverts the path loss",
        ),
        fractional_power_control=(
            "comparators:FractionalPowerControl",
            "3GPP open-loop power control with tuned P0 and alpha",
        ),
        best_pool=(
            "comparators:BestPool",
            "Power pool by exhaustive search, or local search in a large cell",
        ),
        rule=("comparators.rules:Rule", "The scenario's rule-based policy"),
        backoff=("comparators:Backoff", "Exponential backoff"),
        pseudo_bayesian=("comparators:PseudoBayesian", "ALOHA stabilised by a backlog estimate"),
        threshold_aloha=("comparators:ThresholdAloha", "ALOHA above an age threshold"),
        reservation=("comparators:Reservation", "Win-stay lose-shift, with or without a frame"),
        tdma=("comparators:Tdma", "A fixed frame by device index, with alternating powers"),
        central_scheduler=(
            "comparators:CentralScheduler",
            "Centralised max-weight scheduling of groups and powers",
        ),
    )
)


def resolve_algorithm(name: str, config: Config) -> str:
    """Return the name of the learner that trains when a user requests `name` on `config`.

    Args:
        name: The algorithm name from a user or from a stored run.
        config: The environment's settings.

    Returns:
        "deep_mean_field_q" for "mean_field_q" with `config.num_devices >= 64`, otherwise `name`.
    """
    if name == "mean_field_q" and config.num_devices >= _DEEP_MEAN_FIELD_MIN_DEVICES:
        return "deep_mean_field_q"
    return name


def list_plugin_names() -> list[str]:
    """Return the names that installed packages register in `PLUGIN_GROUP`, without importing."""
    _scan_entry_points.cache_clear()  # A package may have been installed since the last scan.
    return sorted(_scan_entry_points(tuple(sys.path)).names)


def find_plugin(name: str) -> metadata.EntryPoint | None:
    """Return the entry point of the learner `name`, or None if `name` is built in.

    Raises:
        InputError: If `name` is unknown, malformed, or registered more than once.
    """
    if not isinstance(name, str) or name not in LEARNERS:
        name = validation.Choice([*LEARNERS, *list_plugin_names()])("algorithm", name)
    entry_points = list(_scan_entry_points(tuple(sys.path)).select(name=name))
    owners = sorted(map(describe_plugin, entry_points))
    if name in LEARNERS or name == "optimum":
        owners.insert(0, "gfnoma-env")
    if len(owners) > 1:
        raise MissingCodeError(
            f"The algorithm name {name!r} is registered by {' and by '.join(owners)}. "
            "Rename the entry point, or uninstall its package."
        )
    if not re.fullmatch(r"\w[\w.-]*", name):
        expected = "made of letters, digits, '_', '.' and '-'"
        raise validation.make_value_error(f"The algorithm name of {owners[0]}", name, expected)
    return entry_points[0] if entry_points else None


def describe_plugin(entry_point: metadata.EntryPoint) -> str:
    """Return the name and version of the package that declares `entry_point`."""
    package = entry_point.dist
    return f"{package.name} {package.version}" if package else entry_point.value


def get_learner_class(name: str) -> type[Learner]:
    """Import and return the class of the built-in or plug-in learner `name`.

    Raises:
        InputError: If `name` is unknown or ambiguous, or its plug-in is broken.
    """
    entry_point = find_plugin(name)
    if entry_point is None:
        return pkgutil.resolve_name(f"gfnoma_baselines.{LEARNERS[name].location}")
    subject = f"The learner {name!r} of {describe_plugin(entry_point)}, {entry_point.value},"
    try:
        learner = entry_point.load()
    except (Exception, SystemExit) as error:
        cause = " ".join(f"{type(error).__name__}: {error}".split())
        raise MissingCodeError(f"{subject} cannot be imported: {cause}") from error
    if not (isinstance(learner, type) and issubclass(learner, Learner)):
        raise MissingCodeError(f"{subject} is not a subclass of gfnoma_baselines.Learner.")
    if inspect.isabstract(learner):
        missing = ", ".join(sorted(learner.__abstractmethods__))
        raise MissingCodeError(f"{subject} does not implement {missing}.")
    return learner


@functools.lru_cache(1)
def _scan_entry_points(search_path: tuple[str, ...]) -> metadata.EntryPoints:
    """Read the metadata of all installed packages. `search_path` is only the cache key."""
    return metadata.entry_points(group=PLUGIN_GROUP)
