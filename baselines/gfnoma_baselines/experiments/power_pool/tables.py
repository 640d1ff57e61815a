"""Terminal tables of a pool and its comparison."""

from collections.abc import Sequence

from rich import box
from rich.table import Table

from gfnoma_baselines.experiments.power_pool.comparison import FIXED_POWER, Comparison, Row
from gfnoma_baselines.power_pool import ExtractedPool
from gfnoma_baselines.power_pool.levels import convert_to_dbm
from gfnoma_env import Config

_MAX_LISTED_LEVELS = 3


def get_power_unit(config: Config) -> str:
    """Return the unit in which the cell's levels were given."""
    return "dBm" if config.power_levels_dbm else "W"


def format_powers(config: Config, power_w: Sequence[float]) -> str:
    """Return the powers in the unit of `get_power_unit`, separated by spaces."""
    values = convert_to_dbm(power_w).round(6) + 0.0 if config.power_levels_dbm else power_w
    return " ".join(f"{value:g}" for value in values)


def build_layer_table(comparison: Comparison) -> Table:
    """Tabulate each layer's power, delivery ratio and, for an extracted pool, level frequencies."""
    config, pool = comparison.config, comparison.pool
    edges_m, report = config.layer_bounds_m, comparison.rows[comparison.subject].report
    unit = get_power_unit(config)
    table = Table("layer", "distance (m)", f"power ({unit})", "delivered (%)", box=box.SIMPLE_HEAD)
    if isinstance(pool, ExtractedPool):
        table.add_column(f"levels used ({unit})")
    for layer, power_w in enumerate(pool.power_w):
        span = f"{edges_m[layer]:.4g} to {edges_m[layer + 1]:.5g}"
        delivery = report.delivery_per_layer[layer].describe(100)
        row = [str(layer + 1), span, format_powers(config, [power_w]), delivery]
        if isinstance(pool, ExtractedPool):
            usage = sorted(zip(pool.usage[layer], config.power_levels_w, strict=True), reverse=True)
            entries = [
                f"{format_powers(config, [level_w])} {fraction:.0%}"
                for fraction, level_w in usage[:_MAX_LISTED_LEVELS]
                if fraction >= 0.01
            ]
            row.append(", ".join(entries) or "never transmitted")
        table.add_row(*row)
    return table


def build_score_table(comparison: Comparison) -> Table:
    """Tabulate the score of each pool and policy."""
    config, objective = comparison.config, comparison.objective
    table = Table(
        "",
        f"powers ({get_power_unit(config)})",
        "channels",
        f"score ({objective.unit})",
        "ratio",
        "Jain",
        box=box.SIMPLE_HEAD,
        collapse_padding=True,
        pad_edge=False,
        caption=f"The score is the {objective.label}. Ratios are to the {comparison.reference}.\n"
        f"Pools send every packet. 95% intervals; episodes of {config.max_cycles:,} slots.",
        caption_justify="left",
    )
    for name, row in comparison.rows.items():
        relative_score = comparison.compute_relative_score(name)
        table.add_row(
            name.removesuffix(", random sub-channels"),
            _describe_powers(config, row),
            row.subchannels,
            comparison.get_score(name).describe(objective.display_scale),
            "n/a" if relative_score is None else f"{relative_score:.1%}",
            f"{row.report.jain_index.mean:.2f}",
        )
    return table


def list_notes(comparison: Comparison) -> list[str]:
    """Return a sentence if no pool beats fixed power, and one if transmissions were erased."""
    config, notes = comparison.config, []
    if not comparison.beats_fixed_power:
        fixed_pool = comparison.rows[FIXED_POWER].pool
        assert fixed_pool
        power = f"{format_powers(config, fixed_pool.power_w[:1])} {get_power_unit(config)}"
        notes.append(
            f"No pool was found that beats fixed power ({power}) on the "
            f"{comparison.objective.label}, at 95% confidence."
        )
    erased = [
        f"{fraction * 100:.3g}% ({name})"
        for name, row in comparison.rows.items()
        if (fraction := row.report.failures["power_constraint"].mean) > 0
    ]
    if erased:
        notes.append(
            f"The sum-power constraint, max_subchannel_power_w={config.max_subchannel_power_w:g}, "
            f"erased transmissions: {'; '.join(erased)}. max_subchannel_power_w=none removes it."
        )
    return notes


def _describe_powers(config: Config, row: Row) -> str:
    if row.parameters:
        return "P0 {p0_dbm:.4g} dBm, alpha {alpha:g}".format_map(row.parameters)
    return format_powers(config, row.pool.power_w) if row.pool else ""
