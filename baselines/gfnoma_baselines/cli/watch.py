"""`gfnoma watch`."""

import io
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from gfnoma_baselines.cli._display import console, error_console, show_progress_bar
from gfnoma_baselines.cli._evaluation import load_run_with_overrides
from gfnoma_baselines.policy import Policy
from gfnoma_baselines.storage.output_directory import OutputDirectory
from gfnoma_env import BatchEnv, Config, InputError, validation
from gfnoma_env.evaluation.evaluator import EVALUATION_SEED
from gfnoma_env.rendering import Renderer, save_gif

MAX_GIF_SLOTS = 2000
GIF_EXCERPT_SLOTS = 200
"""The default length of a GIF whose episode exceeds `MAX_GIF_SLOTS`."""


def command(
    run_directory: Path,
    /,
    *,
    gif: Path | None = None,
    text: bool = False,
    slots: int | None = None,
    fps: float | None = None,
    seed: int = EVALUATION_SEED,
    set: tuple[str, ...] = (),
    network: str | None = None,
    overwrite: bool = False,
) -> None:
    """Render a finished run's policy in a window, as text, or as a GIF.

    Args:
        run_directory: The output directory of `gfnoma train`.
        gif: Write this GIF file instead of opening a window.
        text: Print each slot instead of opening a window.
        slots: The number of slots; by default one episode, or in a GIF the first 200 slots of an
            episode of over 2,000.
        fps: Slots per second in the window or the GIF; by default 4.
        seed: The environment's seed.
        set: Overrides of the run's environment settings, such as noise_dbm=-85.
        network: FILE.py:NAME or MODULE:NAME of the network that the run was trained with, if any.
        overwrite: Replace the GIF file, if this command wrote it.
    """
    if text and gif:
        raise InputError("Choose one of --gif and --text.")
    if text and fps is not None:
        raise InputError("--fps applies to a window or a GIF, not to --text.")
    if overwrite and not gif:
        raise InputError("--overwrite applies only to --gif.")
    if gif:
        gif = gif.expanduser()
        _check_gif_path(gif, overwrite)
    run, config = load_run_with_overrides(run_directory, set, network)
    if slots is None:
        slots = config.max_cycles
        if gif and slots > MAX_GIF_SLOTS:
            slots = GIF_EXCERPT_SLOTS
            console.print(f"Rendering the first {slots} of {config.max_cycles:,} slots.")
    slots = validation.IntRange(1, MAX_GIF_SLOTS if gif else 10**9)("--slots", slots)
    fps = 4 if fps is None else fps
    renderer = Renderer(config, "rgb_array" if gif else "ansi" if text else "human", fps)
    frames = _render_slots(run.policy(), config, renderer, slots, seed)
    if gif:
        _write_gif(gif, frames, slots, fps)
    elif text:
        for frame in frames:
            console.print(frame, end="\n\n", soft_wrap=True)
    else:
        _show_window(frames, renderer)


def _check_gif_path(path: Path, overwrite: bool) -> None:
    if path.suffix.lower() != ".gif":
        raise validation.make_value_error("--gif", str(path), "a file name that ends in .gif")
    OutputDirectory(path.parent).check_replaceable(path.name)
    if path.exists() and not overwrite:
        raise InputError(f"{path} exists. Choose another name, or add --overwrite.")


def _render_slots(
    policy: Policy, config: Config, renderer: Renderer, slot_count: int, seed: int
) -> Iterator[Any]:
    env = BatchEnv(config)
    observations = env.reset(seed)
    for _ in range(slot_count):
        if not env.slots_left:
            observations = env.reset()
            policy.reset()
        step = env.step(policy(observations))
        observations = step.observations
        yield renderer.render(env.situation(), step.outcome)


def _write_gif(path: Path, frames: Iterator[Any], frame_count: int, fps: float) -> None:
    content = io.BytesIO()
    with show_progress_bar("frames", 1, error_console) as update_bar:

        def track_frames() -> Iterator[Any]:
            for count, frame in enumerate(frames, start=1):
                update_bar(count, frame_count, {})
                yield frame

        save_gif(track_frames(), content, fps)
    # Locked only for the write, so that several commands can render into one directory.
    with OutputDirectory(path.parent) as directory:
        directory.write_bytes(path.name, content.getvalue())
    console.print(f"Wrote {path}", soft_wrap=True)


def _show_window(frames: Iterator[None], renderer: Renderer) -> None:
    if not renderer.open_window():
        raise InputError("No window can be opened here. Use --gif FILE or --text.")
    for _ in frames:
        if not renderer.has_window:  # The user closed it.
            break
    renderer.close()
