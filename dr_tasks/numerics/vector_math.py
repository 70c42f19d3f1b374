"""float32 arithmetic for loops that must vectorise. A call to libm's exp or log would stop that."""

from collections.abc import Callable
from functools import wraps
from typing import Any

import numba
import numpy as np
from numba.extending import intrinsic

f32 = np.float32

# NumPy's error model drops the test for a zero divisor, a branch in every loop.
_OPTIONS: dict[str, Any] = {"fastmath": True, "error_model": "numpy"}

# numba renews a cached kernel only when the kernel's own file changes. After editing a function
# that kernels in other files inline, delete this folder's __pycache__.
kernel: Callable[[Callable], Any] = numba.njit(nogil=True, cache=True, **_OPTIONS)
# A loop that takes a function. Inlined in its caller, it holds no function pointer, which would
# keep the caller out of the cache.
loop: Callable[[Callable], Any] = numba.njit(inline="always", **_OPTIONS)
# A function of numbers, compiled into the kernels that call it.
_NO_WRAPPERS: dict[str, Any] = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}
formula: Callable[[Callable], Any] = numba.njit(forceinline=True, **_NO_WRAPPERS, **_OPTIONS)
_intrinsic: Callable[[Callable], Any] = intrinsic


def named_kernel(function: Callable) -> Any:
    """A kernel that is sent to workers. As a plain function it travels by name; numba's own object
    would travel as code, and be compiled again there."""
    compiled = kernel(function)

    @wraps(compiled, updated=())
    def call(*args: Any) -> Any:
        return compiled(*args)

    return call


# exp stops here, so that its result can still be scaled without becoming subnormal, which is slow.
LEAST_EXPONENT = -60.0


@_intrinsic
def _bits(typing: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.bitcast(args[0], context.get_value_type(numba.int32))

    return numba.int32(numba.float32), emit


@_intrinsic
def _from_bits(typing: Any, bits: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.bitcast(args[0], context.get_value_type(numba.float32))

    return numba.float32(numba.int32), emit


@formula
def exp(x: f32) -> f32:
    """exp(max(x, LEAST_EXPONENT)), as 2^n e^r with a Taylor series for |r| <= log(2) / 2."""
    twos = max(x, f32(LEAST_EXPONENT)) * f32(1.4426950409)
    n = np.rint(twos)
    r = (twos - n) * f32(0.6931471806)
    tail = f32(1 / 6) + r * (f32(1 / 24) + r * (f32(1 / 120) + r * f32(1 / 720)))
    power = _from_bits(np.int32((np.int32(n) + 127) << 23))
    return power * (f32(1) + r * (f32(1) + r * (f32(0.5) + r * tail)))


@formula
def log(x: f32) -> f32:
    """Of a positive, normal x = 2^n m with m near 1: n log(2) + 2 artanh((m - 1) / (m + 1))."""
    n = np.int32(np.int32(_bits(x) - 0x3F3504F3) >> 23)  # the bits of sqrt(1/2)
    m = _from_bits(np.int32(_bits(x) - (n << 23)))
    t = (m - f32(1)) / (m + f32(1))
    u = t * t
    return f32(n) * f32(0.6931471806) + t * (f32(2) + u * (f32(2 / 3) + u * (f32(2 / 5) + u * f32(2 / 7))))
