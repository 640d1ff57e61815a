"""`gfnoma reproduce`."""

import sys
from pathlib import Path

from gfnoma_baselines.cli._display import console, show_progress_bar
from gfnoma_baselines.storage import files
from gfnoma_baselines.storage.output_directory import OutputDirectory
from gfnoma_env import validation

_QUICK_BUDGET = 1 / 20


def command(
    figures: tuple[str, ...] = (),
    /,
    *,
    open_questions: bool = False,
    out: Path | None = None,
    quick: bool = False,
    seeds: int | None = None,
    workers: int | None = None,
    overwrite: bool = False,
) -> None:
    """Regenerate the paper's Figs. 5 to 10 as PNG and CSV. Completed jobs are cached.

    Args:
        figures: Panels such as 5a, or whole figures such as 7; by default all twelve panels.
        open_questions: Study the paper's open questions instead. The panels are then antennas,
            fairness, drift and cost.
        out: The output directory; by default runs/paper or runs/open-questions, with the suffix
            -quick for --quick.
        quick: Train for a twentieth of the slots on three seeds, to test the installation.
        seeds: The number of seeds; by default 5, or 3 for the open questions.
        workers: The number of local processes; by default one per core.
        overwrite: Recompute cached jobs.
    """
    from gfnoma_baselines.experiments.job_cache import JobCache, JobError, describe_reuse
    from gfnoma_baselines.experiments.jobs import WorkerDiedError
    from gfnoma_baselines.experiments.open_questions.panels import QUESTIONS
    from gfnoma_baselines.experiments.paper.figures import PANELS, select_panels
    from gfnoma_baselines.experiments.paper.panel import estimate_mean, is_legacy_panel_file
    from gfnoma_baselines.experiments.paper.runner import ExperimentRunner
    from gfnoma_baselines.experiments.plotting import encode_png

    if open_questions:
        names = [validation.Choice(QUESTIONS)("panel", name) for name in figures or QUESTIONS]
        panels = {name: (name, QUESTIONS[name]) for name in names}
    else:
        panels = {f"fig{name}": (f"Fig. {name}", PANELS[name]) for name in select_panels(figures)}
    budget, default_seeds = _QUICK_BUDGET if quick else 1, 3 if quick or open_questions else 5
    seeds = validation.Nullable(validation.IntRange(1, 1000))("seeds", seeds) or default_seeds
    default_name = ("open-questions" if open_questions else "paper") + ("-quick" if quick else "")
    out = (out or Path("runs", default_name)).expanduser()
    cache = JobCache(out / "runs", workers, overwrite=overwrite)
    with OutputDirectory(out, is_legacy_panel_file) as directory:
        directory.check_replaceable(*(f"{stem}.{ext}" for stem in panels for ext in ("png", "csv")))
        for stem, (title, build_panel) in panels.items():
            try:
                with show_progress_bar(title) as progress:
                    panel = build_panel(ExperimentRunner(cache, seeds, budget, progress))
            except (JobError, WorkerDiedError) as error:
                sys.exit(f"gfnoma: a job of {title} failed: {error}")
            directory.write_bytes(f"{stem}.png", encode_png(panel.draw_figure(), dpi=90))
            directory.write_bytes(f"{stem}.csv", files.encode_csv(panel.make_csv_rows()))
            console.print(f"Wrote {out / stem}.png and .csv", soft_wrap=True)
            width = max(map(len, panel.summary))
            for label, values in panel.summary.items():
                line = f"  {label:{width}}  {estimate_mean(values).describe()}"
                console.print(line, soft_wrap=True)
    console.print(describe_reuse(len(cache.reused_paths)))
