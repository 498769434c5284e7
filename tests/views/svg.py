"""Reads a picture back, the way a viewer would: its cells, its arrows and its words."""

import re
from dataclasses import dataclass
from xml.etree import ElementTree

SVG = "{http://www.w3.org/2000/svg}"


@dataclass
class Cell:
    text: str
    classes: set
    x: float
    y: float
    width: float
    height: float

    def touches(self, x, y):
        return (
            self.x - 2 <= x <= self.x + self.width + 2
            and self.y - 2 <= y <= self.y + self.height + 2
        )

    @property
    def tone(self):
        return next((name for name in self.classes if re.fullmatch(r"t\d", name)), None)


class Drawing:
    def __init__(self, svg):
        self.root = ElementTree.fromstring(svg)  # so it is well-formed and stands alone
        assert self.root.tag == f"{SVG}svg"
        self.cells = [_cell(group) for group in self.root.iter(f"{SVG}g")]
        self.labels = self.root.findall(f"{SVG}text")
        self.words = " ".join("".join(text.itertext()) for text in self.labels)

    def strip(self, name):
        """The cells to the right of a variable's name."""
        (label,) = [t for t in self.labels if t.text == name and t.get("text-anchor") == "end"]
        x, y = float(label.get("x")), float(label.get("y"))
        return [cell for cell in self.cells if cell.x > x and cell.y < y < cell.y + cell.height]

    def texts(self, name):
        return [cell.text for cell in self.strip(name)]

    @property
    def arrows(self):
        """For each arrow: the cell that it leaves, the cell that it reaches, and its classes."""
        found = []
        for path in self.root.iter(f"{SVG}path"):
            classes = set(path.get("class").split())
            if "a" in classes:
                ends = re.match(r"M(\S+) (\S+)C.*L(\S+) (\S+)m", path.get("d")).groups()
                x0, y0, x1, y1 = map(float, ends)
                (start,) = [cell for cell in self.cells if cell.touches(x0, y0)]
                (end,) = [cell for cell in self.cells if cell.touches(x1, y1)]
                found.append((start, end, classes))
        return found

    def links(self, source, target):
        """The arrows between two strips, as pairs of positions."""
        starts, ends = self.strip(source), self.strip(target)
        return sorted((starts.index(start), ends.index(end)) for start, end, _ in self.arrows)


def _cell(group):
    box = [float(group.find(f"{SVG}rect").get(side)) for side in ("x", "y", "width", "height")]
    return Cell(group.find(f"{SVG}text").text or "", set(group.get("class").split()), *box)


def read_number(text):
    """Undo the typography of a cell."""
    if text in ("True", "False"):
        return float(text == "True")
    return float(text.replace("−", "-").replace("∞", "inf"))


def every_step(steps, depth=1):
    """Steps, and those inside them."""
    opened = set()
    for step in steps:
        yield step
        for opener in step.inside.values() if depth else ():
            if opener not in opened:
                opened.add(opener)
                yield from every_step(opener(), depth - 1)
