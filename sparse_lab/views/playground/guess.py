"""Predict mode: a picture that asks, and a sentence that marks the answer."""

import math
from typing import Any

import numpy as np

from sparse_lab.core.tensor import as_sparse, is_sparse, to
from sparse_lab.ops.dense import to_dense
from sparse_lab.trace.snapshots import Snapshots
from sparse_lab.views.draw.page import Picture
from sparse_lab.views.draw.text import counted, number
from sparse_lab.views.playground.text import MOST_VALUES, leaves, read
from sparse_lab.views.steps.explain import Explanation


def question(explanation: Explanation) -> Picture:
    """Return a picture of the arguments alone, with a caption that asks for the result."""
    name, _, how = _answer(explanation)
    asked = getattr(explanation, "asks", "") or f"what does {explanation.title} return"
    text = f"Predict first: {asked}?{how}" + f" Give {name}." * (name != "result")
    return Picture(text, explanation.steps[0].retold(text).still)


def _answer(explanation: Explanation) -> tuple[str, np.ndarray | None, str]:
    """Return the part of the result to guess, its values if they can be typed, and how to."""
    name, result, how = "result", None if explanation.error else explanation.result, ""
    if isinstance(result, tuple) and result:
        name, result = "result[0]", result[0]
    if is_sparse(result):
        result = to(as_sparse(result), "numpy")
        if math.prod(result.shape) > 24:
            name, result = f"{name}.values", result.values
        else:
            result, how = to_dense(result), " Write 0 for a missing cell."
    copy = Snapshots().take(result)
    values = np.asarray(getattr(copy, "data", getattr(copy, "value", None)))
    typable = values.size <= MOST_VALUES and not (values.ndim == 0 and values[()] is None)
    return name, values if typable else None, how


def mark(explanation: Explanation, text: str) -> tuple[bool, str]:
    """Tell whether a guess is right, and say so in words. Two decimals are close enough."""
    (name, expected, _), raises = _answer(explanation), explanation.error is not None
    expects_error = text.strip().lower() in ("error", "an error", "raises")
    if not text.strip():
        raise ValueError("type what you expect first, or press “Show me”.")
    words = expected is not None and any(isinstance(x, str | bytes) for x in expected.flat)
    guessed = [] if expects_error else leaves(read(text, words))
    if raises or expects_error:
        right = raises and expects_error
        fact = "it raises an error" if raises else "it raises no error"
        return right, f"{'Right' if right else 'No'}: {fact}. Step through to see why."
    if expected is None:
        return False, "This result is too large or too odd to type. Compare it with your guess."
    if len(guessed) != expected.size:
        has = f"{name} has {counted(expected.size, 'value')}, and you gave {len(guessed)}"
        return False, f"Not quite: {has}. Step through to see why."
    wrong = [at for at, guess in enumerate(guessed) if not _close(guess, expected.flat[at])]
    if not wrong:
        return True, "Right. Change the input to predict again, or step through."
    at = wrong[0]
    place = f"[{', '.join(map(str, np.unravel_index(at, expected.shape)))}]" * bool(expected.ndim)
    score = f"{len(guessed) - len(wrong)} of {len(guessed)} right" if len(guessed) > 1 else "No"
    fact = f"{name}{place} is {number(expected.flat[at], 4)}, not {number(guessed[at], 4)}"
    return False, f"{score}: {fact}. Step through to see why."


def _close(guess: Any, actual: Any) -> bool:
    if isinstance(actual, str | bytes):
        return guess == (actual.decode(errors="replace") if isinstance(actual, bytes) else actual)
    if guess is None or not isinstance(actual, float | complex | np.inexact):
        return bool(guess == (actual.item() if isinstance(actual, np.generic) else actual))
    guess = guess if abs(guess) < 1e308 or isinstance(guess, float) else math.inf
    if np.abs(actual) >= 1e6:
        return bool(np.isclose(guess, actual, rtol=5e-3))
    return bool(np.isclose(guess, actual, rtol=1e-6, atol=0.00501, equal_nan=True))
