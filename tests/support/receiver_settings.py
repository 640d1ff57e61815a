"""Overrides that enable each receiver, traffic and feedback setting, with picklable hooks."""

from gfnoma_env import Sampler


def decode_above_noise(signals):
    snr = signals.received_power_w / signals.noise_w[signals.subchannel]
    return signals.decodable & (snr > 1) & (signals.uniforms < 0.8), snr


def sample_near_arrivals(u, slot, distance_m):
    return u[..., 0] < 0.3 + 0.5 * (distance_m < 500) * (slot % 2)


OVERRIDES = {
    "antennas": {"num_antennas": 3, "combiner": "mrc", "pilot_length": 4, "max_sic_depth": 2},
    "pilots": {"num_pilots": 3, "redraw_positions": "episode", "speed_m_s": 100},
    "block_errors": {"rate_model": "fixed", "blocklength": 32, "noise_figure_db": 30},
    "periodic": {"traffic": "periodic", "period_slots": 3, "deadline_slots": 3},
    "age": {"reward": "age", "allow_idle": True, "circuit_power_w": 0.1},
    "feedback": {"observation": "feedback", "num_pilots": 2, "redraw_positions": "episode"}
    | {"placement": "uniform", "fading_correlation": 0.5, "layer_edges_m": (100, 200, 700)},
    "hooks": {"receiver": decode_above_noise, "traffic": Sampler(sample_near_arrivals)},
}
