"""Numbers as people write them, and how much room text takes."""

import math
import re
import unicodedata
from collections.abc import Iterable
from typing import Any

import numpy as np

MONO_WIDTH = 0.605  # of the font size; the widest of the common monospace fonts

# Widths of DejaVu Sans, the widest font a browser is likely to pick, so estimates err on the
# safe side.
_WIDTHS = {
    **dict.fromkeys("ijl.,:;'|! ·fI/-", 0.34),
    **dict.fromkeys('rt()[]"', 0.42),
    **dict.fromkeys("ABCDEFGHKNOPQRSUVXYZ&", 0.76),
    **dict.fromkeys("+−=<>×÷≤≥≠≈∞→#~^w", 0.84),
    **dict.fromkeys("mMW%@…—", 1.0),
}


def number(value: Any, digits: int = 3) -> str:
    """Write one cell's value, to about `digits` significant digits.

    Whole numbers are exact and have no point, so ``1.00`` is close to 1 and ``1`` is 1.

    Examples
    --------
    >>> [number(v) for v in (3.0, -2, 0.36788, 0.99999, float("-inf"), 7.62e-24, True, "")]
    ['3', '−2', '0.368', '1.00', '−∞', '7.62e−24', 'True', '""']
    """
    if isinstance(value, bytes):
        value = value.decode(errors="replace")
    if isinstance(value, str):
        return value or '""'
    if isinstance(value, bool | np.bool_ | np.timedelta64):  # which NumPy counts as an integer
        return str(value)
    if isinstance(value, int | np.integer):
        too_long = int(value).bit_length() > 256
        return "a huge integer" if too_long else str(value).replace("-", "−")
    if isinstance(value, complex | np.complexfloating):
        sign = "−" if value.imag < 0 else "+"
        return f"{number(value.real, digits)}{sign}{number(abs(value.imag), digits)}j"
    if isinstance(value, float | np.floating):
        return _float(float(value), digits).replace("-", "−")
    return str(value)


def _float(value: float, digits: int) -> str:
    if math.isnan(value):
        return "NaN"
    if math.isinf(value):
        return "∞" if value > 0 else "-∞"
    if value.is_integer() and abs(value) < 1e10:
        return str(int(value))
    if not 1e-3 <= abs(value) < 1e5:
        mantissa, exponent = f"{value:.{digits - 1}e}".split("e")
        return f"{mantissa.rstrip('0').rstrip('.')}e{int(exponent)}"
    decimals = min(digits + 1, digits - 1 - math.floor(math.log10(abs(value))))
    text = f"{value:.{max(1, decimals)}f}"
    if float(text).is_integer():  # but the value is not, and the zeros say so
        return f"{value:.{digits - 1}f}" if abs(float(text)) == 1 else text
    exact = math.isclose(float(text), value, rel_tol=10.0 ** -max(6, digits + 3))
    return text.rstrip("0") if exact else text


def digits_for(groups: Iterable[Iterable[Any]], most: int = 20) -> int:
    """Return the fewest digits with which no two numbers of a group read as one: 1 and 1.00 do."""
    sets = [{x for x in group if x == x} for group in groups]  # NaN differs from itself
    for digits in range(3, most):
        read = [{re.sub(r"\.0*$|(\.\d*?)0+$", r"\1", number(x, digits)) for x in s} for s in sets]
        if list(map(len, read)) == list(map(len, sets)):
            return digits
    return most


def listing(items: Iterable[str], total: int | None = None) -> str:
    """Join words as a sentence would. `total` counts those that were left out too.

    Examples
    --------
    >>> listing(["1", "4", "6"]), listing(["1", "4"], total=1000)
    ('1, 4 and 6', '1, 4 and 998 more')
    """
    words = list(items)
    if total is not None and total > len(words):
        words.append(f"{total - len(words):,} more")
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def counted(count: int, noun: str, plural: str | None = None) -> str:
    """Write a count with its noun.

    Examples
    --------
    >>> counted(1, "row"), counted(2000, "entry", "entries")
    ('1 row', '2,000 entries')
    """
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def sizes_of(shape: tuple[int, ...]) -> str:
    """Write a shape, as in ``3 × 1,000``."""
    return " × ".join(f"{size:,}" for size in shape) or "()"


def axis_names(rank: int) -> list[str]:
    """Return what to call the axes of a tensor."""
    known = {1: ["index"], 2: ["row", "column"], 3: ["slice", "row", "column"]}
    return known.get(rank, [f"axis {axis}" for axis in range(rank)])


def short(name: str, most: int = 40) -> str:
    """Keep a name short enough for a sentence."""
    return name if len(name) <= most else name[: most - 1] + "…"


def text_width(text: str, size: float = 14, mono: bool = False) -> float:
    """Estimate, in pixels, the most room that `text` takes in any common font."""
    if mono and text.isascii():
        return len(text) * MONO_WIDTH * size
    return size * sum(_character_width(character, mono) for character in text)


def _character_width(character: str, mono: bool) -> float:
    if character > "\u2e7f" and unicodedata.east_asian_width(character) in "WF":
        return 1.3
    if mono:
        return MONO_WIDTH
    return _WIDTHS.get(character, 0.64 if character.isascii() else 0.85)


def clip(text: str, width: float, size: float = 14, mono: bool = False) -> str:
    """Shorten `text` with an ellipsis until it fits in `width` pixels."""
    text = text[: max(0, int(width / size * 3)) + 2]
    if not text or text_width(text, size, mono) <= width:
        return text
    while text and text_width(text + "…", size, mono) > width:
        text = text[:-1]
    return text + "…"


def wrap(text: str, width: float, size: float = 14) -> list[str]:
    """Break `text` into lines of at most `width` pixels."""
    lines: list[str] = []
    used = math.inf
    for word in re.findall(r"(?:\[[^][]{0,30}]|\S)+", " ".join(text.split())):  # [1, 2] stays whole
        needed = text_width(" " + word, size)
        if used + needed > width:
            lines.append(clip(word, width, size) if needed > width else word)
            used = needed
        else:
            lines[-1] += " " + word
            used += needed
    return lines
