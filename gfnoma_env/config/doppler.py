"""The fading correlation of a moving device, by Clarke's model."""

import math

import numpy as np

SPEED_OF_LIGHT_M_S = 299_792_458.0
_MIN_ASYMPTOTIC_ARGUMENT = 500
_ANGLES = np.linspace(0, math.pi, _MIN_ASYMPTOTIC_ARGUMENT, endpoint=False)


def compute_fading_correlation(speed_m_s: float, carrier_hz: float, slot_s: float) -> float:
    """Return |J₀(2π·v·f·T/c)|, to within 1e-7. The core package does not depend on SciPy."""
    x = 2 * math.pi * speed_m_s * carrier_hz * slot_s / SPEED_OF_LIGHT_M_S
    if x < _MIN_ASYMPTOTIC_ARGUMENT:  # The trapezoidal rule is exact for this periodic integrand.
        return abs(float(np.cos(x * np.sin(_ANGLES)).mean()))
    return abs(math.sqrt(2 / (math.pi * x)) * math.cos(x - math.pi / 4 - 1 / (8 * x)))
