"""Compiles a kernel that another calls only as far as LLVM's IR.

numba would also optimise it alone and make machine code of it, neither of which is ever run.
Optimised once, inside its caller, it comes out smaller and sooner.
"""

from types import SimpleNamespace
from typing import Any

from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler


class _ForLinking(JITCodeLibrary):  # type: ignore[misc]
    codegen = SimpleNamespace(set_env=lambda name, environment: None)

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True

    def get_pointer_to_function(self, name: str) -> int:
        return 0


class HelperCompiler(Compiler):  # type: ignore[misc]
    def __init__(self, typing_context: Any, context: Any, library: Any, *rest: Any) -> None:
        super().__init__(typing_context, context, _ForLinking(context.codegen(), "kernel"), *rest)
