"""What LLVM is asked to do with a kernel, and with the helpers that become private parts of it.

numba optimises every function and makes machine code for it, and does both again within each
function that calls it. A helper's own copy is never run, so here that work is left out. This
overrides private methods of numba, so ``_jit`` imports it only under the versions that are tested.
"""

from typing import Any

from llvmlite import binding, ir
from numba.core.codegen import JITCodeLibrary

from fmodel._engine.kernels._waiting import NoticedCompiler


def _keep_rolled(module: Any) -> None:
    """Have LLVM vectorise the loops without unrolling them. An unrolled loop is slow to compile,
    and takes up to 32 numbers a turn, which is more than most loops here have."""
    once = module.add_metadata(["llvm.loop.interleave.count", ir.IntType(32)(1)])
    rolled = module.add_metadata(["llvm.loop.unroll.runtime.disable"])
    hints = ir.MDValue(module, [once, rolled], name=str(len(module.metadata)))
    hints.operands = hints, *hints.operands  # LLVM wants them to start with themselves
    for function in module.functions:
        for block in function.blocks:  # a jump that closes no loop ignores them
            if isinstance(block.terminator, ir.Branch | ir.ConditionalBranch):
                block.terminator.set_metadata("llvm.loop", hints)


class _Library(JITCodeLibrary):  # type: ignore[misc]
    unrolls = False
    """It does for code that asks for ``fastmath``, whose loops are long sums."""

    def add_ir_module(self, ir_module: Any) -> None:
        if not self.unrolls:
            _keep_rolled(ir_module)
        super().add_ir_module(ir_module)


class _ForLinking(_Library):
    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        """The kernel optimises all that it calls."""

    def _finalize_final_module(self) -> None:
        """Keep the code for callers, and load only the variables that numba goes on to set."""
        self._finalized = True
        code = self._get_module_for_linking()
        variables = (v for v in code.global_variables if v.linkage == binding.Linkage.common)
        self._final_module = binding.parse_assembly("\n".join(map(str, variables)))
        self._final_module.data_layout = code.data_layout
        super()._finalize_final_module()


class _NeverInlined(_ForLinking):
    def add_ir_module(self, ir_module: Any) -> None:
        for function in ir_module.functions:
            if not function.is_declaration and function.linkage in ("", "external"):
                function.attributes.add("noinline")
        super().add_ir_module(ir_module)


class _Whole(_Library):
    def _optimize_final_module(self) -> None:
        """With the helpers private to the kernel, LLVM drops the arguments that they do not read.
        An array is seven arguments or more, of which a helper reads two."""
        for function in self._final_module.functions:
            if function.linkage == binding.Linkage.linkonce_odr:
                function.linkage = binding.Linkage.internal
        super()._optimize_final_module()


def _compiler(library: type[_Library]) -> type[NoticedCompiler]:
    class Compiler(NoticedCompiler):
        def compile_extra(self, func: Any) -> Any:
            self.state.library = library(self.state.targetctx.codegen(), func.__qualname__)
            self.state.library.unrolls = bool(self.state.flags.fastmath)
            self.state.library.enable_object_caching()
            return super().compile_extra(func)

    return Compiler


KERNEL, HELPER, SUBROUTINE = map(_compiler, (_Whole, _ForLinking, _NeverInlined))
