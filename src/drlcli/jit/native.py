"""From kernels to machine code, through LLVM. A process builds each distinct kernel once."""

import contextlib
import functools
import hashlib
import threading
from collections.abc import Iterable
from typing import Any

import llvmlite.binding as llvm

from drlcli.base.cache import cache_dir
from drlcli.jit.ir import Function
from drlcli.jit.planning import Kernel
from drlcli.jit.statements import Target

_DIGEST_BYTES = 32


class Processor:
    """Code for this machine."""

    def __init__(self, name: str, features: str, target: Target) -> None:
        self.target = target
        self._identity = repr((llvm.get_process_triple(), name, features, llvm.llvm_version_info))
        family = llvm.Target.from_triple(llvm.get_process_triple())
        # The engine takes its machine for itself.
        self._machine, engines = (
            family.create_target_machine(name, features, opt=1, jit=True) for _ in range(2)
        )
        self._context = llvm.create_context()  # numba's threads may be using the global one
        self._engine = llvm.create_mcjit_compiler(llvm.parse_assembly("", self._context), engines)
        self._addresses: dict[Kernel, int] = {}
        self._lock = threading.RLock()

    def addresses(self, kernels: Iterable[Kernel]) -> list[int]:
        kernels = list(kernels)
        with self._lock:
            new = [each for each in dict.fromkeys(kernels) if each not in self._addresses]
            names = [f"kernel{len(self._addresses) + at}" for at in range(len(new))]
            if new:
                self._addresses.update(
                    zip(new, self.load(self._text(new, names), names), strict=True)
                )
            return [self._addresses[kernel] for kernel in kernels]

    def _text(self, kernels: list[Kernel], names: list[str]) -> str:
        functions, declarations = [], set()
        for kernel, name in zip(kernels, names, strict=True):
            kernel.emit(code := Function(), self.target.lanes)
            functions.append(code.text(name))
            declarations |= code.declarations
        attributes = (
            f'attributes #0 = {{ nounwind "min-legal-vector-width"="{32 * self.target.lanes}" }}'
        )
        return "\n".join([*functions, *sorted(declarations), attributes])

    def load(self, text: str, names: list[str]) -> list[int]:
        """The addresses of some of the functions of a module of IR."""
        with self._lock:
            self._engine.add_object_file(llvm.ObjectFileRef.from_data(self._cached(text)))
            self._engine.finalize_object()
            return [self._engine.get_function_address(name) for name in names]

    def _cached(self, text: str) -> bytes:
        """The key is the IR itself, so no edit to any code can meet a stale build."""
        name = hashlib.sha256((self._identity + text).encode()).hexdigest()[:32]
        with contextlib.suppress(OSError):
            kept = (cache_dir("jit") / name).read_bytes()
            if hashlib.sha256(kept[_DIGEST_BYTES:]).digest() == kept[:_DIGEST_BYTES]:
                return kept[_DIGEST_BYTES:]
        code = self._compile(text)
        with contextlib.suppress(OSError):  # half a file fails its digest, and counts as none
            (cache_dir("jit") / name).write_bytes(hashlib.sha256(code).digest() + code)
        return code

    def _compile(self, text: str) -> bytes:
        module = llvm.parse_assembly(text, self._context)
        module.triple, module.data_layout = self._machine.triple, str(self._machine.target_data)
        module.verify()
        # The kernels are written vectorised, so they need only their variables put in registers.
        passes = llvm.create_new_module_pass_manager()
        passes.add_sroa_pass()
        tuning = llvm.create_pipeline_tuning_options(speed_level=1)
        passes.run(module, llvm.create_pass_builder(self._machine, tuning))
        code: bytes = self._machine.emit_object(module)
        return code


@functools.cache
def host() -> Processor:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    features: Any = llvm.get_host_cpu_features()
    lanes = 16 if features.get("avx512f") else 8 if features.get("avx") else 4
    dots = bool(features.get("avx512bf16")) and not features.get("amx-bf16")  # torch has AMX
    return Processor(llvm.get_host_cpu_name(), features.flatten(), Target(lanes, dots))
