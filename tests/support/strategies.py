"""Hypothesis strategies for settings that are valid together."""

import dataclasses

from hypothesis import strategies as st

from gfnoma_env import Config

LEVELS_W = (0.002, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.9)


@st.composite
def configs(draw, max_devices=200):
    def choose(*values):
        return draw(st.sampled_from(values))

    devices = draw(st.integers(1, 12) | st.integers(1, max_devices))
    subchannels, layers = draw(st.integers(1, 6) | st.integers(1, 60)), draw(st.integers(1, 6))
    reward = choose("throughput", "paper", "packets", "energy_efficiency", "fair")
    primaries = 0 if reward == "paper" else min(choose(0, 0, 1, 3), subchannels)
    jammers = choose(0, 0, 1, 2)

    def make_lists(count, values):
        return st.lists(values, min_size=count, max_size=count)

    distances_m = None
    if choose(False, False, True):
        distances_m = draw(
            make_lists(devices + primaries + jammers, st.integers(2, 40).map(lambda k: 25 * k))
        )
    redraw, fading = choose("slot", "episode"), choose("rayleigh", "rayleigh", "none")
    traffic, battery_j = choose("saturated", "poisson", "burst"), choose(None, None, 0.01, 0.025)
    correlated = fading == "rayleigh" and (distances_m or redraw == "episode")
    levels = st.sampled_from(LEVELS_W)
    return Config(
        num_devices=devices,
        num_subchannels=subchannels,
        num_layers=layers,
        num_primary=primaries,
        num_jammers=jammers,
        placement=choose("layered", "uniform"),
        redraw_positions=redraw,
        distances_m=distances_m,
        min_distance_m=choose(10, 1, 100),
        path_loss_exponent=choose(4, 2, 3.76, 5.5),
        carrier_hz=choose(10e6, 2.4e9),
        path_gain_1m_db=choose(None, -8.1, 0),
        shadowing_db=choose(0, 0, 8),
        fading=fading,
        fading_correlation=choose(0, 0.5, 0.9) if correlated else 0,
        noise_dbm=draw(st.integers(-150, -70) | make_lists(subchannels, st.integers(-120, -80))),
        subchannel_bandwidth_hz=choose(10e3, 3750, 1e6),
        power_levels_w=draw(st.lists(levels, min_size=1, max_size=8, unique=True)),
        power_pool_w=draw(make_lists(layers, levels)) if choose(False, False, True) else None,
        max_subchannel_power_w=choose(None, 1.0, 2.5),
        min_rate_bps_hz=choose(1.01, 0, 0.05, 2.01),
        access=choose("noma", "noma", "oma", "collision"),
        sic_residual=choose(0, 0, 0.01, 1),
        blocklength=choose(None, None, 200),
        traffic=traffic,
        arrival_rate=None if traffic == "saturated" else devices * choose(0.3, 0, 0.05, 2),
        queue_size=choose(1, 2, 4),
        deadline_slots=choose(1, 1, 2, 5),
        battery_j=battery_j,
        harvest_w=choose(0, 0.03, 0.4) if battery_j else 0,
        energy_price=choose(0, 0.04),
        allow_idle=draw(st.booleans()),
        reward=reward,
        reward_sharing=choose("shared", "individual"),
        observation=choose("local", "local", "rates"),
        max_cycles=choose(7, 1, 10),
    )


@st.composite
def extended_configs(draw, max_devices=40):
    """Add the settings of the receiver, packets, traffic and feedback to `configs`."""

    def choose(*values):
        return draw(st.sampled_from(values))

    base = draw(configs(max_devices))
    settings = dataclasses.asdict(base) | {"circuit_power_w": choose(0, 0.05)}
    settings["num_subchannels"] = count = max(
        min(base.num_subchannels, choose(1, 2, 60)), base.num_primary
    )
    settings["noise_dbm"] = (
        base.noise_dbm[:count] if isinstance(base.noise_dbm, tuple) else base.noise_dbm
    )
    settings["max_subchannel_power_w"] = choose(None, None, 2.5)
    if base.fading == "rayleigh":
        settings |= {"num_antennas": choose(2, 1, 4, 7), "combiner": choose("mmse", "mrc")}
    if base.access == "noma":
        settings |= {
            "num_pilots": choose(None, 1, 3, 12),
            "max_sic_depth": choose(None, None, 1, 3),
        }
        settings["pilot_length"] = choose(None, 12, 100) if base.fading == "rayleigh" else None
    if base.min_rate_bps_hz:
        settings |= {"rate_model": choose("adaptive", "fixed"), "blocklength": choose(None, 8, 200)}
    if choose(False, False, True):
        settings |= {"traffic": "periodic", "period_slots": choose(1, 3), "arrival_rate": None}
    if choose(False, False, True):
        settings |= {"noise_dbm": Config.noise_dbm, "noise_figure_db": choose(5, 30)}
    if base.fading_correlation and choose(False, True):
        settings |= {"fading_correlation": Config.fading_correlation, "speed_m_s": choose(0.5, 30)}
    if base.num_layers > 1 and choose(False, True):
        fractions = [k / base.num_layers for k in range(1, base.num_layers)]
        settings["layer_edges_m"] = [1000 * fraction**0.5 for fraction in fractions]
    settings["reward"] = base.reward if base.num_primary else choose(base.reward, "age")
    settings["observation"] = choose(base.observation, "feedback")
    return Config(**settings)
