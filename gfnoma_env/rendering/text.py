"""A slot as ASCII text, with one line for each sub-channel."""

import string

import numpy as np

from gfnoma_env.config.schema import Config
from gfnoma_env.rendering.history import History
from gfnoma_env.rendering.scene import Scene, abbreviate_agent_names
from gfnoma_env.spaces.actions import SILENT

_MAX_LISTED_SIGNALS = 3
_MAX_HISTORY_ROWS = 32
_RESOURCE_SYMBOLS = np.array(list(string.digits + string.ascii_uppercase + "#"))


def format_scene(config: Config, scene: Scene, history: History | None = None) -> str:
    """Return the title, each sub-channel's strongest signals, a legend, and any history."""
    names, first_jammer = abbreviate_agent_names(config), config.roles["device"].stop
    name_width, index_width = max(map(len, names)), len(str(config.num_subchannels - 1))

    def format_signal(agent: int) -> str:
        mark = "!" if agent >= first_jammer else "+" if scene.decoded[agent] else "x"
        power = f"{scene.power_w[agent]:.3g} W"
        pilot = f" pilot {scene.pilot[agent]}" if config.num_pilots and mark != "!" else ""
        label = f"{mark}{names[agent]:<{name_width}}{pilot}"
        return f"{label} {power:>7} {scene.snr_db[agent]:3.0f} dB"

    lines = [scene.title]
    for subchannel, sic_order in enumerate(scene.sic_orders):
        parts = [format_signal(agent) for agent in sic_order[:_MAX_LISTED_SIGNALS]]
        if len(rest := sic_order[_MAX_LISTED_SIGNALS:]):
            parts.append(f"{len(rest)} more, {scene.decoded[rest].sum()} decoded")
        if scene.over_budget[subchannel]:
            parts.append(f"over budget at {scene.load_w[subchannel]:.3g} W")
        lines.append(f"sub-channel {subchannel:>{index_width}}: {' | '.join(parts) or 'unused'}")
    if scene.failure_summary:
        lines.append(scene.failure_summary)
    legend = "+ decoded, x lost" + ", ! jamming" * bool(config.num_jammers)
    lines.append(f"{legend}; transmit power and received SNR, strongest first")
    if history is not None:
        lines += _format_history(names, history)
    return "\n".join(lines)


def _format_history(names: list[str], history: History) -> list[str]:
    """Return a line of one character per slot for each of the first agents, and a legend."""
    symbols = np.where(history.decoded, _RESOURCE_SYMBOLS.take(history.resource, mode="clip"), "x")
    symbols[history.resource == SILENT] = "."
    names = names[:_MAX_HISTORY_ROWS]
    width = max(map(len, names))
    lines = [f"{name:<{width}} {''.join(row)}" for name, row in zip(names, symbols, strict=False)]
    return [*lines, "recent slots, newest last: the resource if decoded, x lost, . silent"]
