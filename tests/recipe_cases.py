"""The table of cases for the recipes, in the same form as that of the ops."""

from .support import Example

CASES: dict[str, list[Example]] = {}

EXAMPLES = {name: cases[0] for name, cases in CASES.items()}
