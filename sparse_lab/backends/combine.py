"""How two values meet in a reduction. The CPU and the CUDA kernels share these."""

from typing import Any

from numba.extending import register_jitable


@register_jitable
def add(a: Any, b: Any) -> Any:
    return a + b


@register_jitable
def multiply(a: Any, b: Any) -> Any:
    return a * b


@register_jitable
def larger(a: Any, b: Any) -> Any:
    return b if (b > a) | (b != b) else a  # NaN wins, and then stays


@register_jitable
def smaller(a: Any, b: Any) -> Any:
    return b if (b < a) | (b != b) else a


COMBINE = {"sum": add, "prod": multiply, "max": larger, "min": smaller}
