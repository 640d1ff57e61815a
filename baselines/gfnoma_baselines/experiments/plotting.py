"""Plotting helpers that the experiments share."""

import contextlib
import io
import math
from collections.abc import Sequence
from pathlib import Path

from matplotlib import colormaps, rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Circle
from PIL import Image

_MAX_LAYER_LABELS = 12


def encode_png(figure: Figure, dpi: int = 100) -> bytes:
    """Render `figure` as a 256-colour PNG, about a third of the size of an RGB one."""
    rgb_png, palette_png = io.BytesIO(), io.BytesIO()
    figure.savefig(rgb_png, format="png", dpi=dpi)
    with Image.open(rgb_png) as image:
        quantized = image.convert("RGB").quantize(256, Image.Quantize.MAXCOVERAGE)
    quantized.save(palette_png, "png", optimize=True)
    return palette_png.getvalue()


def encode_pdf(figure: Figure) -> bytes:
    """Render `figure` as a reproducible PDF with TrueType fonts, which publishers require."""
    pdf = io.BytesIO()
    with rc_context({"pdf.fonttype": 42}):
        figure.savefig(pdf, format="pdf", metadata={"CreationDate": None})
    return pdf.getvalue()


def escape_label(label: str) -> str:
    """Matplotlib parses `$` as mathtext, and omits legend labels that start with `_`."""
    return " " * label.startswith("_") + label.replace("$", r"\$")


def is_palette_png(path: Path) -> bool:
    """Return True if `path` has the format of `encode_png`: a palette and no metadata."""
    with contextlib.suppress(OSError), Image.open(path) as image:
        return image.format == "PNG" and image.mode == "P" and not image.info
    return False


def draw_layer_powers(
    axes: Axes,
    edges_m: Sequence[float],
    power_w: Sequence[float],
    max_power_w: float,
    labels: Sequence[str] | None = None,
) -> None:
    """Draw a cell's layers as concentric rings, shaded and labelled by transmit power.

    Args:
        axes: The axes to draw on.
        edges_m: `[layers + 1]`, the radii of the layer boundaries in ascending order.
        power_w: `[layers]`, the transmit power of each layer.
        max_power_w: The power that gets the darkest shade.
        labels: `[layers]`, the text on each ring; by default its power in watts.
    """
    label_stride = math.ceil(len(power_w) / _MAX_LAYER_LABELS)
    for layer in reversed(range(len(power_w))):
        fraction = power_w[layer] / max_power_w
        color = colormaps["Oranges"](0.08 + 0.72 * fraction)
        axes.add_patch(Circle((0, 0), edges_m[layer + 1], facecolor=color, edgecolor="0.3", lw=0.6))
        if layer % label_stride == 0:
            axes.text(
                0,
                0.45 * edges_m[layer] + 0.55 * edges_m[layer + 1],
                labels[layer] if labels else f"{power_w[layer]:g} W",
                color="white" if fraction > 0.7 else "black",
                size=10 if len(power_w) <= 6 else 7,
                weight="bold",
                ha="center",
                va="center",
            )
    axes.plot(0, 0, "k^", markersize=5)
    limit_m = 1.02 * edges_m[-1]
    axes.set(xlim=(-limit_m, limit_m), ylim=(-limit_m, limit_m), aspect="equal", yticks=[])
    axes.set_xlabel("distance from the base station (m)")
    axes.xaxis.set_major_formatter(lambda distance_m, _: f"{abs(distance_m):g}")
    axes.spines[["left", "top", "right"]].set_visible(False)
