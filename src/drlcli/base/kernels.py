"""`@kernel`: a numba function, cached on disk."""

import functools
import hashlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, cast

import numba
from llvmlite import ir
from numba.core import event
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys
from numba.extending import intrinsic

from drlcli.base.cache import cache_dir
from drlcli.base.errors import say

_NO_C_WRAPPER: dict[str, Any] = {"no_cfunc_wrapper": True}  # unused, and slow to compile


@functools.cache
def _kernel_cache() -> str:
    # numba only watches a kernel's own file, and would miss an edit to a kernel that it calls.
    # Constants are built in too, so a kernel takes them only from files that hold kernels.
    sources = (path.read_bytes() for path in sorted(Path(__file__).parents[1].rglob("*.py")))
    digest = hashlib.sha256(b"".join(source for source in sources if b"kernel\ndef " in source))
    digest.update(Path(__file__).read_bytes())
    return str(cache_dir("kernels") / digest.hexdigest()[:16])


class _Announcer(event.Listener):
    """Says once why the run is not starting yet."""

    said = False

    def on_start(self, compilation: event.Event) -> None:
        if not self.said and compilation.data["dispatcher"].__module__.startswith("drlcli."):
            self.said = True
            say("Compiling kernels. This takes a few seconds, on first use only.")

    def on_end(self, compilation: event.Event) -> None:
        pass


event.register("numba:compile", _Announcer())


class _Cache(FunctionCache):
    def load_overload(self, sig: Any, target_context: Any) -> Any:
        # numba would first import its whole compiler, and scipy, which is a sixth of a short run.
        rtsys.initialize(target_context)
        try:
            return self._load_overload(sig, target_context)
        except Exception:  # a damaged pickle can raise anything
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(OSError):  # the disk is full, and the kernel works all the same
            super().save_overload(sig, data)


def _compile[Function: Callable[..., object]](function: Function, **options: Any) -> Function:
    config = vars(numba.config)
    before, config["CACHE_DIR"] = config["CACHE_DIR"], _kernel_cache()
    try:
        compiled = numba.njit(error_model="numpy", **options, **_NO_C_WRAPPER)(function)
        vars(compiled)["_cache"] = _Cache(function)
        return cast(Function, compiled)
    finally:
        config["CACHE_DIR"] = before


def kernel[Function: Callable[..., object]](function: Function) -> Function:
    """It may not allocate. It then needs no reference counts, which cost more than its loops."""
    return _compile(function, _nrt=False)


def allocating_kernel[Function: Callable[..., object]](function: Function) -> Function:
    return _compile(function)


def bound[Result](
    function: Callable[..., Result], *arguments: Any, then: tuple[Any, ...] = ()
) -> Callable[..., Result]:
    """The kernel with these first arguments; `then` has examples of the rest. Finding out the types
    of a few tuples of arrays, at each call, takes longer than a small kernel runs."""
    exact = cast(Any, function).compile(tuple(map(numba.typeof, (*arguments, *then))))
    return functools.partial(exact, *arguments)


@intrinsic
def _call_native(context: Any, address: Any, first: Any, second: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        function = ir.FunctionType(ir.IntType(64), [ir.IntType(64)] * 2)
        return builder.call(builder.inttoptr(values[0], function.as_pointer()), values[1:])

    return numba.int64(numba.int64, numba.int64, numba.int64), emit


call_native = cast(Callable[[int, int, int], int], _call_native)
"""For kernels: calls the function of two 64-bit integers at an address. Passing it in as a ctypes
object would take longer than a short rollout."""
