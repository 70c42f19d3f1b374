"""Two vector operations that the compiler does not find in plain loops, as portable LLVM code."""

from typing import Any

import numba
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic

LANES = 32
BYTE, INT, LONG = ir.IntType(8), ir.IntType(32), ir.IntType(64)


def _address(context: Any, builder: Any, signature: Any, args: Any, array: int, place: int) -> Any:
    """Of the element `args[place]` of the contiguous array `args[array]`."""
    data = context.make_array(signature.args[array])(context, builder, args[array]).data
    return builder.gep(data, [args[place]])


def _load(builder: Any, address: Any, vector: Any) -> Any:
    return builder.load(builder.bitcast(address, vector.as_pointer()), align=1, typ=vector)


def _lanes_below(_: Any, a: Any, a_at: Any, b: Any, b_at: Any, bound: Any) -> Any:
    """A bit for each i below LANES: whether a[a_at + i] - b[b_at + i] < bound. All are float32."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = ir.VectorType(ir.FloatType(), LANES)
        first, second = (
            _load(builder, _address(context, builder, signature, args, array, array + 1), vector)
            for array in (0, 2)
        )
        one = builder.insert_element(vector(ir.Undefined), args[4], INT(0))
        bounds = builder.shuffle_vector(one, one, ir.VectorType(INT, LANES)([0] * LANES))
        below = builder.fcmp_ordered("<", builder.fsub(first, second), bounds)
        return builder.zext(builder.bitcast(below, ir.IntType(LANES)), LONG)

    return numba.int64(a, numba.int64, b, numba.int64, numba.float32), generate


def _squared_bytes(_: Any, a: Any, a_at: Any, b: Any, b_at: Any, b_next: Any, runs: Any) -> Any:
    """The sum of the squared differences of `runs` times 16 bytes, for at most 2**15 runs.

    The bytes at `b_next` are fetched meanwhile, since waiting for memory takes longer than the sum.
    """

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        first, second, coming = (
            _address(context, builder, signature, args, *where) for where in ((0, 1), (2, 3), (2, 4))
        )
        kind = ir.FunctionType(ir.VoidType(), [coming.type, INT, INT, INT])
        prefetch = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        eight = ir.VectorType(INT, 8)
        sums = cgutils.alloca_once(builder, eight)
        builder.store(eight(None), sums)
        with cgutils.for_range(builder, args[5]) as loop:
            at = [builder.mul(loop.index, LONG(16))]
            builder.call(prefetch, [builder.gep(coming, at), INT(0), INT(3), INT(1)])
            runs = (_load(builder, builder.gep(row, at), ir.VectorType(BYTE, 16)) for row in (first, second))
            difference = builder.sub(*(builder.zext(run, ir.VectorType(ir.IntType(16), 16)) for run in runs))
            wide = builder.sext(difference, ir.VectorType(INT, 16))
            squares = builder.mul(wide, wide)
            even, odd = (builder.shuffle_vector(squares, squares, eight([*range(s, 16, 2)])) for s in (0, 1))
            builder.store(builder.add(builder.load(sums), builder.add(even, odd)), sums)
        total, lanes = LONG(0), builder.load(sums)
        for lane in range(8):
            total = builder.add(total, builder.zext(builder.extract_element(lanes, INT(lane)), LONG))
        return total

    return numba.int64(a, numba.int64, b, numba.int64, numba.int64, numba.int64), generate


lanes_below: Any = intrinsic(_lanes_below)
squared_bytes: Any = intrinsic(_squared_bytes)
