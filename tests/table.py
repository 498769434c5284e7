"""The cases of all ops and recipes, as parameters for pytest."""

import pytest

from . import cases, recipe_cases

CASES = cases.CASES | recipe_cases.CASES


def every_case(wanted=lambda example: True):
    return pytest.mark.parametrize(
        "example",
        [
            pytest.param(example, id=f"{name}-{i}")
            for name, examples in CASES.items()
            for i, example in enumerate(examples)
            if wanted(example)
        ],
    )
