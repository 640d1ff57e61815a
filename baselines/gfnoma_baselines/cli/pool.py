"""`gfnoma pool`: design, extract, deploy or refine a power pool.

`experiments.power_pool` imports Matplotlib, so it is imported where it is used.
"""

import math
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import gfnoma_baselines
import gfnoma_env
from gfnoma_baselines import Run, power_pool
from gfnoma_baselines.cli._display import console, show_progress_bar
from gfnoma_baselines.cli._evaluation import print_run_summary
from gfnoma_baselines.cli._overrides import Overrides, read_overrides
from gfnoma_baselines.learner import resolve_settings
from gfnoma_baselines.open_loop.objective import (
    get_objective,
    limit_episode_length,
    validate_objective,
)
from gfnoma_baselines.open_loop.policy import require_levels
from gfnoma_baselines.power_pool import Pool
from gfnoma_baselines.power_pool.assignment import get_default_assignment
from gfnoma_baselines.power_pool.pool import disable_idling
from gfnoma_baselines.registry import get_learner_class, resolve_algorithm
from gfnoma_baselines.training import Callback, TrainingState
from gfnoma_env import Config, InputError, validation

if TYPE_CHECKING:
    from gfnoma_baselines.experiments.power_pool.comparison import Comparison

_CURVE_POINT_COUNT = 20
_UNUSED_OPTIONS = {
    "from-run": ("scenario", "config", "set", "algorithm", "preset", "resume"),
    "refine": ("algorithm", "preset", "resume"),
    "deploy": ("objective",),
}


class _Options(NamedTuple):
    """The resolved options of the modes that build a cell."""

    algorithm: str
    objective: str | None
    preset: str
    seed: int
    base: str | Config
    overrides: Overrides
    output_directory: Path
    resume: bool
    overwrite: bool


def command(
    *,
    scenario: str | None = None,
    objective: str | None = None,
    seed: int = 0,
    out: Path | None = None,
    algorithm: str | None = None,
    preset: str | None = None,
    config: Path | None = None,
    set: tuple[str, ...] = (),
    from_run: Path | None = None,
    deploy: Path | None = None,
    refine: Path | None = None,
    resume: bool = False,
    overwrite: bool = False,
) -> None:
    """Learn a power pool with DDQN, as pool.json and pool.png; or deploy or refine one.

    Args:
        scenario: A name from `gfnoma list`; by default layered, or the cell of a given pool.
        objective: throughput, delivery, proportional_fair, max_min or energy_efficiency; by default
            that of a given run or pool, or else the cell's reward.
        seed: The seed of the whole result.
        out: The output directory; by default one under runs/.
        algorithm: A learner from `gfnoma list`; by default ddqn.
        preset: tuned (the default), or for dqn and ddqn also paper.
        config: A TOML file of environment settings and hyperparameters.
        set: Further settings, such as num_layers=6 total_slots=500000.
        from_run: Extract the pool from the finished run in this directory, with no training.
        deploy: Train devices that take their power from this pool.json and learn a sub-channel.
        refine: Improve this pool.json online, in the cell that the other options describe.
        resume: Continue the run in the output directory.
        overwrite: Replace the run and the pool in the output directory.
    """
    sources = {"from-run": from_run, "deploy": deploy, "refine": refine}
    modes = [mode for mode, path in sources.items() if path]
    if len(modes) > 1:
        raise InputError("--from-run, --deploy and --refine are mutually exclusive.")
    given = {
        "scenario": scenario,
        "objective": objective,
        "config": config,
        "set": set,
        "algorithm": algorithm,
        "preset": preset,
        "resume": resume,
    }
    for option in _UNUSED_OPTIONS[modes[0]] if modes else ():
        if given[option]:
            raise InputError(f"--{option} has no effect with --{modes[0]}: remove it.")
    validation.IntRange(0)("seed", seed)
    validate_objective("objective", objective)
    if from_run:
        run = gfnoma_baselines.load_run(from_run)
        if objective is None:
            objective = getattr(run.settings, "objective", None)
        return _extract_pool(run, objective, seed, (out or from_run).expanduser(), overwrite)

    algorithm = algorithm or "ddqn"
    overrides = read_overrides(algorithm, scenario, config, set)
    if objective and any(pair.partition("=")[0].strip() == "objective" for pair in set):
        raise InputError("--objective conflicts with --set objective: give only one of them.")
    if not deploy:
        configured_objective = overrides.learner.pop("objective", None)
        objective = validate_objective("objective", objective or configured_objective)
    source = deploy or refine
    pool = power_pool.load_pool(source) if source else None
    base = (None if overrides.names_scenario else pool and pool.config) or overrides.scenario
    prefix = "deployed" if deploy else "refined" if refine else "pool"
    name_parts = (
        prefix,
        base if isinstance(base, str) else "cell",
        objective,
        str(seed),
    )
    out = out or Path("runs", "-".join(filter(None, name_parts)))
    options = _Options(
        algorithm,
        objective,
        preset or "tuned",
        seed,
        base,
        overrides,
        out.expanduser(),
        resume,
        overwrite,
    )
    if pool is None:
        return _design_pool(options)
    return _deploy_pool(pool, options) if deploy else _refine_pool(pool, options)


