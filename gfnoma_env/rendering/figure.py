"""A slot as a matplotlib figure: the cell's layout beside each sub-channel's SIC order."""

import math
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.artist import setp
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PatchCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Circle, Patch
from matplotlib.ticker import MaxNLocator

from gfnoma_env.config.schema import Config
from gfnoma_env.rendering.history import HISTORY_SLOTS, History
from gfnoma_env.rendering.scene import Scene, abbreviate_agent_names
from gfnoma_env.spaces.actions import SILENT

SIZE_INCHES, DPI = (9.6, 4.8), 100
_MARKERS = {"primary": "s", "device": "o", "jammer": "X"}
_TEXT_COLOUR, _GREY, _OVER_BUDGET_COLOUR = "#222222", "#b5b5b5", "#fbe3e1"
_GOLDEN_ANGLE = math.pi * (3 - math.sqrt(5))
_MAX_LABELS = 16
_MAX_OPAQUE_SIGNALS = 100


class SceneFigure:
    """Draws scenes of one config on a figure. The axes and the legend are built once."""

    def __init__(self, config: Config, figure: Figure) -> None:
        self.config, self.figure = config, figure
        if config.observation == "feedback":
            self._cell_axes = figure.add_axes((0.005, 0.15, 0.29, 0.73))
            self._sic_axes = figure.add_axes((0.365, 0.19, 0.25, 0.69))
            self._history_axes = figure.add_axes((0.675, 0.19, 0.315, 0.69))
            self._draw_history_axes()
        else:
            self._cell_axes = figure.add_axes((0.01, 0.09, 0.41, 0.82))
            self._sic_axes = figure.add_axes((0.5, 0.19, 0.485, 0.69))
        self._title = figure.suptitle("", y=0.975, color=_TEXT_COLOUR, fontsize=13)
        self._names = abbreviate_agent_names(config) if config.num_agents <= _MAX_LABELS else []
        # The model knows distances only. The angles separate the markers.
        self._angle = _GOLDEN_ANGLE * np.arange(config.num_agents) + 0.5
        resource_count = config.num_resources
        continuous_colours = colormaps["turbo"](np.linspace(0.04, 0.96, resource_count))
        self._colours = (
            colormaps["tab10"](np.arange(resource_count))
            if resource_count <= 10
            else continuous_colours
        )
        self._max_marker_area = float(np.clip(1100 / config.num_agents**0.5, 8, 260))
        typical_distances_m = np.array([config.layer_bounds_m[1] / 4, config.cell_radius_m])
        if config.distances_m is not None:
            typical_distances_m = np.array([min(config.distances_m), max(config.distances_m)])
        typical_powers_w = np.array([max(config.powers_w), min(config.powers_w)])
        snr = typical_powers_w * config.path_gain(typical_distances_m) / np.mean(config.noise_w)
        self._typical_snr_db = 10 * np.log10(snr) + (5, -10)
        self._scene_artists: list[Any] = []
        self._backgrounds: dict[tuple[float, float], Any] = {}
        self._draw_layers()
        self._draw_axes()
        self._draw_legend()

    def draw_scene(self, scene: Scene, history: History | None = None) -> None:
        """Replace the last scene with this one."""
        while self._scene_artists:
            self._scene_artists.pop().remove()
        self._title.set_text("; ".join(filter(None, (scene.title, scene.failure_summary))))
        is_transmitting = scene.subchannel != SILENT
        x, y = scene.distance_m * np.cos(self._angle), scene.distance_m * np.sin(self._angle)
        self._draw_agents(self._cell_axes, scene, x, y, np.ones_like(is_transmitting), 1.0)
        self._draw_sic_orders(scene, is_transmitting)
        if history is not None:
            self._draw_history(history)

    def to_rgb_array(self) -> np.ndarray:
        """Rasterise the scene on an Agg canvas. The background is cached for each y range."""
        canvas: Any = self.figure.canvas
        scale, artists = (
            self._sic_axes.get_ylim(),
            [*self._overlay_lines, self._title, *self._scene_artists],
        )
        foreground: Any = [artist for artist in artists if artist.get_visible()]
        if scale not in self._backgrounds:
            setp(foreground, visible=False)
            canvas.draw()
            setp(foreground, visible=True)
            self._backgrounds[scale] = canvas.copy_from_bbox(self.figure.bbox)
        canvas.restore_region(self._backgrounds[scale])
        for artist in sorted(foreground, key=lambda artist: artist.zorder):
            self.figure.draw_artist(artist)
        return np.asarray(canvas.buffer_rgba())[..., :3].copy()

    def _draw_history(self, history: History) -> None:
        """Draw a row per agent: the resource's colour, pale if lost, and nothing if silent."""
        pixels = self._colours[history.resource]
        pixels[..., 3] = np.where(history.decoded, 1, 0.25) * (history.resource != SILENT)
        axes = self._history_axes
        left, right = axes.get_xlim()
        extent = (left, right, *axes.get_ylim())
        image = axes.imshow(pixels, aspect="auto", interpolation="nearest", extent=extent)
        self._scene_artists.append(image)

    def _draw_history_axes(self) -> None:
        axes = self._history_axes
        axes.set(xlim=(HISTORY_SLOTS - 0.5, -0.5), ylim=(self.config.num_agents - 0.5, -0.5))
        axes.set(xlabel="slots ago (colour: resource, pale: lost)", ylabel="agent")
        axes.yaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        axes.spines[["top", "right"]].set_visible(False)

    def _draw_sic_orders(self, scene: Scene, is_transmitting: np.ndarray) -> None:
        axes, snr_db = self._sic_axes, scene.snr_db
        # Alternate a small x offset, so that signals of nearly equal power do not overlap.
        x = scene.subchannel.astype(float)
        for sic_order in scene.sic_orders:
            if pilot_count := self.config.num_pilots:  # Each pilot has its own column instead.
                x[sic_order] += 0.9 * ((scene.pilot[sic_order] + 0.5) / pilot_count - 0.5)
            elif len(sic_order) > 1:
                x[sic_order] += 0.13 * (-1.0) ** np.arange(1, len(sic_order) + 1)
        segments = [
            np.column_stack([x[sic_order], snr_db[sic_order]]) for sic_order in scene.sic_orders
        ]
        colours = _GREY if self.config.num_pilots else self._colours
        lines = LineCollection(segments, colors=colours, linewidths=1, alpha=0.5)
        self._scene_artists.append(axes.add_collection(lines, autolim=False))
        for subchannel in np.flatnonzero(scene.over_budget).tolist():
            region = axes.axvspan(
                subchannel - 0.5, subchannel + 0.5, color=_OVER_BUDGET_COLOUR, lw=0, zorder=0
            )
            self._scene_artists.append(region)
        self._draw_agents(axes, scene, x, snr_db, is_transmitting, 0.8)
        visible_snr_db = np.concatenate([self._typical_snr_db, snr_db[is_transmitting], [0]])
        axes.set_ylim(
            10 * np.floor(visible_snr_db.min() / 10) - 4,
            10 * np.ceil(visible_snr_db.max() / 10) + 4,
        )

    def _draw_agents(
        self,
        axes: Axes,
        scene: Scene,
        x: np.ndarray,
        y: np.ndarray,
        is_visible: np.ndarray,
        zoom: float,
    ) -> None:
        """Draw markers: colour is the resource, area the power, and filled means decoded."""
        is_transmitting = scene.subchannel != SILENT
        power_fraction = scene.power_w / max(self.config.powers_w)
        area = (
            zoom
            * self._max_marker_area
            * np.where(is_transmitting, 0.12 + 0.88 * power_fraction, 0.08)
        )
        edge = np.where(is_transmitting[:, None], self._colours[scene.resource], 0.71)
        face = np.where((scene.decoded | ~is_transmitting)[:, None], edge, (1, 1, 1, 0.6))
        line_width = np.where(is_transmitting, np.clip(self._max_marker_area / 110, 0.7, 1.8), 0)
        if is_transmitting.sum() > _MAX_OPAQUE_SIGNALS:  # Highlight the decoded signals.
            edge[:, 3] = 0.45
            edge[scene.decoded] = (0, 0, 0, 1)
            area[scene.decoded] += 10
        for role, agent_slice in self.config.roles.items():
            agents = np.arange(agent_slice.start, agent_slice.stop)[is_visible[agent_slice]]
            agents = agents[
                np.argsort(is_transmitting[agents] + 2 * scene.decoded[agents], kind="stable")
            ]
            points = axes.scatter(
                x[agents],
                y[agents],
                area[agents],
                marker=_MARKERS[role],
                facecolors=(edge if role == "jammer" else face)[agents],
                edgecolors=edge[agents],
                linewidths=line_width[agents],
                zorder=3,
                clip_on=False,
            )
            self._scene_artists.append(points)
        for agent, name in enumerate(self._names):
            if is_visible[agent]:
                middle = scene.subchannel[agent] if axes is self._sic_axes else 0
                side = -1 if x[agent] < middle else 1
                label = axes.annotate(
                    name,
                    (x[agent], y[agent]),
                    (side * (math.sqrt(area[agent]) / 2 + 3), 0),
                    textcoords="offset points",
                    ha="left" if side > 0 else "right",
                    va="center",
                    fontsize=9,
                    color=_TEXT_COLOUR,
                    zorder=4,
                )
                self._scene_artists.append(label)

    def _draw_layers(self) -> None:
        axes, radius_m = self._cell_axes, self.config.cell_radius_m
        rings = [Circle((0, 0), edge_m) for edge_m in self.config.layer_bounds_m[:0:-1]]
        shades = ["#f3f5f8", "#ffffff"]
        axes.add_collection(PatchCollection(rings, facecolors=shades, edgecolors="#d5d9df"))
        axes.plot(0, 0, "^", color=_TEXT_COLOUR, markersize=7, zorder=2)
        axes.text(0.98, 0.01, f"radius {radius_m:,g} m", transform=axes.transAxes, ha="right")
        limits = (-1.04 * radius_m, 1.04 * radius_m)
        axes.set(xlim=limits, ylim=limits, aspect="equal")
        axes.set_axis_off()

    def _draw_axes(self) -> None:
        axes = self._sic_axes
        order = ", decoded from the top down" if self.config.access == "noma" else ""
        axes.set(xlim=(-0.6, self.config.num_subchannels - 0.4), ylim=(0, 1))
        pilots = f"\n({self.config.num_pilots} pilots side by side)" * bool(self.config.num_pilots)
        antennas = f", {self.config.num_antennas} antennas" * (self.config.num_antennas > 1)
        axes.set_xlabel(f"sub-channel{order}{pilots}")
        axes.set_ylabel(f"received power over noise (dB){antennas}")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        axes.spines[["top", "right"]].set_visible(False)
        noise = axes.axhline(0, color=_GREY, linewidth=0.8, linestyle=":")
        self._overlay_lines = [noise, *axes.spines.values()]  # Drawn above the shading.

    def _draw_legend(self) -> None:
        def make_handle(label: str, marker: str = "o", area: float = 50, **style: Any) -> Line2D:
            style = {"color": _TEXT_COLOUR} | style
            return Line2D([], [], ls="", marker=marker, ms=math.sqrt(area), label=label, **style)

        config, max_power_w = self.config, max(self.config.powers_w)
        handles: list[Any] = [make_handle("decoded"), make_handle("lost", markerfacecolor="white")]
        handles.append(make_handle("silent", area=14, color=_GREY))
        for power_w in sorted({min(config.powers_w), max_power_w}):
            area = self._max_marker_area * (0.12 + 0.88 * power_w / max_power_w)
            handles.append(make_handle(f"{power_w:g} W", area=area, color="#777777"))
        handles += [make_handle(role, _MARKERS[role]) for role in config.roles if role != "device"]
        if config.max_subchannel_power_w is not None:
            label = f"over the {config.max_subchannel_power_w:g} W budget"
            handles.append(Patch(color=_OVER_BUDGET_COLOUR, label=label))
        self.figure.legend(
            handles=handles,
            loc="lower center",
            ncols=len(handles),
            frameon=False,
            columnspacing=1.2,
        )
