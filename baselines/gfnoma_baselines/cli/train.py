"""`gfnoma train`."""

import warnings
from pathlib import Path

import gfnoma_baselines
from gfnoma_baselines.cli._display import console, show_progress_bar
from gfnoma_baselines.cli._evaluation import print_run_summary
from gfnoma_baselines.cli._overrides import import_network, read_overrides
from gfnoma_baselines.storage.runs import load_run_without_metrics
from gfnoma_baselines.training import MAX_SEEDS
from gfnoma_env import InputError, validation


def command(
    algorithm: str,
    /,
    *,
    scenario: str | None = None,
    seed: int = 0,
    seeds: int | None = None,
    device: str | None = None,
    out: Path | None = None,
    preset: str = "tuned",
    config: Path | None = None,
    set: tuple[str, ...] = (),
    network: str | None = None,
    start_from: Path | None = None,
    tensorboard: bool = False,
    resume: bool = False,
    overwrite: bool = False,
) -> None:
    """Train an algorithm, store the run, and evaluate it beside random play and tuned ALOHA.

    Args:
        algorithm: A name from `gfnoma list`.
        scenario: A name from `gfnoma list`; by default layered.
        seed: The seed of the run.
        seeds: Train this many consecutive seeds, starting at --seed, each into OUT/seed-N.
        device: cuda or cuda:N trains a deep learner on that GPU.
        out: The output directory; by default runs/ALGORITHM-SCENARIO-SEED.
        preset: tuned, or for dqn and ddqn also paper.
        config: A TOML file of environment settings and hyperparameters.
        set: Overrides, such as num_devices=12 learning_rate=0.001.
        network: FILE.py:NAME or MODULE:NAME of a torch module for a deep learner's hidden layers.
        start_from: The directory of a finished run, whose weights are the initial weights.
        tensorboard: Also write the metrics as TensorBoard events, for tensorboard --logdir OUT.
        resume: Continue the run in the output directory.
        overwrite: Replace the runs in the output directory, once training has finished.
    """
    from gfnoma_baselines.cli._comparison import Comparison

    overrides = read_overrides(algorithm, scenario, config, set)
    if device and "device" in overrides.learner and not config:
        raise InputError("Give the device with --device or with --set, not both.")
    if network:
        if "network" in overrides.learner:
            raise InputError("Give the network with --network only, not as a setting too.")
        overrides.learner["network"] = import_network(network)
    source_run = load_run_without_metrics(start_from.expanduser()) if start_from else None
    out = out or Path("runs") / f"{algorithm}-{overrides.scenario}-{seed}"
    seed_count = validation.Nullable(validation.IntRange(1, MAX_SEEDS))("seeds", seeds)
    with show_progress_bar(f"{algorithm} on {overrides.scenario}") as progress:
        result = gfnoma_baselines.train(
            algorithm,
            overrides.scenario,
            seed=range(seed, seed + seed_count) if seed_count else seed,
            device=device,
            preset=preset,
            settings=overrides.learner,
            out=out,
            resume=resume,
            overwrite=overwrite,
            start_from=source_run,
            progress=progress,
            tensorboard=tensorboard,
            **overrides.env,
        )
    runs = result if isinstance(result, list) else [result]
    comparison = Comparison(runs[0].config)
    for run in runs:
        if seed_count:
            console.print(f"\nSeed {run.seed}")
        comparison.print_table(run, print_run_summary(run))
    if overwrite and (out.expanduser() / "pool.json").exists():
        warnings.warn(
            f"{out / 'pool.json'} predates this run. Regenerate it with gfnoma pool --from-run.",
            stacklevel=1,
        )
    console.print(f"The {'runs are' if seed_count else 'run is'} in {out}", soft_wrap=True)