def _design_pool(options: _Options) -> None:
    from gfnoma_baselines.experiments.power_pool import comparison, figure, output

    env, objective = options.overrides.env, options.objective
    cell = disable_idling(gfnoma_env.scenario(options.base, **env), env)
    require_levels(cell)
    settings = _get_design_settings(options, cell)
    directory = output.check_pool_directory(
        options.output_directory, options.overwrite or options.resume
    )
    episodes = comparison.count_curve_episodes(cell)

    def record_curve_point(state: TrainingState) -> None:
        period = math.ceil(state.num_iterations / _CURVE_POINT_COUNT)
        if state.iteration and (state.num_iterations - state.iteration) % period == 0:
            policy = state.get_run().policy()
            report = gfnoma_env.evaluate(
                policy, limit_episode_length(cell), episodes=episodes, with_optimum=False
            )
            score = figure.get_curve_objective(objective).estimate_score(report)
            state.metrics[_get_curve_key(objective)] = score.mean

    run = _train(options, options.base, settings, record_curve_point, **env | {"allow_idle": False})
    if options.overwrite:
        with directory:  # The old pool must not outlive the run that it came from.
            directory.remove_generated(*output.OUTPUT_FILES)
    _extract_pool(run, objective, options.seed, options.output_directory, may_replace=True)


def _get_design_settings(options: _Options, cell: Config) -> dict[str, Any]:
    """Return the hyperparameters with which the algorithm designs a pool for the objective."""
    settings, objective = options.overrides.learner, options.objective
    if options.algorithm in ("dqn", "ddqn") and options.preset == "tuned":
        settings = power_pool.design_settings(cell, objective) | settings
    if objective is None:
        return settings
    learner = get_learner_class(resolve_algorithm(options.algorithm, cell))
    resolved = resolve_settings(learner, cell, options.preset, settings)
    if not (hasattr(resolved, "objective") and getattr(resolved, "learn_pool", True)):
        raise InputError(
            f"objective={objective!r} requires dqn or ddqn with the tuned preset and learn_pool, "
            "or a power control comparator. --from-run scores any run on an objective."
        )
    if hasattr(resolved, "subchannels"):
        settings = {"subchannels": get_default_assignment(cell, objective)} | settings
    return settings | {"objective": objective}


def _get_curve_key(objective: str | None) -> str:
    """Return the column of `metrics.csv` with the greedy policy's score."""
    return "policy_throughput_bps" if objective in (None, "throughput") else f"policy_{objective}"


def _extract_pool(
    run: Run, objective: str | None, seed: int, output_directory: Path, may_replace: bool
) -> None:
    from gfnoma_baselines.experiments.power_pool import comparison, figure, output

    get_objective(run.config, objective)
    directory = output.check_pool_directory(output_directory, may_replace)
    with console.status("Comparing pools"):
        result = comparison.compare_run(run, objective, seed)
    key = _get_curve_key(objective)
    points = [(row["slots"], row[key]) for row in run.metrics if key in row]
    if not points:  # `gfnoma train` evaluates no intermediate policy.
        report = result.rows[comparison.TRAINED_POLICY].curve_report
        slots = run.metrics[-1]["slots"] if run.metrics else 0
        points = [(slots, figure.get_curve_objective(objective).estimate_score(report).mean)]
    label = f"{run.algorithm}: policy without exploration"
    curve = figure.Curve(label, [slots for slots, _ in points], [score for _, score in points])
    assert isinstance(result.pool, power_pool.ExtractedPool)
    usage = result.pool.usage.tolist()
    provenance = {"algorithm": run.algorithm, "seed": run.seed, "level_usage": usage}
    output.write_pool_files(directory, result, provenance, curve)
    _print_comparison(result, output_directory)


