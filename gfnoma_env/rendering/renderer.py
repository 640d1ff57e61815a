"""The three render modes, and GIF files."""

import importlib
import io
import logging
from collections.abc import Iterable
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, BinaryIO

import numpy as np

from gfnoma_env import validation
from gfnoma_env.batch.results import Situation
from gfnoma_env.config import scenarios
from gfnoma_env.config.schema import Config
from gfnoma_env.rendering.history import History, extend_history
from gfnoma_env.rendering.scene import Scene, build_scene
from gfnoma_env.rendering.text import format_scene
from gfnoma_env.simulator.outcome import Outcome

if TYPE_CHECKING:
    from gfnoma_env.rendering.figure import SceneFigure

RENDER_MODES = ("human", "rgb_array", "ansi")
_validate_fps = validation.FloatRange(0.01, 50, "frames per second")


class Renderer:
    """Renderer of the slots of any batch that has this config.

    With `observation="feedback"`, a frame also shows the cell's recently rendered slots.

    Args:
        config: The cells' settings.
        mode: `"rgb_array"` returns a uint8 array `[480, 960, 3]`, `"ansi"` returns text, and
            `"human"` updates a window.
        fps: The window's frame rate, in frames per second.
    """

    def __init__(self, config: Config, mode: str = "rgb_array", fps: float = 4) -> None:
        self.config, self.fps = scenarios.scenario(config), _validate_fps("fps", fps)
        self.mode = validation.Choice(RENDER_MODES)("mode", mode)
        self._scene_figure: SceneFigure | None = None
        self._histories: dict[int, History] = {}

    @property
    def has_window(self) -> bool:
        """Whether a window is open: not without a display, nor once the user has closed it."""
        if self._scene_figure is None or self.mode != "human":
            return False
        figure = self._scene_figure.figure
        interactive = figure.canvas.required_interactive_framework is not None
        return interactive and _import_optional("matplotlib.pyplot").fignum_exists(figure.number)

    def render(
        self, situation: Situation, outcome: Outcome | None, cell: int = 0
    ) -> np.ndarray | str | None:
        """Render the last slot of one cell.

        Args:
            situation: The result of `batch.situation()`.
            outcome: `step.outcome`, or None after a reset.
            cell: The index of the cell.

        Returns:
            A uint8 array `[480, 960, 3]`, a string of ASCII text, or None, according to `mode`.
        """
        cell = validation.IntRange(0, len(situation.layer) - 1)("cell", cell)
        scene = build_scene(self.config, situation, outcome, cell)
        history = None
        if self.config.observation == "feedback":
            history = self._histories[cell] = extend_history(self._histories.get(cell), scene)
        if self.mode == "ansi":
            return format_scene(self.config, scene, history)
        if self.mode == "rgb_array":
            return self._render_frame(scene, history)
        if self._scene_figure is None and not self.open_window():
            message = "No window can be opened here, so render_mode='human' shows nothing."
            logging.getLogger(__name__).warning(message)
        if self._scene_figure is not None and self.has_window:
            self._scene_figure.draw_scene(scene, history)
            self._scene_figure.figure.canvas.draw_idle()
            self._scene_figure.figure.canvas.start_event_loop(1 / self.fps)
        return None

    def open_window(self) -> bool:
        """Open the window of `"human"` mode, and return whether that was possible."""
        pyplot = _import_optional("matplotlib.pyplot")
        from gfnoma_env.rendering.figure import DPI, SIZE_INCHES, SceneFigure

        self.close()
        figure = pyplot.figure(figsize=SIZE_INCHES, dpi=DPI)
        self._scene_figure = SceneFigure(self.config, figure)
        if not self.has_window:
            pyplot.close(figure)
            return False
        figure.canvas.manager.set_window_title("gfnoma")
        figure.show()
        return True

    def close(self) -> None:
        """Close the window, if one is open."""
        if self._scene_figure is not None and self.has_window:
            _import_optional("matplotlib.pyplot").close(self._scene_figure.figure)
        self._scene_figure = None

    def _render_frame(self, scene: Scene, history: History | None) -> np.ndarray:
        """Render without pyplot, which needs no display and does not affect the user's figures."""
        if self._scene_figure is None:
            figures = _import_optional("matplotlib.figure")
            from gfnoma_env.rendering.figure import DPI, SIZE_INCHES, SceneFigure

            figure = figures.Figure(SIZE_INCHES, DPI)
            _import_optional("matplotlib.backends.backend_agg").FigureCanvasAgg(figure)
            self._scene_figure = SceneFigure(self.config, figure)
        self._scene_figure.draw_scene(scene, history)
        return self._scene_figure.to_rgb_array()


def save_gif(frames: Iterable[np.ndarray], path: str | Path | BinaryIO, fps: float = 4) -> None:
    """Write frames as a looping GIF.

    Args:
        frames: uint8 arrays `[height, width, 3]`, as `render_mode="rgb_array"` returns.
        path: The output path, which is overwritten, or a binary file object.
        fps: The frame rate, in frames per second.

    Raises:
        InputError: If there is no frame or one is invalid. An existing file is then unchanged.
    """
    pillow, duration_ms = _import_optional("PIL.Image"), round(1000 / _validate_fps("fps", fps))
    validation.InstanceOf(Iterable, "a sequence of frames")("frames", frames)
    write = getattr(path, "write", None) or validation.validate_path("path", path).write_bytes
    images = (pillow.fromarray(_validate_frame(frame)) for frame in frames)
    if (first := next(images, None)) is None:
        raise validation.make_value_error("frames", [], "at least one frame")
    encoded = io.BytesIO()
    first.save(encoded, "GIF", save_all=True, append_images=images, duration=duration_ms, loop=0)
    write(encoded.getvalue())


def _validate_frame(frame: object) -> np.ndarray:
    pixels = validation.to_array("A frame", frame)
    if pixels.dtype != np.uint8 or pixels.ndim not in (2, 3):
        raise validation.make_value_error(
            "A frame", frame, "uint8 pixels, as render_mode='rgb_array' gives"
        )
    return pixels


def _import_optional(module: str) -> ModuleType:
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"Rendering images requires {error.name}, which is in gfnoma-env's `render` extra: "
            "pip install matplotlib pillow. render_mode='ansi' needs neither.",
            name=error.name,
        ) from error
