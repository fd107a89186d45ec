"""exp, log and their kin for float32, in arithmetic that vectorises, to within a few last bits."""

import math
from collections.abc import Sequence

import torch

from drlcli.jit.expressions import Expr, Unsupported, apply, fma, maximum, minimum, where

_LOG_2_HIGH = 0.693359375
"""So short that its product with an exponent is exact."""
_LOG_2_LOW = math.log(2) - _LOG_2_HIGH
_ROUNDER, _ROUNDER_BITS = 1.5 * 2**23, 0x4B400000
"""Adding it rounds a number to an integer, which is then the sum's low bits."""
_ROOT_HALF_BITS = 0x3F3504F3
_TANH_ABOVE = 1, 0.133839801, 3.49899614e-3, 2.06612658e-5, 1.34198261e-8
_TANH_BELOW = 1, 0.467173010, 2.58902069e-2, 3.29103874e-4, 7.80473101e-7
"""Polynomials in x², whose ratio is a minimax fit to tanh(x)/x up to 9, to within 2.2e-8 of it."""


def _single(x: Expr) -> Expr:
    if x.dtype != torch.float32:
        raise Unsupported
    return x


def _polynomial(x: Expr, coefficients: Sequence[float]) -> Expr:
    """Σ cᵢxⁱ."""
    *rest, last_but_one, last = coefficients
    total = fma(x, last, last_but_one)
    for coefficient in reversed(rest):
        total = fma(total, x, coefficient)
    return total


def _reduced(x: Expr) -> tuple[Expr, Expr]:
    """n and eʳ − 1, where x = n·log 2 + r."""
    shifted = fma(_single(x), 1 / math.log(2), _ROUNDER)
    n = shifted - _ROUNDER
    r = fma(n, -_LOG_2_LOW, fma(n, -_LOG_2_HIGH, x))
    series = _polynomial(r, [1 / math.factorial(k) for k in range(2, 8)])
    return shifted.bits_as(torch.int32) - _ROUNDER_BITS, fma(r * r, series, r)


def _two_to(n: Expr) -> Expr:
    return ((n + 127) << 23).bits_as(torch.float32)


def exp(x: Expr) -> Expr:
    if x.dtype == torch.float64:
        return apply("exp", x)
    vanishes = x < -104  # as masked logits do; an underflow would take a hundred cycles
    n, rest = _reduced(where(vanishes, 0, minimum(x, 89)))
    half = n >> 1  # 2ⁿ itself may be out of range
    return where(vanishes, 0, (rest + 1) * _two_to(half) * _two_to(n - half))


def _moderate_expm1(x: Expr) -> Expr:
    n, rest = _reduced(minimum(maximum(x, -20), 20))
    scale = _two_to(n)
    return fma(scale, rest, scale - 1)


def expm1(x: Expr) -> Expr:
    return where(x > 20, exp(x), _moderate_expm1(x))


def tanh(x: Expr) -> Expr:
    x = minimum(maximum(_single(x), -9), 9)
    ratio = x * _polynomial(x * x, _TANH_ABOVE) / _polynomial(x * x, _TANH_BELOW)
    return minimum(maximum(ratio, -1), 1)


def one_plus_exp(x: Expr) -> Expr:
    """Quicker than `exp`, as underflow does not show. It overflows from 88.4 on, not 88.7."""
    if x.dtype == torch.float64:
        return 1 + exp(x)
    n, rest = _reduced(minimum(maximum(x, -20), 89))
    return fma(rest + 1, _two_to(n), 1)


def sigmoid(x: Expr) -> Expr:
    return 1 / one_plus_exp(-x)


def log(x: Expr) -> Expr:
    """x = m·2ⁿ with m near 1, and log m = 2·artanh s with s = (m − 1)/(m + 1)."""
    if x.dtype == torch.float64:
        return apply("log", x)
    subnormal = _single(x) < 2.0**-126
    bits = where(subnormal, x * 2.0**23, x).bits_as(torch.int32)
    exponent = (bits - _ROOT_HALF_BITS) >> 23
    m = (bits - (exponent << 23)).bits_as(torch.float32)
    n = where(subnormal, exponent - 23, exponent).to(torch.float32)
    s = (m - 1) / (m + 1)
    log_m = s * _polynomial(s * s, [2 / k for k in (1, 3, 5, 7, 9)])
    finite = fma(n, _LOG_2_HIGH, fma(n, _LOG_2_LOW, log_m))
    special = where(x.eq(0), -math.inf, where(x < 0, math.nan, x))
    return where((x > 0) & (x < math.inf), finite, special)


def log1p(x: Expr) -> Expr:
    """The quotient undoes the rounding of 1 + x (Goldberg 1991, theorem 4)."""
    u = 1 + x
    return where(u.eq(1) | u.eq(math.inf), x, log(u) * (x / (u - 1)))


def log_sigmoid(x: Expr) -> Expr:
    return minimum(x, 0) - log1p(exp(-abs(x)))


def erf(x: Expr) -> Expr:
    """Taylor's series near 0, and Abramowitz and Stegun's 7.1.26 beyond."""
    terms = [2 / math.sqrt(math.pi) * (-1) ** k / math.factorial(k) / (2 * k + 1) for k in range(8)]
    t = 1 / fma(abs(_single(x)), 0.3275911, 1)
    fit = _polynomial(t, [0.254829592, -0.284496736, 1.421413741, -1.453152027, 1.061405429])
    far = 1 - t * fit * exp(-x * x)
    return where(abs(x) < 0.75, x * _polynomial(x * x, terms), where(x < 0, -far, far))
