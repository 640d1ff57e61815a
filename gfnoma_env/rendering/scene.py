"""The data of one cell's slot that the figure and the text both show."""

from typing import NamedTuple

import numpy as np

from gfnoma_env.batch.results import Situation
from gfnoma_env.config.constants import FAILURE_CAUSES, TOLERANCE
from gfnoma_env.config.schema import Config
from gfnoma_env.simulator.outcome import Outcome
from gfnoma_env.spaces.actions import SILENT

MIN_SNR_DB = -30.0


class Scene(NamedTuple):
    """Arrays over the agents, and lists over the sub-channels."""

    title: str
    failure_summary: str  # Failed transmissions by cause; empty if `_reports_failures` is False.
    slot: int
    distance_m: np.ndarray
    subchannel: np.ndarray
    pilot: np.ndarray
    resource: np.ndarray
    power_w: np.ndarray
    snr_db: np.ndarray
    decoded: np.ndarray
    rate_bps: np.ndarray
    sic_orders: list[np.ndarray]  # Each sub-channel's agents, by descending received power.
    load_w: np.ndarray
    over_budget: np.ndarray


def build_scene(config: Config, situation: Situation, outcome: Outcome | None, cell: int) -> Scene:
    """Extract one cell's last slot. If `outcome` is None, all agents are silent."""
    if outcome is None:
        title = "Before the first slot"
        zeros = np.zeros(config.num_agents)
        cell_outcome = Outcome._make([zeros] * len(Outcome._fields))._replace(
            distance_m=situation.distance_m[cell],
            subchannel=np.full(config.num_agents, SILENT),
            decoded=zeros > 0,
            pilot=zeros.astype(int),
            failure=zeros.astype(int),
        )
    else:
        cell_outcome = Outcome(*(field[cell] for field in outcome))
        transmitter_count = cell_outcome.transmitted[: config.roles["device"].stop].sum()
        title = (
            f"Slot {situation.slot} of {config.max_cycles}: {cell_outcome.decoded.sum()} of "
            f"{transmitter_count} decoded, {cell_outcome.rate_bps.sum() / 1e3:,.1f} kbit/s"
        )
    subchannel, received_w = cell_outcome.subchannel, cell_outcome.received_power_w.astype(float)
    snr = received_w / np.array(config.noise_w)[subchannel]
    order = np.lexsort((-received_w, subchannel))
    starts = np.searchsorted(subchannel[order], np.arange(config.num_subchannels))
    budgeted_agents = np.flatnonzero(subchannel[: config.roles["device"].stop] != SILENT)
    load_w = np.bincount(
        subchannel[budgeted_agents], cell_outcome.power_w[budgeted_agents], config.num_subchannels
    )
    resource = subchannel * (config.num_pilots or 1) + cell_outcome.pilot
    return Scene(
        title=title,
        failure_summary=_format_failures(cell_outcome.failure) if _reports_failures(config) else "",
        slot=situation.slot,
        pilot=cell_outcome.pilot,
        resource=np.where(subchannel == SILENT, SILENT, resource),
        distance_m=cell_outcome.distance_m,
        subchannel=subchannel,
        power_w=cell_outcome.power_w,
        snr_db=10 * np.log10(np.maximum(snr, 10 ** (MIN_SNR_DB / 10))),
        decoded=cell_outcome.decoded,
        rate_bps=cell_outcome.rate_bps,
        sic_orders=np.split(order, starts)[1:],
        load_w=load_w,
        over_budget=load_w > (config.max_subchannel_power_w or np.inf) * (1 + TOLERANCE),
    )


def _reports_failures(config: Config) -> bool:
    """Return True if the received powers alone do not explain why a transmission failed."""
    has_block_errors = config.rate_model == "fixed" and config.blocklength
    return bool(config.num_pilots or config.max_sic_depth or config.receiver or has_block_errors)


def _format_failures(failure: np.ndarray) -> str:
    counts = zip(FAILURE_CAUSES[1:], np.bincount(failure)[1:], strict=False)
    parts = [f"{count} by {cause.replace('_', ' ')}" for cause, count in counts if count]
    return f"lost: {', '.join(parts)}" if parts else ""


def abbreviate_agent_names(config: Config) -> list[str]:
    """Return `d3` for `device_3`, `p0` for `primary_0` and `j0` for `jammer_0`."""
    return [agent[0] + agent.partition("_")[2] for agent in config.agents]
