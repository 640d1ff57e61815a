"""`gfnoma evaluate`."""

import json as json_format
from pathlib import Path

from gfnoma_baselines.cli._display import console
from gfnoma_baselines.cli._evaluation import evaluate_with_progress, load_run_with_overrides
from gfnoma_env.evaluation.evaluator import EVALUATION_SEED


def command(
    run_directory: Path,
    /,
    *,
    seed: int = EVALUATION_SEED,
    episodes: int | None = None,
    set: tuple[str, ...] = (),
    network: str | None = None,
    wait_for_optimum: bool = False,
    json: bool = False,
) -> None:
    """Evaluate a finished run on held-out episodes.

    Args:
        run_directory: The output directory of `gfnoma train`.
        seed: The evaluation seed. Runs evaluated with one seed get common random numbers.
        episodes: The number of episodes; by default 1,024, or fewer for a very large cell.
        set: Overrides of the run's environment settings, such as noise_dbm=-85.
        network: FILE.py:NAME or MODULE:NAME of the network that the run was trained with, if any.
        wait_for_optimum: Compute the optimum even if that takes more than a few seconds.
        json: Print JSON instead of a table.
    """
    run, config = load_run_with_overrides(run_directory, set, network)
    report = evaluate_with_progress(
        run, config, seed=seed, episodes=episodes, with_optimum=wait_for_optimum or None
    )
    if json:
        print(json_format.dumps(report.to_dict(), indent=2))
    else:
        overrides = f", evaluated with {' '.join(set)}" if set else ""
        title = f"{run.algorithm} on {run.scenario}, seed {run.seed}{overrides}"
        console.print(f"{title}\n{report}", soft_wrap=True)
