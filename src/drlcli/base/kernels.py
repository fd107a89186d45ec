"""`@kernel`: a numba function, cached on disk."""

import functools
import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core import event

from drlcli.base.cache import cache_dir
from drlcli.base.errors import say

Function = TypeVar("Function", bound=Callable[..., object])
_NO_C_WRAPPER: dict[str, Any] = {"no_cfunc_wrapper": True}  # unused, and slow to compile


@functools.cache
def _kernel_cache() -> str:
    # numba only watches a kernel's own file, and would miss an edit to a kernel that it calls.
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


def _compile(function: Function, **options: Any) -> Function:
    config = vars(numba.config)
    before, config["CACHE_DIR"] = config["CACHE_DIR"], _kernel_cache()
    try:
        jit = numba.njit(cache=True, error_model="numpy", **options, **_NO_C_WRAPPER)
        return cast(Function, jit(function))
    finally:
        config["CACHE_DIR"] = before


def kernel(function: Function) -> Function:
    """It may not allocate. It then needs no reference counts, which cost more than its loops."""
    return _compile(function, _nrt=False)


def allocating_kernel(function: Function) -> Function:
    return _compile(function)


def vector_kernel(function: Function) -> Function:
    """A kernel whose sums may be reordered, so that they vectorise. NaN still propagates."""
    return _compile(function, _nrt=False, fastmath={"reassoc", "contract", "nsz"})
