"""What each of torch's pointwise operations does to one element.

A rule takes the operation's arguments in order: tensors as expressions, already in the dtype that
torch computes in, and all else as it is. The same rule serves the in-place form.
"""

import functools
import math
from collections.abc import Callable

import torch

from drlcli.jit.elementary import erf, exp, expm1, log, log1p, one_plus_exp, sigmoid, tanh
from drlcli.jit.expressions import (
    FLOATS,
    Expr,
    Operand,
    Unsupported,
    alike,
    apply,
    constant,
    fma,
    maximum,
    minimum,
    on_floats,
    sqrt,
    where,
)


def _divide(a: Expr, b: Operand, rounding_mode: str | None = None) -> Expr:
    if rounding_mode == "trunc":
        raise Unsupported
    return _floor_divide(a, b) if rounding_mode else a / b


def _remainder(a: Expr, b: Operand) -> Expr:
    if not isinstance(a, Expr) or a.dtype in FLOATS or isinstance(b, Expr) or b <= 0:
        raise Unsupported
    rest = apply("rem", a, b)
    return where(rest < 0, rest + b, rest)


def _floor_divide(a: Expr, b: Operand) -> Expr:
    inexact = _remainder(a, b).ne(0)
    return apply("div", a, b) - ((a < 0) & inexact).to(a.dtype)


def _power(x: Operand, exponent: Operand) -> Expr:
    if isinstance(x, Expr) and exponent in _POWERS:
        return _POWERS[exponent](x)
    return on_floats("pow", x, exponent)


_POWERS: dict[Operand, Callable[[Expr], Expr]] = {
    1: lambda x: x,
    2: lambda x: x * x,
    3: lambda x: x * x * x,
    0.5: sqrt,
    -0.5: lambda x: 1 / sqrt(x),
    -1: lambda x: 1 / x,
    -2: lambda x: 1 / (x * x),
}


def _clamp(x: Expr, low: Operand | None, high: Operand | None) -> Expr:
    x = x if low is None else maximum(x, low)
    return x if high is None else minimum(x, high)


def _lerp(start: Expr, end: Expr, weight: Operand) -> Expr:
    """From the nearer end, so that a weight of 1 gives `end` exactly."""
    weight = constant(weight, start.dtype)
    near = abs(weight) < 0.5
    return fma(where(near, weight, weight - 1), end - start, where(near, start, end))


def _rounding(how: str) -> Callable[[Expr], Expr]:
    return lambda x: apply(how, x) if x.dtype in FLOATS else x


def _sign(x: Expr) -> Expr:
    return x if x.dtype == torch.bool else (x > 0).to(x.dtype) - (x < 0).to(x.dtype)


def _hypot(a: Expr, b: Expr) -> Expr:
    if a.dtype != torch.float32:
        raise Unsupported
    x, y = a.to(torch.float64), b.to(torch.float64)
    infinite = abs(a).eq(math.inf) | abs(b).eq(math.inf)
    return where(infinite, math.inf, sqrt(x * x + y * y).to(a.dtype))


def _nan_to_num(x: Expr, nan: float | None, high: float | None, low: float | None) -> Expr:
    if x.dtype not in FLOATS:
        return x
    largest = torch.finfo(x.dtype).max
    finite = where(x.eq(math.inf), largest if high is None else high, x)
    finite = where(x.eq(-math.inf), -largest if low is None else low, finite)
    return where(x.isnan(), nan or 0, finite)


def _softplus_backward(grad: Expr, x: Expr, beta: float, threshold: float) -> Expr:
    z = exp(x * beta)
    return where(x * beta > threshold, grad, grad * z / (z + 1))


def _mish_backward(grad: Expr, x: Expr) -> Expr:
    gate = tanh(log1p(exp(x)))
    return grad * (gate + x * sigmoid(x) * (1 - gate * gate))


def _elu_backward(
    grad: Expr, alpha: float, scale: float, input_scale: float, is_result: bool, x: Expr
) -> Expr:
    slope = x + alpha * scale if is_result else exp(x * input_scale) * (alpha * scale)
    return where(x > 0, grad * scale, grad * input_scale * slope)


_GELU_SCALE, _GELU_CUBIC = math.sqrt(2 / math.pi), 0.044715


def _normal_cdf(x: Expr, approximate: str) -> Expr:
    if approximate == "tanh":
        return 0.5 * (1 + tanh(_GELU_SCALE * (x + _GELU_CUBIC * (x * x * x))))
    return 0.5 * (1 + erf(x * math.sqrt(0.5)))


def _gelu_backward(grad: Expr, x: Expr, approximate: str) -> Expr:
    cdf = _normal_cdf(x, approximate)
    if approximate == "tanh":
        density = 2 * cdf * (1 - cdf) * _GELU_SCALE * (1 + 3 * _GELU_CUBIC * (x * x))
    else:
        density = exp(-0.5 * x * x) * (1 / math.sqrt(2 * math.pi))
    return grad * (cdf + x * density)


