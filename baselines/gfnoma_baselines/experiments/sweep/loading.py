"""Conversion of the user's names, paths and objects to labelled `SweepPolicy` objects."""

import collections
import dataclasses
from collections.abc import Callable, Mapping, Sequence
from os import PathLike
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from gfnoma_baselines.experiments.sweep.points import format_value
from gfnoma_baselines.experiments.sweep.policies import (
    CallablePolicy,
    ComparatorPolicy,
    PoolPolicy,
    RunPolicy,
    SweepPolicy,
)
from gfnoma_baselines.power_pool.pool import POOL_FILE, Pool, load_pool
from gfnoma_baselines.registry import LEARNERS, list_plugin_names
from gfnoma_baselines.storage import runs
from gfnoma_baselines.storage.config_json import AbsentFunction
from gfnoma_env import InputError, validation

MAX_POLICIES = 64

PolicySource: TypeAlias = str | PathLike[str] | runs.Run | Pool | Callable[[np.ndarray], Any]
PolicyLike: TypeAlias = PolicySource | tuple[PolicySource, Mapping[str, Any]]
"""A comparator's name, a run, a pool, a path or a batched policy; or a pair of it and options."""


class _LoadedPolicy(NamedTuple):
    policy: SweepPolicy
    short_label: str
    long_label: str


def load_policies(
    policies: Sequence[PolicyLike] | Mapping[str, PolicyLike], full_tuning: bool
) -> dict[str, SweepPolicy]:
    """Return each policy by its label: its key, or else its name, or its path if names repeat."""
    expected = f"a list of 1 to {MAX_POLICIES} policies, or a dict of them by label"
    if not (isinstance(policies, list | tuple | Mapping) and 0 < len(policies) <= MAX_POLICIES):
        raise validation.make_value_error("policies", policies, expected)
    if isinstance(policies, Mapping):
        return {str(label): _load_policy(p, full_tuning).policy for label, p in policies.items()}
    loaded = [_load_policy(policy, full_tuning) for policy in policies]
    counts = collections.Counter(entry.short_label for entry in loaded)
    by_label: dict[str, SweepPolicy] = {}
    for policy, short_label, long_label in loaded:
        label = short_label if counts[short_label] == 1 else long_label
        if label in by_label:
            raise InputError(f"Two policies are named {label!r}. Remove one, or label them.")
        by_label[label] = policy
    return by_label


def attach_network(
    policies: Mapping[str, SweepPolicy], network: Callable[..., object]
) -> dict[str, SweepPolicy]:
    """Return `policies`, with `network` in each loaded run that lacks the code of its own."""
    attached = {
        label: dataclasses.replace(policy, run=runs.attach_network(policy.run, network))
        for label, policy in policies.items()
        if isinstance(policy, RunPolicy)
        and isinstance(getattr(policy.run.settings, "network", None), AbsentFunction)
    }
    if not attached:
        raise InputError("network was given, but no run among the policies needs one.")
    return {**policies, **attached}


def _load_policy(source: PolicyLike, full_tuning: bool) -> _LoadedPolicy:
    if isinstance(source, tuple) and len(source) == 2 and isinstance(source[1], Mapping):
        policy, short_label, long_label = _load_policy(source[0], full_tuning)
        suffix = ", ".join(f"{name}={format_value(value)}" for name, value in source[1].items())
        suffix = f" ({suffix})" if suffix else ""
        policy = dataclasses.replace(policy, options=dict(source[1]))
        return _LoadedPolicy(policy, short_label + suffix, long_label + suffix)
    if isinstance(source, runs.Run):
        long_label = f"{source.algorithm}, seed {source.seed}"
        return _LoadedPolicy(RunPolicy(source), source.algorithm, long_label)
    if isinstance(source, Pool):
        return _LoadedPolicy(PoolPolicy(source), "pool", f"pool {source}")
    if callable(source):
        name = getattr(source, "__name__", type(source).__name__)
        return _LoadedPolicy(CallablePolicy.from_callable(source), name, name)
    if not isinstance(source, str | PathLike):
        expected = "a comparator's name, a Run, a Pool, the path of either, or a batched policy"
        raise validation.make_value_error("A policy", source, expected)
    comparators = [name for name, entry in LEARNERS.items() if entry.family == "comparator"]
    if isinstance(source, str) and source in comparators:
        return _LoadedPolicy(ComparatorPolicy(source, full_tuning), source, source)

    path = validation.validate_path("A policy", source)
    if not path.exists():
        if source in (*LEARNERS, *list_plugin_names()):
            raise InputError(
                f"{source} is a learner, and a sweep trains none. Run `gfnoma train {source}`, and "
                "give the run's directory as the policy."
            )
        if len(path.parts) > 1 or path.suffix:
            raise InputError(f"There is no run or pool at {path}.")
        raise validation.make_unknown_name_error("comparator or path", source, comparators)
    has_run = (path / runs.DESCRIPTION_FILE).exists()
    if path.is_file() or ((path / POOL_FILE).exists() and not has_run):
        return _LoadedPolicy(PoolPolicy(load_pool(path)), path.resolve().stem, str(source))
    run = runs.load_run_without_metrics(path)
    return _LoadedPolicy(RunPolicy(run), path.resolve().name, str(source))
