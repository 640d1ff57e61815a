"""Loading and evaluating runs, as several subcommands do."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import gfnoma_env
from gfnoma_baselines.cli._display import console, error_console, show_progress_bar
from gfnoma_baselines.cli._overrides import import_network, read_overrides
from gfnoma_baselines.policy import validate_same_roles
from gfnoma_baselines.storage.runs import Run, load_run_without_metrics
from gfnoma_env import Config, Report

MAX_SUMMARY_SLOTS = 10_000


def load_run_with_overrides(
    directory: Path, pairs: Sequence[str], network: str | None
) -> tuple[Run, Config]:
    """Return a run, and its config overridden by the `--set` pairs if its policy supports that."""
    overrides = read_overrides(None, None, None, pairs).env
    run = load_run_without_metrics(directory.expanduser(), import_network(network))
    config, policy = gfnoma_env.scenario(run.config, **overrides), run.policy()
    validate_same_roles(run.config, config, policy.supports_any_device_count)
    policy.validate_config(config)
    return run, config


def evaluate_with_progress(run: Run, config: Config, **options: Any) -> Report:
    """Call `gfnoma_env.evaluate`, with a progress bar on standard error if it takes over 1 s."""
    with show_progress_bar("evaluation", 1, error_console) as update_bar:
        return gfnoma_env.evaluate(
            run.policy(),
            config,
            progress=lambda done, total: update_bar(done, total, {}),
            **options,
        )


def print_run_summary(run: Run) -> Report:
    """Print the evaluation that follows training, on episodes of at most `MAX_SUMMARY_SLOTS`."""
    config = run.config
    if config.max_cycles > MAX_SUMMARY_SLOTS:
        console.print(
            f"Evaluating the first {MAX_SUMMARY_SLOTS:,} of each episode's {config.max_cycles:,} "
            "slots. `gfnoma evaluate` runs full episodes.",
            soft_wrap=True,
        )
        config = config.replace(max_cycles=MAX_SUMMARY_SLOTS)
    report = evaluate_with_progress(run, config)
    console.print(str(report), soft_wrap=True)
    return report
