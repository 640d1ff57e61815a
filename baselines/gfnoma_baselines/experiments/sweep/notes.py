"""The notes under a sweep's table: each states something that its curves could hide."""

import math
from collections.abc import Iterable, Iterator, Mapping

from gfnoma_baselines.experiments.sweep.points import format_value, list_differences
from gfnoma_baselines.experiments.sweep.policies import ComparatorPolicy, SweepPolicy
from gfnoma_baselines.experiments.sweep.results import Sweep
from gfnoma_baselines.open_loop.objective import is_scored_by_throughput
from gfnoma_env.config.schema import RESOLVER

POWER_CONSTRAINT_METRIC = "failures.power_constraint"


def find_max_erased_fractions(sweep: Sweep) -> dict[str, float]:
    """Return the policies that the sum-power constraint affected, with their highest fraction."""
    fractions: dict[str, float] = {}
    for label, results in sweep.results.items():
        for metrics in (result.metrics for result in results if result.metrics):
            if metrics[POWER_CONSTRAINT_METRIC].mean > fractions.get(label, 0):
                fractions[label] = metrics[POWER_CONSTRAINT_METRIC].mean
    return fractions


def list_notes(sweep: Sweep, policies: Mapping[str, SweepPolicy]) -> Iterator[str]:
    """Yield the notes on the method, the cell and each policy."""
    config = sweep.configs[0]
    score = "throughput" if is_scored_by_throughput(config) else "the cell's reward"
    labels_by_method: dict[str, list[str]] = {}
    for label, policy in policies.items():
        is_swept = sweep.setting == "objective" and "objective" in policy.list_option_names(config)
        objective = policy.options.get("objective") or ("its objective" if is_swept else score)
        is_tuned = isinstance(policy, ComparatorPolicy) and policy.name not in ("random", "rule")
        method = f"Tuned at each point, for {objective}" if is_tuned else "Held fixed"
        labels_by_method.setdefault(method, []).append(label)
    yield from (f"{method}: {', '.join(labels)}." for method, labels in labels_by_method.items())
    if fractions := find_max_erased_fractions(sweep):
        listed = ", ".join(f"{100 * value:.3g}% ({label})" for label, value in fractions.items())
        yield (
            f"The sum-power constraint erased transmissions, up to {listed}. "
            "max_subchannel_power_w=none removes it."
        )
    if capped := [
        value
        for value, config in zip(sweep.values, sweep.configs, strict=True)
        if config.traffic == "poisson"
        and (rate := config.arrival_rate or 0) + 2 * math.sqrt(rate) > config.num_devices
    ]:
        yield (
            f"At {_format_points(sweep, capped)}, fewer packets arrive than arrival_rate, since "
            "each of num_devices gets at most one per slot."
        )
    results = (result for results in sweep.results.values() for result in results)
    yield from dict.fromkeys(filter(None, (result.no_optimum_because for result in results)))
    for label, policy in policies.items():
        yield from _list_policy_notes(sweep, label, policy)


def _list_policy_notes(sweep: Sweep, label: str, policy: SweepPolicy) -> Iterator[str]:
    results = sweep.results[label]
    if stored := policy.get_stored_config():
        conversion = RESOLVER.conversions.get(sweep.setting)
        swept = {sweep.setting, conversion and conversion.target}
        differences = [list_differences(stored, config) for config in sweep.configs]
        if names := [name for name in min(differences, key=len) if name not in swept]:
            yield f"{label} comes from a cell with other values of {', '.join(names)}."
    if any("subchannels=planned" in result.parameters for result in results):
        yield f"{label} uses a central plan of sub-channels, recomputed at each point."
    is_aloha = isinstance(policy, ComparatorPolicy) and policy.name == "aloha"
    if is_aloha and not any(config.allow_idle for config in sweep.configs):
        yield f"{label} sends every packet at once, since the cell has allow_idle=false."
    evaluated = [repr(result.metrics) for result in results if result.metrics]
    if len(evaluated) > 1 and len(set(evaluated)) == 1:
        yield f"{sweep.setting} has no effect on any metric of {label}."
    values_by_status: dict[str, list[object]] = {}
    for value, result in zip(sweep.values, results, strict=True):
        if not result.metrics:
            values_by_status.setdefault(result.status, []).append(value)
    for status, values in values_by_status.items():
        yield f"{label} at {_format_points(sweep, values)} {status}"


def _format_points(sweep: Sweep, values: Iterable[object]) -> str:
    return f"{sweep.setting}={','.join(map(format_value, values))}"
