"""Steps as a recording, which the player plays, and as a page with no kernel and no network."""

import json
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from sparse_lab.views.draw.canvas import PLAYER, STYLE, Svg, as_text

SCRIPT = (PLAYER / "player.js").read_text(encoding="utf-8")
PAGE_BUDGET = 1_500_000  # characters, past which a page's calls are no longer opened

Playable = Any  # a step with `caption` and `svg`, and perhaps `inside`, as a `Panel` has them
Opener = Callable[[], Sequence[Playable]]


@dataclass(frozen=True, repr=False)
class Picture:
    """A still, or the simplest step. A notebook displays it; `svg` is a stand-alone document."""

    caption: str
    svg: str

    def __repr__(self) -> str:
        return f"<{self.caption}>"

    def _repr_mimebundle_(self, **_: Any) -> dict[str, str]:
        return {"text/plain": repr(self), "image/svg+xml": self.svg}


def openers(step: Playable) -> Mapping[str, Opener]:
    """Return the ways to look inside `step`, by the labels of their buttons."""
    return getattr(step, "inside", {})


def recording(
    steps: Sequence[Playable], title: str, start: int = 0, budget: int = 0, opened: bool = False
) -> str:
    """Return the JSON of `steps`, and of those inside them until it is `budget` long.

    Steps share most of their marks and lines, so each is stored once. The text is safe in a script.
    """
    pieces: dict[Any, int] = {}
    levels: list[list[dict[str, Any]]] = []
    level_of: dict[Opener, int] = {}

    def add(level: Sequence[Playable]) -> int:
        known = len(pieces)
        levels.append([])
        for step in level:
            svg = step.svg if isinstance(step.svg, Svg) else Svg(step.svg)
            lines, marks = (
                [pieces.setdefault(piece, len(pieces)) for piece in part]
                for part in (svg.lines, svg.marks or [svg])
            )
            told = {"caption": step.caption, "alarm": svg.alarm, "lines": lines, "marks": marks}
            levels[-1].append(told | {"top": svg.top, "height": svg.height})
        return len(_json([levels[-1], list(pieces)[known:]]))

    waiting, size = [steps], add(steps)
    # Both lists grow meanwhile, so outer calls get room first.
    for level, records in zip(waiting, levels, strict=True):
        for step, record in zip(level, records, strict=True):
            for opener in openers(step).values():
                if opener not in level_of and size < budget:
                    level_of[opener] = len(waiting)
                    waiting.append(opener())
                    size += add(waiting[-1])
            record["inside"] = [[label, level_of.get(way)] for label, way in openers(step).items()]
    about = {"title": title, "start": start % len(steps), "opened": opened}
    return _json(about | {"levels": levels, "pieces": list(pieces)})


def _json(value: Any) -> str:
    text = json.dumps(value, separators=(",", ":")).replace("</", "<\\/")
    return re.sub("<(?=[!sS])", r"\\u003c", text)  # nothing else can upset a script


def page(steps: Sequence[Playable], title: str) -> str:
    """Return the HTML of a page that plays `steps` and what is inside them."""
    return f"""<!doctype html><html lang="en" data-theme="auto"><meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1"><title>{as_text(title)}</title>
<style>{STYLE}:root {{color-scheme: light dark}} body {{max-width: 860px; margin: auto}}</style>
<main></main><script type="module">{SCRIPT}
mount(document.querySelector("main"), {recording(steps, title, budget=PAGE_BUDGET)});</script>"""
