"""`engine.bits` in compiled code."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from omdkit.engine import bits

_WORD = ir.IntType(64)


@intrinsic  # type: ignore[untyped-decorator]
def _word_at(typing_context: Any, data: Any, i: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        array = context.make_array(data)(context, builder, args[0])
        for reach in (0, 7) if context.enable_boundscheck else ():
            cgutils.do_boundscheck(
                context, builder, builder.add(args[1], _WORD(reach)), array.nitems
            )
        address = builder.bitcast(builder.gep(array.data, [args[1]]), _WORD.as_pointer())
        return builder.load(address, align=1)

    return types.int64(data, types.int64), build


@intrinsic  # type: ignore[untyped-decorator]
def _trailing_zeros(typing_context: Any, word: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.cttz(args[0], cgutils.false_bit)

    return types.int64(types.int64), build


INSTRUCTIONS: dict[object, Any] = {
    bits.word_at: lambda data, i: _word_at(data, i),
    bits.trailing_zeros: lambda word: _trailing_zeros(word),
}
