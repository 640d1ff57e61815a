"""One slot of one tile, stage by stage."""

import numpy as np

from gfnoma_env.simulator.buffers import (
    Outputs,
    Scratch,
    SimulatorState,
    view_agents,
    view_outcome,
    view_workspace,
)
from gfnoma_env.simulator.jit.compiler import stage
from gfnoma_env.simulator.jit.loops import parallel_range
from gfnoma_env.simulator.parameters import (
    AGE,
    BURST,
    CUSTOM_REWARD,
    POISSON,
    SATURATED,
    Parameters,
    Tables,
)
from gfnoma_env.simulator.stages import (
    antennas,
    battery,
    channel,
    combiner,
    features,
    feedback,
    information_age,
    observations,
    packets,
    placement,
    queues,
    receiver,
    reward,
    roles,
    sic_order,
    traffic,
    transmitter,
)

RESET = -1
"""The slot index of a reset, in which nothing is transmitted and slot 0 is prepared."""


@stage
def get_tile_span(params: Parameters, tile: int) -> slice:
    """Return the tile's slice of the batch's per-agent arrays."""
    start, end = tile * params.tile_cells, min((tile + 1) * params.tile_cells, params.num_cells)
    return slice(start * params.num_agents, end * params.num_agents)


@stage
def step_tile(
    params: Parameters,
    tables: Tables,
    state: SimulatorState,
    scratch: Scratch,
    tile: int,
    episode: int,
    slot: int,
    actions: np.ndarray,
    outputs: Outputs,
    tile_observations: np.ndarray,
) -> None:
    """Simulate `slot` in one tile, prepare the next slot, and fill `tile_observations`."""
    span = get_tile_span(params, tile)
    first_cell, end_cell = span.start // params.num_agents, span.stop // params.num_agents
    num_cells, num_bands = end_cell - first_cell, (end_cell - first_cell) * params.num_subchannels
    agents, outcome = view_agents((state.floats, state.ints), span), view_outcome(outputs[0], span)
    work = view_workspace(scratch, slice(0, scratch.floats.shape[1]))
    streams, battery_j, rewards = state.streams[span], state.battery_j[span], outputs[1][span]
    last_sum_mbps = state.last_sum_mbps[first_cell:end_cell]

    if params.fading_correlation:
        channel.evolve_fading(params, episode, slot, streams, state.links, span, work)
        if params.num_antennas > 1:
            antennas.sum_antenna_gains(params, state.links, span)
    if slot == RESET:
        for band in parallel_range(num_bands):
            work.band_decoded_count[band] = 0
        for cell in parallel_range(num_cells):
            last_sum_mbps[cell] = 0.0
        if params.reward == AGE:
            information_age.update_ages(params, True, agents, outcome, rewards)
    else:
        # The devices transmit.
        transmitter.record_agents(params, agents, outcome)
        transmitter.decode_actions(params, actions[span], agents, work, outcome)
        if params.is_extended:
            transmitter.split_resources(params, outcome)
        if params.num_primary:
            roles.assign_primary_subchannels(params, outcome)
        if len(battery_j):
            battery.consume_energy(params, tables.powers_w, battery_j, work, outcome)
        transmitter.start_transmissions(tables, work, outcome)
        if params.is_extended:
            transmitter.clear_silent_pilots(params, outcome)

        # The signals propagate.
        links, channels = state.links, scratch.antennas
        channel.apply_path_gain(agents, outcome)
        if params.num_antennas > 1:
            antennas.sample_channels(
                params, episode, slot, streams, links, span, channels, work, outcome
            )
        else:
            channel.apply_fading(params, episode, slot, streams, links, span, work, outcome)
            if len(channels):
                antennas.store_scalar_channels(params, channels, outcome)

        # The base station finds the SIC order and the SINRs.
        noise_w, order_by_w = tables.noise_w, outcome.received_power_w
        if params.uses_combiner:
            if params.num_pilots:
                antennas.detect_pilot_collisions(params, work, outcome)
            antennas.estimate_channels(params, noise_w, agents.path_gain, channels, work, outcome)
            order_by_w = work.estimated_power_w[: len(streams)]
        else:
            receiver.compute_noise(params, noise_w, num_cells, work, outcome)
        sic_order.rank_signals(params, order_by_w, scratch.wide_floats, work)
        if params.uses_combiner:
            combiner.compute_combined_sinr(params, noise_w, channels, work, outcome)
        elif params.has_custom_receiver:
            antennas.export_channels(params, channels, state.supplied, span)
            packets.copy_supplied_sinr(params, state.supplied, span, outcome)
        else:
            receiver.compute_sinr(params, work, outcome)

        # It decodes.
        receiver.compute_rates(params, work, outcome)
        if params.is_extended:
            packets.decide_packets(params, episode, slot, streams, work, outcome)
        receiver.find_first_failures(params, tables, len(streams), num_bands, work)
        receiver.decode_packets(params, work, outcome)
        if params.is_extended:
            packets.propagate_failure_causes(params, work, outcome)
            packets.recount_decoded_packets(params, work, outcome)
        receiver.record_failures(params, work, outcome)

        if params.reward != CUSTOM_REWARD:
            reward.compute_reward_terms(params, last_sum_mbps, work, outcome, rewards)
            if params.reward == AGE:
                information_age.update_ages(params, False, agents, outcome, rewards)
            if params.num_primary:
                roles.apply_primary_protection(params, tables, work, outcome, rewards)
            reward.distribute_rewards(params, outcome.rate_bps, outcome.power_w, rewards)
        queues.mark_undecoded_as_expired(outcome)
        if params.deadline_slots > 1:
            queues.dequeue_packets(params, agents, outcome)
        if params.num_jammers:
            roles.clear_jammer_packets(params, outcome)

    # The next slot is prepared and observed.
    if len(battery_j):
        energy_j = params.battery_capacity_j if slot == RESET else params.harvest_j
        battery.harvest_energy(params, energy_j, battery_j)
    if slot == RESET or not params.positions_last:
        if params.positions_supplied:
            placement.copy_supplied_positions(params, state.supplied, span, agents)
        else:
            placement.sample_positions(params, episode, slot + 1, streams, tables, agents)
            if params.has_layer_edges:
                placement.apply_layer_edges(params, tables, agents)
        if params.shadowing_db:
            placement.apply_shadowing(params, episode, slot + 1, streams, agents.path_gain, work)
    traffic.saturate_agents(agents.arrived)
    if params.traffic in (POISSON, BURST):
        traffic.sample_arrivals(params, episode, slot + 1, streams, agents.arrived)
    elif params.traffic != SATURATED:
        traffic.schedule_arrivals(
            params, episode, slot + 1, streams, state.supplied, span, agents.arrived
        )
    if params.deadline_slots > 1:
        queues.enqueue_packets(params, slot + 1, agents, state.arrival_slots[span])
    else:
        queues.hold_packets_for_one_slot(agents)
    features.compute_features(params, slot == RESET, state, span, agents, outcome)
    if params.fading_correlation:
        features.compute_gain_features(params, tables.noise_w, agents.path_gain, state.links, span)
    if params.observes_rates:
        observations.write_rates(params, tables, state, span, work, tile_observations)
    elif params.observes_feedback:
        feedback.write_feedback(
            params, tables, slot == RESET, state, span, work, outcome, tile_observations
        )
    else:
        observations.write_local(
            params, tables, state, span, scratch.wide_floats, work, tile_observations
        )
