"""`gfnoma benchmark`."""

import sys
from pathlib import Path

from gfnoma_baselines.cli._display import console, show_progress_bar
from gfnoma_baselines.cli._overrides import parse_pairs, read_overrides
from gfnoma_env import InputError


def command(
    *,
    algorithm: tuple[str, ...] = (),
    scenario: tuple[str, ...] = (),
    seeds: int = 5,
    first_seed: int = 100,
    out: Path = Path("results/benchmark"),
    budget: float = 1.0,
    set: tuple[str, ...] = (),
    hyperparameters: tuple[str, ...] = (),
    grid: tuple[str, ...] = (),
    network: str | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    no_reference: bool = False,
    overwrite: bool = False,
    publish: Path | None = None,
) -> None:
    """Score algorithms on scenarios under a fixed protocol, beside the reference results.

    Args:
        algorithm: Names from `gfnoma list` or the leaderboard, my_module:train or
            my_file.py:train. The default is the whole leaderboard, which takes CPU hours.
        scenario: Any of anonymous, freshness, factory, layered, paper, poisson, sensor and
            massive; by default all.
        seeds: The number of training seeds.
        first_seed: The first training seed.
        out: The output directory for the report, the job cache and the weights.
        budget: A factor on the protocol's slots, such as 0.05 for a short test.
        set: Environment settings to override, such as num_devices=12.
        hyperparameters: The algorithms' hyperparameters, such as learning_rate=0.001.
        grid: Values to select from on the validation split, such as 'gamma=[0.5,0.9]'.
        network: FILE.py:NAME or MODULE:NAME of a torch module for a deep learner's hidden layers.
        workers: The number of local processes; by default one per core.
        scheduler: The address of a Dask scheduler that runs the jobs, such as tcp://host:8786.
        no_reference: Omit the packaged results, and compute the references that define the scale.
        overwrite: Recompute cached jobs.
        publish: A clone of gfnoma-env, in whose leaderboard this run replaces its own rows.
    """
    from gfnoma_baselines.experiments import benchmark, jobs
    from gfnoma_baselines.experiments.benchmark import protocol, publishing, report

    out, publish = out.expanduser(), publish and publish.expanduser()
    if publish:
        publishing.validate_request(publish, algorithm, scenario)
        has_other_seeds = seeds < protocol.NUM_SEEDS or first_seed != protocol.FIRST_SEED
        if has_other_seeds or set or hyperparameters or grid or network or budget != 1:
            raise InputError(
                f"--publish requires {protocol.NUM_SEEDS} or more seeds, without --set, "
                "--hyperparameters, --grid, --network, --budget or --first-seed."
            )
    uses_reference = not (no_reference or (publish and not algorithm))
    pairs = (*hyperparameters, *([f"network={network!r}"] if network else []))
    with show_progress_bar("jobs") as progress:
        outcome = benchmark.run(
            algorithm,
            scenario,
            out=out,
            seeds=seeds,
            first_seed=first_seed,
            budget=budget,
            settings=read_overrides(None, None, None, set).env,
            hyperparameters=parse_pairs("--hyperparameters", pairs),
            grid=parse_pairs("--grid", grid),
            reference=uses_reference,
            overwrite=overwrite,
            workers=jobs.validate_workers(workers, scheduler),
            scheduler=scheduler,
            progress=progress,
        )
    console.print(str(outcome), soft_wrap=True)
    if outcome.leaderboards:
        console.print(f"The report is {out / report.PAGE_FILE}", soft_wrap=True)
    if (out / report.FAILURES_FILE).exists():
        sys.exit(f"gfnoma: jobs failed; see {out / report.FAILURES_FILE}.")
    if outcome.failures or (outcome.skipped and (publish or not outcome.results)):
        sys.exit("gfnoma: the benchmark is incomplete, for the reasons above.")
    if publish:
        computed = [] if uses_reference else outcome.references
        held_out = [result for result in computed if result.scenario not in protocol.PROTOCOL]
        for note in publishing.publish_leaderboard(publish, [*outcome.results, *held_out]):
            console.print(note, soft_wrap=True)
        console.print(f"The leaderboard is {publish / 'docs/leaderboard.md'}", soft_wrap=True)
