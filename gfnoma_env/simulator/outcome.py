"""The per-agent result of one slot."""

from typing import NamedTuple

from numpy import bool_, float32, int32
from numpy.typing import NDArray


class Outcome(NamedTuple):
    """The result of one slot. Each field has shape `[cells, agents]`.

    Attributes:
        has_packet: The agent had a packet to send. Always true for primary users and jammers.
        transmitted: It transmitted on `subchannel` at `power_w`.
        decoded: The base station decoded its packet.
        rate_bps: Its rate, or 0 if it was not decoded.
        sinr: Its linear SINR, or 0 if the receiver did not attempt to decode it.
        power_w: Its transmit power, or 0.
        received_power_w: Transmit power × path gain × |h|², summed over the antennas.
        subchannel: Its sub-channel, or −1 if it did not transmit.
        layer: Its distance layer, from 0 at the base station.
        distance_m: Its distance from the base station.
        arrived: A packet arrived for this slot, whether or not the queue had room.
        overflowed: That packet was dropped because the queue was full.
        expired: Its oldest packet reached its deadline and was dropped at the end of this slot.
        age_slots: The number of earlier slots that its oldest packet had waited.
        pilot: Its pilot index; 0 if it did not transmit, and without `num_pilots`.
        failure: Why its transmission failed, as an index into `FAILURE_CAUSES`; 0 if it was
            decoded, did not transmit, or is a jammer.
    """

    has_packet: NDArray[bool_]
    transmitted: NDArray[bool_]
    decoded: NDArray[bool_]
    rate_bps: NDArray[float32]
    sinr: NDArray[float32]
    power_w: NDArray[float32]
    received_power_w: NDArray[float32]
    subchannel: NDArray[int32]
    layer: NDArray[int32]
    distance_m: NDArray[float32]
    arrived: NDArray[bool_]
    overflowed: NDArray[bool_]
    expired: NDArray[bool_]
    age_slots: NDArray[int32]
    pilot: NDArray[int32]
    failure: NDArray[int32]
