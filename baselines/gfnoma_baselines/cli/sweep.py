"""`gfnoma sweep`."""

import re
import sys
from pathlib import Path
from typing import Any

from gfnoma_baselines.cli._display import console, show_progress_bar
from gfnoma_baselines.cli._overrides import import_network, parse_pairs, read_overrides
from gfnoma_env import InputError, validation
from gfnoma_env.evaluation.evaluator import EVALUATION_SEED

_TOP_LEVEL_COMMA = re.compile(r",(?![^\[(]*[\])])")


def command(
    *,
    over: str,
    policy: tuple[str, ...],
    scenario: str | None = None,
    config: Path | None = None,
    set: tuple[str, ...] = (),
    out: Path = Path("results/sweep"),
    label: tuple[str, ...] = (),
    metric: tuple[str, ...] = (),
    seed: int = EVALUATION_SEED,
    episodes: int | None = None,
    objective: str | None = None,
    full_tuning: bool = False,
    network: str | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    overwrite: bool = False,
) -> None:
    """Evaluate policies at each value of one setting, as CSV, PNG and PDF. Repeat it to resume.

    Args:
        over: The setting and its values, such as arrival_rate=2,4,8 or access=noma,oma.
        policy: Run directories and pool.json files, which are held fixed, and comparators from
            `gfnoma list`, which are tuned at each point. aloha:probability=1 fixes a parameter.
        scenario: A name from `gfnoma list`; by default the cell of the runs and pools, or layered.
        config: A TOML file of environment settings.
        set: Further settings, such as num_devices=128.
        out: The output directory for the tables, the plots and the job cache.
        label: The policies' names in the tables and the legends, in the order of --policy.
        metric: Metrics of `evaluate` to plot besides the standard ones, such as jain_index.
        seed: The seed of the evaluated episodes.
        episodes: The number of episodes per point; by default 1,024, or fewer for a large cell.
        objective: What the power control comparators are tuned for, as in `gfnoma pool`.
        full_tuning: Tune each comparator with the budget of `gfnoma train`.
        network: The network of the runs that were trained with one, as FILE.py:NAME.
        workers: The number of local processes; by default one per core.
        scheduler: The address of a Dask scheduler that runs the jobs, such as tcp://host:8786.
        overwrite: Recompute cached jobs.
    """
    from gfnoma_baselines.experiments import job_cache, jobs, sweep

    setting, values = _parse_values(over)
    overrides = read_overrides(None, scenario, config, set)
    if setting not in parse_pairs("--set", set):
        overrides.env.pop(setting, None)  # The command line takes precedence over the file.
    policies = list(map(_parse_policy, policy))
    if label and not len(label) == len(frozenset(label)) == len(policy):
        expected = f"{len(policy)} distinct names, one for each --policy"
        raise validation.make_value_error("--label", label, expected)
    failure = None
    try:
        with show_progress_bar(f"Sweeping {setting}") as progress:
            result = sweep.run(
                setting,
                values,
                dict(zip(label, policies, strict=True)) if label else policies,
                overrides.scenario if overrides.names_scenario else None,
                out=out,
                metrics=metric,
                seed=seed,
                episodes=episodes,
                objective=objective,
                full_tuning=full_tuning,
                network=import_network(network),
                overwrite=overwrite,
                workers=jobs.validate_workers(workers, scheduler),
                scheduler=scheduler,
                progress=progress,
                **overrides.env,
            )
    except sweep.SweepError as error:
        result, failure = error.sweep, error
    console.print(f"{result}\n{job_cache.describe_reuse(result.reused_job_count)}", soft_wrap=True)
    console.print(f"Wrote sweep.csv and the plots to {out}", soft_wrap=True)
    if failure:
        sys.exit(f"gfnoma: {failure}")


def _parse_values(argument: str) -> tuple[str, list[Any]]:
    """Parse `name=a,b,c` or `name=[a,b,c]`. Each value is written as for `--set`."""
    name, _, text = (part.strip() for part in argument.partition("="))
    if text.startswith("[") and text.endswith("]") and not re.match(r"\[[^\[]*\]\s*,", text):
        text = text[1:-1]
    items = [item.strip() for item in _TOP_LEVEL_COMMA.split(text)]
    if not (name and all(items)):
        expected = "a setting and its values without spaces, such as arrival_rate=2,4,8"
        raise validation.make_value_error("--over", argument, expected)
    name = name.replace("-", "_")
    values = [parse_pairs("--over", [f"{name}={item}"])[name] for item in items]
    return name, ["none" if name == "fading" and value is None else value for value in values]


def _parse_policy(argument: str) -> str | tuple[str, dict[str, Any]]:
    """Parse `source` or `source:name=value,name=value`."""
    match = re.fullmatch(r"(.+?):([\w-]+=.*)", argument)
    if not match or Path(argument).exists():
        return argument
    try:
        return match[1], parse_pairs("--policy", _TOP_LEVEL_COMMA.split(match[2]))
    except InputError as error:
        raise InputError(f"In --policy {argument}: {error}") from None
