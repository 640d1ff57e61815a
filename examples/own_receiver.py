"""A user-defined receiver: SIC that decodes at most two packets per sub-channel."""

import numpy as np

import gfnoma_env

SINR_THRESHOLD = 1.0  # 2^min_rate_bps_hz − 1
OUTAGE, SIC_DEPTH = map(gfnoma_env.FAILURE_CAUSES.index, ("outage", "sic_depth"))


def decode_two_packets(signals):
    power_w, subchannel = signals.received_power_w, signals.subchannel
    # [cell, i, j] compares agent j with agent i.
    is_neighbour = signals.transmitted[:, None] & (subchannel[:, None] == subchannel[..., None])
    is_stronger = is_neighbour & (power_w[:, None] > power_w[..., None])
    is_weaker = is_neighbour & (power_w[:, None] < power_w[..., None])
    sinr = power_w / ((is_weaker * power_w[:, None]).sum(-1) + signals.noise_w[subchannel])
    is_within_depth = is_stronger.sum(-1) < 2
    in_outage = is_within_depth & (sinr < SINR_THRESHOLD)
    is_blocked = (is_stronger & in_outage[:, None]).any(-1)
    is_tried = signals.decodable & is_within_depth & ~is_blocked
    failure = np.where(in_outage | is_blocked, OUTAGE, SIC_DEPTH)
    return is_tried & ~in_outage, sinr * is_tried, failure


if __name__ == "__main__":
    for receiver in ({"receiver": decode_two_packets}, {"max_sic_depth": 2}):
        config = gfnoma_env.scenario("sensor", arrival_rate=9, **receiver)
        actions = gfnoma_env.encode_actions(config, np.arange(12) % 3)
        print(
            gfnoma_env.evaluate(lambda o, a=actions: np.tile(a, (len(o), 1)), config, episodes=64)
        )
