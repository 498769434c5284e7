"""Completes the docstring of an op, so that what many ops share is written once."""

import inspect
import re

PARAMETERS = """
ids : integer array of any shape, or Segments
    The segment of each entry, in any order.
num_segments : int, optional
    By default the largest id plus one.
axis : int
    The axis of `values` that the ids run along. A result for each segment has the segments there.
empty : scalar, optional
    The result for a segment with no entries. The result's dtype must be able to hold it.
drop_invalid : bool
    Skip ids that are negative or too large, which are otherwise an error.
seed : int, optional
    The same seed gives the same result on the same back end.
backend : str, optional
    By default "numpy", or the back end of `shape`.
"""
_BY_NAME = {entry.split()[0]: entry for entry in re.findall(r"\w+ : .*\n.*", PARAMETERS)}


def completed(own: str | None, of_frame: str | None = None) -> str:
    """What `help` shows. A line such as `{ids, axis}` stands for those `PARAMETERS`.

    An op that has only a summary and examples takes the other sections from its frame.
    """
    text, sections = inspect.cleandoc(own or ""), inspect.cleandoc(of_frame or "").split("\n\n")[1:]
    if sections and "Parameters\n" not in text:
        text = text.replace(">>> ", "\n\n".join([*sections, "Examples\n--------\n>>> "]), 1)
    return re.sub(r"(?m)^\{([a-z_, ]+)\}$", _described, text)


def _described(names: re.Match[str]) -> str:
    return "\n".join(_BY_NAME[name] for name in names[1].split(", "))
