"""The named scenarios. A scenario's version changes when its dynamics do."""

from types import MappingProxyType
from typing import Any, NamedTuple

from gfnoma_env import validation
from gfnoma_env.config.schema import RESOLVER, SETTINGS, Config

MAX_OVERRIDE_POWER_W = 10


class Scenario(NamedTuple):
    """A named `Config`, a one-line summary, and the version in its registered ids."""

    config: Config
    summary: str
    version: int = 0


# Identical devices without an index, which can coordinate only through the receiver's feedback.
_FEEDBACK_CELL = Config(
    placement="uniform",
    redraw_positions="episode",
    max_subchannel_power_w=None,
    min_rate_bps_hz=2,
    allow_idle=True,
    observation="feedback",
)

SCENARIOS = MappingProxyType(
    {
        "layered": Scenario(Config(), "The paper's cell, with an exact optimum"),
        "paper": Scenario(
            Config(reward="paper", observation="rates"),
            "The same cell with the paper's reward and observation",
        ),
        "poisson": Scenario(
            Config(
                num_devices=64,
                placement="uniform",
                redraw_positions="episode",
                traffic="poisson",
                arrival_rate=16,
                min_rate_bps_hz=2,
                max_subchannel_power_w=None,
                allow_idle=True,
            ),
            "Overloaded random access, with unknown active devices",
        ),
        "sensor": Scenario(
            Config(
                num_devices=12,
                num_subchannels=3,
                redraw_positions="episode",
                noise_dbm=-85,
                traffic="poisson",
                arrival_rate=3,
                queue_size=4,
                deadline_slots=8,
                fading_correlation=0.9,
                battery_j=0.018,
                harvest_w=0.03,
                allow_idle=True,
                reward="packets",
            ),
            "Opportunistic transmission with energy harvesting",
        ),
        "massive": Scenario(
            Config(
                num_devices=1024,
                num_subchannels=48,
                subchannel_bandwidth_hz=3750,
                placement="uniform",
                redraw_positions="episode",
                path_gain_1m_db=-8.1,
                path_loss_exponent=3.76,
                shadowing_db=8,
                noise_dbm=-133.3,
                power_levels_w=(0.002, 0.01, 0.05, 0.2),
                max_subchannel_power_w=None,
                min_rate_bps_hz=2,
                traffic="burst",
                arrival_rate=64,
                queue_size=2,
                deadline_slots=16,
                allow_idle=True,
                reward="packets",
            ),
            "A burst from 1,024 NB-IoT devices",
        ),
        "semi": Scenario(
            Config(
                num_devices=2,
                num_primary=1,
                num_subchannels=2,
                distances_m=(200, 150, 600),
                power_levels_w=(0.1, 0.4, 0.8),
                min_rate_bps_hz=2,
                energy_price=0.04,
                allow_idle=True,
            ),
            "Semi-grant-free access as a leader-follower game",
        ),
        "jammer": Scenario(
            Config(
                num_devices=2,
                num_jammers=1,
                num_subchannels=3,
                distances_m=(200, 400, 200),
                power_levels_w=(0.1, 0.9),
                noise_dbm=(-90, -85, -80),
            ),
            "A zero-sum game against a jammer, with a mixed equilibrium",
        ),
        "anonymous": Scenario(
            _FEEDBACK_CELL.replace(
                num_devices=8,
                num_subchannels=4,
                power_levels_w=(0.01, 0.03, 0.1, 0.3, 0.9),
                noise_dbm=-100,
                reward="packets",
            ),
            "Symmetry breaking: form NOMA groups in an unknown topology",
        ),
        "freshness": Scenario(
            _FEEDBACK_CELL.replace(
                num_devices=16,
                num_subchannels=1,
                power_levels_w=(0.01, 0.1, 0.9),
                noise_dbm=-100,
                reward="age",
                max_cycles=200,
            ),
            "Age of information: take turns without a schedule",
        ),
        "factory": Scenario(
            _FEEDBACK_CELL.replace(
                num_devices=20,
                num_subchannels=1,
                num_antennas=4,
                num_pilots=4,
                cell_radius_m=100,
                path_loss_exponent=3,
                path_gain_1m_db=-43.01,
                power_levels_w=(0.002, 0.02, 0.2),
                traffic="periodic",
                period_slots=8,
                deadline_slots=8,
                rate_model="fixed",
                blocklength=128,
                reward="packets",
                max_cycles=200,
            ),
            "Periodic traffic with deadlines: reserve a pilot and a phase",
        ),
    }
)


def scenario(base: str | Config = "layered", /, **settings: Any) -> Config:
    """Return the `Config` of a scenario, with `settings` overridden.

    Args:
        base: A name in `SCENARIOS`, or a `Config`.
        **settings: New values by field name, as for `Config.replace`.

    Raises:
        InputError: If a name, a value or their combination is invalid, or if `power_levels_w` or
            `power_pool_w` introduces a power above 10 W, which is probably in dBm.

    Warns:
        NoEffectWarning: If the resulting config ignores one of `settings`.
    """
    base = validation.Choice(SCENARIOS, Config, "a Config")("scenario", base)
    base_config = base if isinstance(base, Config) else SCENARIOS[base].config
    if not settings:
        return base_config
    _validate_power_units(base_config, settings)
    config = base_config.replace(**settings)
    RESOLVER.warn_no_effect(base_config, config, settings)
    return config


def _validate_power_units(base: Config, settings: dict[str, Any]) -> None:
    """Reject powers above `MAX_OVERRIDE_POWER_W`, except those that `base` already has."""
    for stem in ("power_levels", "power_pool"):
        name = f"{stem}_w"
        if settings.get(name) is None:
            continue
        powers_w = set(SETTINGS[name].validator(name, settings[name]))
        new_powers_w = powers_w.difference(base.power_levels_w, base.powers_w)
        if max(new_powers_w, default=0) > MAX_OVERRIDE_POWER_W:
            allowed = (
                f"in watts, at most {MAX_OVERRIDE_POWER_W} W. Give powers in dBm, and any higher "
                f"power, as {stem}_dbm (23 dBm is 0.2 W, and 43 dBm is 20 W)"
            )
            raise validation.make_value_error(name, settings[name], allowed)