def _deploy_pool(pool: Pool, options: _Options) -> None:
    cell = power_pool.deployed_config(pool, options.base, **options.overrides.env)
    run = _train(options, cell, options.overrides.learner)
    report = print_run_summary(run)
    cell = cell.replace(max_cycles=report.slots_per_episode)
    reference = power_pool.evaluate_pool(pool, cell, subchannels="random")
    objective = get_objective(cell, None)
    lines = [
        "Reference, this pool on random sub-channels with every packet sent: "
        f"{reference.throughput_bps.describe(1e-3)} kbit/s, "
        f"{reference.delivery.describe(100)} % of packets delivered.",
        f"The trained policy changes the {objective.label} by "
        f"{report.gain_over(reference, objective.metric).describe(100)} %.",
    ]
    if not objective.is_significantly_higher(report, reference):
        lines.append("Learning did not beat random sub-channels, at 95% confidence.")
    console.print("\n".join(lines), soft_wrap=True, markup=False)
    console.print(f"The run is in {options.output_directory}", soft_wrap=True)


def _refine_pool(pool: Pool, options: _Options) -> None:
    from gfnoma_baselines.experiments.power_pool import comparison, figure, output

    env, settings = options.overrides.env, options.overrides.learner
    if unused := sorted(settings.keys() - {"total_slots"}):
        raise InputError(f"--refine trains no learner, so it takes total_slots but no {unused[0]}.")
    cell = disable_idling(gfnoma_env.scenario(options.base, **env), env)
    directory = output.check_pool_directory(options.output_directory, options.overwrite)
    with console.status("Refining"):
        refined = power_pool.refine_pool(
            pool, cell, objective=options.objective, seed=options.seed, **settings
        )
        objective = refined.pool.objective
        old_rows = {"old pool": comparison.evaluate_row(pool, cell, objective)}
        result = comparison.compare_pool("refined pool", refined.pool, old_rows, cell)
        slots, pools = zip(*refined.history, (refined.slots, refined.pool), strict=True)
        episodes = comparison.count_curve_episodes(cell)
        reports = [
            power_pool.evaluate_pool(entry, result.config, episodes=episodes) for entry in pools
        ]
    scores = [figure.get_curve_objective(objective).estimate_score(each).mean for each in reports]
    curve = figure.Curve("current pool", slots, scores, "steps-post")
    provenance = {"refined_from_w": pool.power_w, "seed": options.seed, "slots": refined.slots}
    output.write_pool_files(directory, result, provenance, curve)
    console.print(f"Refined in {refined.slots:,} slots.")
    _print_comparison(result, options.output_directory)


def _train(
    options: _Options,
    scenario: str | Config,
    settings: dict[str, Any],
    callback: Callback | None = None,
    **env: Any,
) -> Run:
    with show_progress_bar(f"Training {options.algorithm}") as progress:
        return gfnoma_baselines.train(
            options.algorithm,
            scenario,
            seed=options.seed,
            preset=options.preset,
            settings=settings,
            out=options.output_directory,
            resume=options.resume,
            overwrite=options.overwrite,
            progress=progress,
            callback=callback,
            **env,
        )


def _print_comparison(result: "Comparison", output_directory: Path) -> None:
    from gfnoma_baselines.experiments.power_pool import output, tables

    console.print(tables.build_layer_table(result), tables.build_score_table(result))
    for note in tables.list_notes(result):
        console.print(note, soft_wrap=True)
    paths = " and ".join(str(output_directory / name) for name in output.OUTPUT_FILES)
    console.print(f"Wrote {paths}", soft_wrap=True)
