"""From a recorded call to statements, by the tables in `rules/`."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

import torch

from drlcli.jit.expressions import (
    DTYPES,
    LIBM,
    Expr,
    Unsupported,
    computed_as,
    constant,
    load,
    nodes,
)
from drlcli.jit.recording import Call
from drlcli.jit.rules import RULES
from drlcli.jit.rules.pointwise import ARITHMETIC, COMPARISONS, LOGIC
from drlcli.jit.statements import Assign, Block, Product, Target
from drlcli.jit.views import View

_MASKS = "condition", "mask"
_CONSTANTS = "eye", "linspace", "logspace"
_MOST_CALLS_TO_LIBM = 2048
"""It takes one element at a time, so torch is quicker for more."""
_signature = functools.cache(inspect.signature)


def lower(call: Call, target: Target) -> list[Assign | Product | Call]:
    """The statements that do what `call` does, or else the call itself, for torch to run."""
    block = Block(target)
    try:
        _lower(block, call)
    except Unsupported:
        return [call]
    return [*block.statements]


def _lower(block: Block, call: Call) -> None:
    schema = call.op._schema
    if call.op.namespace != "aten" or any(each.is_out for each in schema.arguments):
        raise Unsupported
    if any(view.dtype not in DTYPES for view in call.inputs + call.outputs):
        raise Unsupported
    if schema.is_mutable and _overwrites_its_input(call):
        raise Unsupported
    name = call.op._opname.removesuffix("_")
    arguments = {
        each.name: call.args[at]
        if at < len(call.args)
        else call.kwargs.get(each.name, _default(each))
        for at, each in enumerate(schema.arguments)
    }
    if rule := RULES.get(f"{name}.{call.op._overloadname}") or RULES.get(name):
        _apply(rule, block, call.result, *arguments.values())
    elif name in LOGIC:
        truths = (load(view).to(torch.bool) for view in call.inputs)
        block.assign(call.result, _apply(LOGIC[name], *truths))
    elif name in COMPARISONS:
        dtype = _common_dtype(*arguments.values())
        sides = (_operand(each, dtype, exact=True) for each in arguments.values())
        block.assign(call.result, _apply(COMPARISONS[name], *sides))
    elif name in ARITHMETIC:
        dtype = call.result.dtype
        if schema.is_mutable and "other" in arguments:  # x += y is worked out in the wider dtype
            dtype = _common_dtype(arguments["self"], arguments["other"])
        elif schema.is_mutable and {view.dtype for view in call.inputs} - {dtype, torch.bool}:
            raise Unsupported
        if dtype == torch.bfloat16 and name == "nan_to_num":  # its limits are not float32's
            raise Unsupported
        operands = (
            load(given) if key in _MASKS else _operand(given, dtype)
            for key, given in arguments.items()
        )
        result = _apply(ARITHMETIC[name], *operands)
        if call.result.numel > _MOST_CALLS_TO_LIBM and any(n.op in LIBM for n in nodes(result)):
            raise Unsupported
        block.assign(call.result, result)
    elif name in _CONSTANTS and not call.inputs:
        block.assign(call.result, load(View.of(call.op(*call.args, **call.kwargs))))
    else:
        raise Unsupported


def _default(argument: Any) -> Any:
    return argument.default_value if argument.has_default_value() else None


def _apply(rule: Callable[..., Any], *arguments: Any) -> Any:
    try:
        _signature(rule).bind(*arguments)
    except TypeError:  # another overload, as is round(x, decimals=2)
        raise Unsupported from None
    return rule(*arguments)


def _overwrites_its_input(call: Call) -> bool:
    """In such a way that the order of the elements would matter."""
    if not call.inputs:
        return True
    out, *others = call.inputs
    repeats = any(size > 1 and stride == 0 for size, stride in out.dims)
    pointwise = torch.Tag.pointwise in call.op.tags
    return repeats or any(out.overlaps(each) and not (pointwise and each == out) for each in others)


def _common_dtype(*operands: View | float) -> torch.dtype:
    a, b = (
        torch.empty((1,) if each.shape else (), dtype=each.dtype)
        if isinstance(each, View)
        else each
        for each in (operands[0], operands[-1])
    )
    dtype: torch.dtype = torch.result_type(a, b)
    if dtype not in DTYPES:
        raise Unsupported
    return dtype


def _operand(given: Any, dtype: torch.dtype, exact: bool = False) -> Expr | Any:
    """A number stays one, for its rule to look at, unless its `exact` value in `dtype` matters."""
    if isinstance(given, View):
        return load(given).to(dtype).to(computed_as(dtype))
    if isinstance(given, complex):
        raise Unsupported
    return constant(given, dtype).to(computed_as(dtype)) if exact else given