def _xlogy(x: Operand, y: Operand) -> Expr:
    x, y = alike(x, y)
    return where(x.eq(0) & ~y.isnan(), 0, x * log(y))


def _logaddexp(a: Expr, b: Expr) -> Expr:
    both_infinite = a.eq(b) & abs(a).eq(math.inf)
    return where(both_infinite, a, maximum(a, b) + log1p(exp(-abs(a - b))))


def _log_sigmoid_backward(grad: Expr, x: Expr, z: Expr) -> Expr:
    """`z` is exp(−|x|), from the forward pass."""
    return grad * where(x < 0, 1 - z / (1 + z), z / (1 + z))


ARITHMETIC: dict[str, Callable[..., Expr]] = {
    "add": lambda a, b, alpha: a + b * alpha,
    "sub": lambda a, b, alpha: a - b * alpha,
    "rsub": lambda a, b, alpha: b - a * alpha,
    "mul": lambda a, b: a * b,
    "div": _divide,
    "remainder": _remainder,
    "floor_divide": _floor_divide,
    "addcmul": lambda x, a, b, factor: x + a * factor * b,
    "addcdiv": lambda x, a, b, factor: x + a * factor / b,
    "neg": lambda x: -x,
    "abs": abs,
    "sign": _sign,
    "sgn": _sign,
    "reciprocal": lambda x: 1 / x,
    "sqrt": sqrt,
    "rsqrt": lambda x: 1 / sqrt(x),
    "pow": _power,
    "hypot": _hypot,
    "lerp": _lerp,
    "floor": _rounding("floor"),
    "ceil": _rounding("ceil"),
    "trunc": _rounding("trunc"),
    "round": _rounding("roundeven"),
    "maximum": maximum,
    "minimum": minimum,
    "clamp": _clamp,
    "clamp_min": maximum,
    "clamp_max": minimum,
    "where": where,
    "masked_fill": lambda x, mask, filling: where(mask, filling, x),
    "nan_to_num": _nan_to_num,
    "bitwise_and": lambda a, b: a & b,
    "bitwise_or": lambda a, b: a | b,
    "bitwise_xor": lambda a, b: a ^ b,
    "bitwise_not": lambda x: ~x,
    "exp": exp,
    "expm1": expm1,
    "log": log,
    "log1p": log1p,
    "xlogy": _xlogy,
    "logaddexp": _logaddexp,
    "log_sigmoid_backward": _log_sigmoid_backward,
    **{
        name: functools.partial(on_floats, name) for name in ("exp2", "log2", "log10", "sin", "cos")
    },
    "erf": erf,
    "atanh": lambda x: 0.5 * (log1p(x) - log1p(-x)),
    "tanh": tanh,
    "tanh_backward": lambda grad, y: grad * fma(-y, y, 1),
    "sigmoid": sigmoid,
    "sigmoid_backward": lambda grad, y: grad * (1 - y) * y,
    "relu": lambda x: maximum(x, 0),
    "threshold_backward": lambda grad, x, threshold: where(x <= threshold, 0, grad),
    "hardtanh": _clamp,
    "hardtanh_backward": lambda grad, x, low, high: where((x <= low) | (x >= high), 0, grad),
    "leaky_relu": lambda x, slope: where(x > 0, x, x * slope),
    "leaky_relu_backward": lambda grad, x, slope, _: where(x > 0, grad, grad * slope),
    "softplus": lambda x, beta, most: where(x * beta > most, x, log1p(exp(x * beta)) / beta),
    "softplus_backward": _softplus_backward,
    "silu": lambda x: x / one_plus_exp(-x),
    "silu_backward": lambda grad, x: grad * sigmoid(x) * (1 + x * (1 - sigmoid(x))),
    "mish": lambda x: x * tanh(log1p(exp(x))),
    "mish_backward": _mish_backward,
    "elu": lambda x, a, scale, inner: where(x <= 0, expm1(x * inner) * (a * scale), x * scale),
    "celu": lambda x, a: where(x <= 0, expm1(x / a) * a, x),
    "elu_backward": _elu_backward,
    "gelu": lambda x, approximate: x * _normal_cdf(x, approximate),
    "gelu_backward": _gelu_backward,
}

COMPARISONS: dict[str, Callable[..., Expr]] = {
    "eq": Expr.eq,
    "ne": Expr.ne,
    "lt": Expr.__lt__,
    "le": Expr.__le__,
    "gt": Expr.__gt__,
    "ge": Expr.__ge__,
    "isnan": Expr.isnan,
    "isinf": lambda x: abs(x).eq(math.inf),
}

LOGIC: dict[str, Callable[..., Expr]] = {
    "logical_and": Expr.__and__,
    "logical_or": Expr.__or__,
    "logical_xor": Expr.__xor__,
    "logical_not": Expr.__invert__,
}
