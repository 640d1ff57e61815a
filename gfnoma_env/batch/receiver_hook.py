"""The arguments and results of a user-defined receiver."""

from typing import NamedTuple

import numpy as np

from gfnoma_env import validation
from gfnoma_env.batch.results import view_outcome_fields
from gfnoma_env.config.constants import FAILURE_CAUSES
from gfnoma_env.errors import InputError
from gfnoma_env.simulator import buffers
from gfnoma_env.simulator.buffers import OutcomeBlocks
from gfnoma_env.simulator.engine import Engine
from gfnoma_env.simulator.parameters import OUTAGE
from gfnoma_env.simulator.stages.receiver import MAX_SINR


class Transmissions(NamedTuple):
    """One slot's signals, as the `receiver` function gets them.

    The function returns `(decoded, sinr)` or `(decoded, sinr, failure)`, each of shape
    `[cells, agents]`. `failure` gives each failed packet's index in `FAILURE_CAUSES`, and is
    "outage" by default. The arrays here have that shape too, unless stated, and are copies.

    Attributes:
        transmitted: The agent transmits.
        decodable: It transmits and is not a jammer. Only these agents can be decoded.
        subchannel: Its sub-channel, or −1 if it does not transmit.
        pilot: Its pilot index; 0 without `num_pilots`.
        power_w: Its transmit power, or 0.
        received_power_w: Its received power, summed over the antennas.
        channel: Its complex channel in √W, `[cells, agents, antennas]`, which includes the transmit
            power and the path gain. With one antenna it is real.
        noise_w: The noise power per antenna on each sub-channel, `[subchannels]`.
        uniforms: A uniform random number in (0, 1), which the seed determines.
    """

    transmitted: np.ndarray
    decodable: np.ndarray
    subchannel: np.ndarray
    pilot: np.ndarray
    power_w: np.ndarray
    received_power_w: np.ndarray
    channel: np.ndarray
    noise_w: np.ndarray
    uniforms: np.ndarray


def call_receiver(engine: Engine, dry_run: OutcomeBlocks, uniforms: np.ndarray) -> None:
    """Call the receiver on a dry run's transmissions, and supply its results to the kernel."""
    config, shape = engine.config, engine.shape
    assert config.receiver
    outcome = view_outcome_fields(dry_run, shape)
    decodable = outcome.transmitted.copy()
    decodable[:, config.num_primary + config.num_devices :] = False
    parts = engine.state.supplied[buffers.SUPPLIED_CHANNEL_ROW :]
    result = config.receiver(
        Transmissions(
            transmitted=outcome.transmitted.copy(),
            decodable=decodable.copy(),
            subchannel=outcome.subchannel.copy(),
            pilot=outcome.pilot.copy(),
            power_w=outcome.power_w.astype(float),
            received_power_w=outcome.received_power_w.astype(float),
            channel=parts.T.astype(float, order="C").view(complex).reshape(*shape, -1),
            noise_w=np.array(config.noise_w),
            uniforms=uniforms,
        )
    )
    if not isinstance(result, tuple) or len(result) not in (2, 3):
        allowed = "a tuple (decoded, sinr) or (decoded, sinr, failure)"
        raise InputError(
            f"The receiver function must return {allowed}, not {type(result).__name__}."
        )
    decoded = validation.validate_callback_flags("receiver (decoded)", result[0], shape)
    if (is_invalid := decoded & ~decodable).any():
        cell, agent = np.argwhere(is_invalid)[0]
        raise InputError(
            f"The receiver function decoded {config.agents[agent]} in cell {cell}, which did not "
            "transmit or is a jammer. Combine the result with `decodable`."
        )
    sinr = validation.validate_callback_result("receiver (sinr)", result[1], shape, 0, np.inf)
    failure = np.full(shape, OUTAGE)
    if len(result) == 3:
        last = len(FAILURE_CAUSES) - 1
        failure = validation.validate_callback_result(
            "receiver (failure)", result[2], shape, 0, last
        )
    supplied = buffers.view_supplied_packets((engine.state.supplied,), slice(None))
    supplied.sinr[:] = np.minimum(sinr, MAX_SINR).ravel()
    supplied.failure[:] = np.where(decoded, 0, np.where(failure >= 1, failure, OUTAGE)).ravel()
