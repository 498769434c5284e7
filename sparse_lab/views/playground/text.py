"""Reads numbers and lists as people type or paste them, and writes them back. Nothing is run."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np

from sparse_lab.views.draw.text import short

MOST_VALUES = 200
MOST_CHARACTERS = 10_000
MOST_AXES = 6

_TOKEN = re.compile(r"""\s*("[^"]*"|'[^']*'|[\[\](),;]|[^\s\[\](),;]+)""")
# What NumPy, TensorFlow and PyTorch print around the numbers.
_WRAPPER = re.compile(
    r"(np\.|numpy\.|tf\.)?(\w*[aA]rray|[tT]ensor|constant|u?int\d+|float\d*|str_)"
)
_DETAILS = re.compile(
    r"^<tf\.Tensor:.*numpy=|(?<=\))>$|,\s*(dtype=[\w.'\"<|]+|shape=\([\d, ]*\)|device='[\w:]*')"
)
# As in "1,000" and "1,5 2,5", which are no lists.
_COMMA_IN_NUMBER = re.compile(r"\d+,0\d+|^-?\d+,\d+(?=[ ]+-?\d)|(?<=\d )-?\d+,\d+$")
_WORDS = {"true": True, "false": False, "none": None}
_PLAIN = str.maketrans({"−": "-", "–": "-", "∞": "inf", "，": ","})
_QUOTES = str.maketrans("“”‘’", "\"\"''")
_CLOSES = {"[": "]", "(": ")"}


def read(text: str, words: bool = False) -> Any:
    """Return the value or the nested lists in `text`. With `words`, every value is a string.

    Examples
    --------
    >>> read("1, 2 3"), read("array([[ 1., nan],  [-inf, 4.]], dtype=float32)"), read("1 2; 3 4")
    ([1, 2, 3], [[1.0, nan], [-inf, 4.0]], [[1, 2], [3, 4]])
    """
    if len(text) > MOST_CHARACTERS:
        raise ValueError(f"that is too long. A playground takes up to {MOST_VALUES} values.")
    text = _DETAILS.sub("", text.strip())
    if not words:
        text = text.translate(_PLAIN)
        if found := _COMMA_IN_NUMBER.search(text):
            advice = "Write one number as 1000 or 1.5, and put a space after a comma between two."
            raise ValueError(f"is {found[0]} one number or two? {advice}")
    elif not re.search("[\"']", text):
        text = text.translate(_QUOTES)
    text = text.replace("\n", " " if re.search(r"[\[(;]|,\s*\n", text) else ";")
    items = _items(_TOKEN.findall(text)[::-1], "", words, depth=0)
    value = items[0] if len(items) == 1 else items
    if len(leaves(value)) > MOST_VALUES:
        raise ValueError(f"that is too much. A playground takes up to {MOST_VALUES} values.")
    return value


def _items(tokens: list[str], closer: str, words: bool, depth: int) -> list[Any]:
    """Take tokens off the end of the list, up to the closing bracket."""
    if depth > MOST_AXES:
        raise ValueError(f"the brackets go more than {MOST_AXES} deep.")
    rows: list[list[Any]] = [[]]
    previous = ","
    while (token := tokens.pop() if tokens else "") != closer:
        if token in ("", "]", ")"):
            raise ValueError(f"a {closer} is missing." if closer else f"a {token} closes nothing.")
        if token == "," == previous:
            raise ValueError("a value is missing before a comma.")
        if token == ";":
            rows.append([])
        elif token in _CLOSES:
            rows[-1].append(_items(tokens, _CLOSES[token], words, depth + 1))
        elif tokens[-1:] == ["("] and _WRAPPER.fullmatch(token):
            rows[-1] += _items(tokens, _CLOSES[tokens.pop()], words, depth + 1)
        elif token != ",":
            rows[-1].append(_value(token, words))
        previous = token
    rows = [row for row in rows if row] or [[]]
    return rows if len(rows) > 1 and max(map(len, rows)) > 1 else sum(rows, [])


def _value(token: str, words: bool) -> Any:
    if token in ("...", "…"):
        raise ValueError("the ... stands for values that were left out when this was printed.")
    if len(token) > 1 and token[0] == token[-1] and token[0] in "\"'":
        token = token[1:-1]
    if words:
        return token
    plain = re.sub(r"(np|numpy|math)\.|_$", "", token.lower())
    if plain in _WORDS:
        return _WORDS[plain]
    for kind in (int, float, complex, _fraction):
        with suppress(ValueError, ZeroDivisionError):
            return kind(plain)
    examples = "Numbers look like 3, -0.5, 1e-3, 1/3, nan or inf."
    raise ValueError(f"“{short(token, 30)}” is not a number. {examples}")


def _fraction(text: str) -> float:
    above, below = text.split("/")
    return float(above) / float(below)


def leaves(value: Any) -> list[Any]:
    """Return the values in an array, or in nested lists or tuples, in order."""
    value = value.tolist() if isinstance(value, np.ndarray | np.generic) else value
    if isinstance(value, list | tuple):
        return [leaf for item in value for leaf in leaves(item)]
    return [value]


def refilled(like: Any, values: Iterator[Any]) -> Any:
    """Put other values in the place of the `leaves` of something."""
    if isinstance(like, np.ndarray):
        array = np.reshape(list(values), like.shape)
        return array.astype(np.int32) if like.dtype == np.int32 and array.dtype == int else array
    nested = isinstance(like, list | tuple)
    return type(like)(refilled(part, values) for part in like) if nested else next(values)


def write(value: Any, outermost: bool = True) -> str:
    """Write a value so that `read` gives it back.

    Examples
    --------
    >>> write(np.array([1.0, 0.1], np.float32)), write([[1, 2], []]), write(["a b", ""])
    ('1, 0.1', '[1, 2], []', '"a b", ""')
    """
    if isinstance(value, list | tuple) or np.ndim(value):
        inside = ", ".join(write(item, outermost=False) for item in value)
        bare = outermost and len(value) > 1
        return inside if bare else f"[{inside}]"
    if isinstance(value, bytes):
        value = value.decode(errors="replace")
    if isinstance(value, str) and outermost and value.isidentifier():
        return value
    if isinstance(value, str):
        return f"'{value}'" if '"' in value else f'"{value}"'
    return str(value).strip("()").removesuffix(".0")
