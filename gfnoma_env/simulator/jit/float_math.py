"""Elementary functions as float32 series, which vectorise and give the same bits on any processor.

Each is accurate to about 3e-7, relative for the logarithms and `exp2`.
"""

import math

import numpy as np
from numpy import float32, int32

from gfnoma_env.simulator.jit.compiler import cpu_stage, stage

ZERO, HALF, ONE = float32(0), float32(0.5), float32(1)
LN_2 = float32(math.log(2))
LOG2_E = float32(1 / math.log(2))
_SQRT_HALF_BITS = int(float32(math.sqrt(0.5)).view(int32))


@stage
def log2(x: float32) -> float32:
    """log₂ of a positive normal number: its exponent, and artanh's series for the mantissa."""
    bits = float32(x).view(int32)
    exponent = int32(bits - _SQRT_HALF_BITS) >> 23
    mantissa = int32(bits - (exponent << 23)).view(float32)
    t = (mantissa - ONE) / (mantissa + ONE)
    t2 = t * t
    tail = float32(1 / 3) + t2 * (float32(1 / 5) + t2 * (float32(1 / 7) + t2 * float32(1 / 9)))
    return float32(int32(exponent)) + float32(2) * LOG2_E * (t + t * t2 * tail)


@stage
def log2_1p(x: float32) -> float32:
    """log₂(1 + x) for x ≥ 0, corrected for the rounding error of the sum."""
    total = ONE + x
    return log2(total) + LOG2_E * (x - (total - ONE)) / total


@cpu_stage
def floor(x: float32) -> float32:
    """⌊x⌋ as a float32."""
    return np.floor(x)


@stage
def exp2(x: float32) -> float32:
    """2^x, clipped to float32's normal range."""
    clipped = min(max(x, float32(-125)), float32(125))
    exponent = floor(clipped + HALF)
    y = (clipped - exponent) * LN_2
    tail = float32(1 / 24) + y * (float32(1 / 120) + y * (float32(1 / 720) + y * float32(1 / 5040)))
    series = ONE + y * (ONE + y * (HALF + y * (float32(1 / 6) + y * tail)))
    return series * int32((int32(exponent) + 127) << 23).view(float32)


@stage
def compute_unit_circle_point(u: float32) -> tuple[float32, float32]:
    """Return the cosine and sine of 2π(u − ½) for u in [0, 1], by the double-angle formulas."""
    x = float32(math.pi) * (u - HALF)
    x2 = x * x
    sine = cosine = ONE
    for order in (12, 10, 8, 6, 4, 2):
        sine = ONE - sine * x2 * float32(1 / (order * (order + 1)))
        cosine = ONE - cosine * x2 * float32(1 / (order * (order - 1)))
    sine *= x
    return cosine * cosine - sine * sine, float32(2) * sine * cosine
