"""How two values meet. The CPU and the CUDA kernels share these."""

import math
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


@register_jitable
def shift(value: Any, peak: Any) -> Any:
    if math.isinf(peak):
        return 0.0 if value == math.inf else -math.inf
    return value - peak


@register_jitable
def share(weight: Any, total: Any) -> Any:
    return weight / total if total != 0 else weight


SPREAD = {"shift": shift, "share": share}
COMBINE = {"sum": add, "prod": multiply, "max": larger, "min": smaller}
