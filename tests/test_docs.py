"""The manual's examples run, its links lead somewhere, and it lists every op and recipe."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from .table import CASES

ROOT = Path(__file__).parents[1]
PAGES = {path: path.read_text("utf-8") for path in [ROOT / "README.md", *ROOT.glob("docs/*.md")]}
# Examples with prompts run as doctests. The others of a page run here, as one script.
SCRIPTS = {
    path.name: "\n".join(blocks)
    for path, text in PAGES.items()
    if (blocks := re.findall(r"^```python\n(?!>>>)(.*?)^```", text, re.DOTALL | re.MULTILINE))
}


@pytest.mark.parametrize("page", sorted(SCRIPTS))
def test_examples_run(page, tmp_path):
    script = tmp_path / "example.py"
    script.write_text(f"import sys; sys.path.append({str(ROOT)!r})\n{SCRIPTS[page]}", "utf-8")
    subprocess.run([sys.executable, script], check=True, cwd=tmp_path)


def test_links_lead_to_files():
    links = [
        path.parent / target
        for path, text in PAGES.items()
        for target in re.findall(r"\]\((?!https?:|#|\.\.\.)([^)#]+)", text)
    ]
    assert links
    assert [link for link in links if not link.exists()] == []


def test_every_op_and_recipe_is_listed():
    listed = PAGES[ROOT / "docs/ops.md"] + PAGES[ROOT / "docs/recipes.md"]
    assert [name for name in CASES if not re.search(rf"`{name}\b", listed)] == []
