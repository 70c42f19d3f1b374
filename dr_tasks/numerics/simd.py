"""Vector operations that the compiler does not find in plain loops, as portable LLVM code."""

from typing import Any

import numba
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic

LANES = 16
# The products of so many rows with LANES others fill the 16 registers of AVX2.
TILE_ROWS = 6
BYTE, INT, LONG = ir.IntType(8), ir.IntType(32), ir.IntType(64)
EIGHT, SHORTS = ir.VectorType(INT, 8), ir.VectorType(ir.IntType(16), 16)


def _address(context: Any, builder: Any, signature: Any, args: Any, array: int, place: int) -> Any:
    """Of the element `args[place]` of the contiguous array `args[array]`."""
    data = context.make_array(signature.args[array])(context, builder, args[array]).data
    return builder.gep(data, [args[place]])


def _load(builder: Any, address: Any, vector: Any) -> Any:
    return builder.load(builder.bitcast(address, vector.as_pointer()), align=1, typ=vector)


def _splat(builder: Any, value: Any, count: int) -> Any:
    one = builder.insert_element(ir.VectorType(value.type, count)(ir.Undefined), value, INT(0))
    return builder.shuffle_vector(one, one, ir.VectorType(INT, count)([0] * count))


def _paired_products(builder: Any, a: Any, b: Any) -> Any:
    """Eight sums of two neighbouring products, from 16 int16 on each side. One instruction on x86."""
    products = builder.mul(*(builder.sext(side, ir.VectorType(INT, 16)) for side in (a, b)))
    return builder.add(
        *(builder.shuffle_vector(products, products, EIGHT([*range(s, 16, 2)])) for s in (0, 1))
    )


def _zeros(builder: Any) -> Any:
    sums = cgutils.alloca_once(builder, EIGHT)
    builder.store(EIGHT(None), sums)
    return sums


def _tile_products(
    _: Any, a: Any, a_at: Any, b: Any, b_at: Any, out: Any, out_at: Any, sizes: Any, used: Any, used_at: Any
) -> Any:
    """The int32 dot products of TILE_ROWS rows of int16 with a tile of LANES others.

    The tile is laid out as (pairs of columns, LANES, 2). `sizes` is the number of pairs, and the
    lengths of a row of `a` and of `out`. Unless `used` is None, it lists the pairs, from `used_at` on.
    """

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        rows, tile, target = (_address(context, builder, signature, args, at, at + 1) for at in (0, 2, 4))
        pairs, a_length, out_length = cgutils.unpack_tuple(builder, args[6])
        starts = [builder.gep(rows, [builder.mul(a_length, LONG(row))]) for row in range(TILE_ROWS)]
        sums = [[_zeros(builder), _zeros(builder)] for _ in starts]
        with cgutils.for_range(builder, pairs) as loop:
            step = loop.index
            if used != numba.none:
                listed = _address(context, builder, signature, args, 7, 8)
                step = builder.load(builder.gep(listed, [step]))
            column = builder.gep(tile, [builder.mul(step, LONG(2 * LANES))])
            halves = [_load(builder, builder.gep(column, [LONG(at)]), SHORTS) for at in (0, 16)]
            # This emits no instruction. It keeps the compiler from loading all the rows first, for which AVX2
            # has too few registers: the loop would take half as long again.
            builder.fence("acq_rel", "singlethread")
            for start, own in zip(starts, sums, strict=True):
                pair = _load(builder, builder.gep(start, [builder.mul(step, LONG(2))]), INT)
                repeated = builder.bitcast(_splat(builder, pair, 8), SHORTS)
                for half, total in zip(halves, own, strict=True):
                    builder.store(
                        builder.add(builder.load(total), _paired_products(builder, repeated, half)), total
                    )
        for row, own in enumerate(sums):
            for half, total in enumerate(own):
                place = builder.gep(target, [builder.add(builder.mul(out_length, LONG(row)), LONG(8 * half))])
                builder.store(builder.load(total), builder.bitcast(place, EIGHT.as_pointer()), align=1)
        return context.get_dummy_value()

    at = numba.int64
    return numba.none(a, at, b, at, out, at, numba.types.UniTuple(at, 3), used, at), generate


def _lanes_below(_: Any, terms: Any, at: Any, dots: Any, dots_at: Any, factor: Any, bound: Any) -> Any:
    """A bit for each lane: whether term - step * dot * factor < bound.

    From `at` on, the float32 `terms` holds LANES terms and then LANES steps. `dots` is int32.
    """

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        floats, first = (
            ir.VectorType(ir.FloatType(), LANES),
            _address(context, builder, signature, args, 0, 1),
        )
        term, step = (_load(builder, builder.gep(first, [LONG(start)]), floats) for start in (0, LANES))
        dot = _load(builder, _address(context, builder, signature, args, 2, 3), ir.VectorType(INT, LANES))
        product = builder.fmul(
            builder.fmul(step, builder.sitofp(dot, floats)), _splat(builder, args[4], LANES)
        )
        below = builder.fcmp_ordered("<", builder.fsub(term, product), _splat(builder, args[5], LANES))
        return builder.zext(builder.bitcast(below, ir.IntType(LANES)), LONG)

    return numba.int64(terms, numba.int64, dots, numba.int64, numba.float32, numba.float32), generate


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
        sums = _zeros(builder)
        with cgutils.for_range(builder, args[5]) as loop:
            at = [builder.mul(loop.index, LONG(16))]
            builder.call(prefetch, [builder.gep(coming, at), INT(0), INT(3), INT(1)])
            runs = (_load(builder, builder.gep(row, at), ir.VectorType(BYTE, 16)) for row in (first, second))
            difference = builder.sub(*(builder.zext(run, SHORTS) for run in runs))
            builder.store(
                builder.add(builder.load(sums), _paired_products(builder, difference, difference)), sums
            )
        total, lanes = LONG(0), builder.load(sums)
        for lane in range(8):
            total = builder.add(total, builder.zext(builder.extract_element(lanes, INT(lane)), LONG))
        return total

    return numba.int64(a, numba.int64, b, numba.int64, numba.int64, numba.int64), generate


tile_products: Any = intrinsic(_tile_products)
lanes_below: Any = intrinsic(_lanes_below)
squared_bytes: Any = intrinsic(_squared_bytes)
