"""Smooth shapes on an image with a caption, in the colours that all games share."""

from functools import cache

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont

PAPER = "#f8fafc"
INK = "#1e293b"
FAINT = "#e2e8f0"
STONE = "#64748b"
BLUE = "#2563eb"
RED = "#dc2626"
YELLOW = "#facc15"
GREEN = "#16a34a"
SIDE_COLOURS = (BLUE, RED)
SIDE_TINTS = ("#bfdbfe", "#fecaca")

Point = tuple[float, float]
Pixels = NDArray[np.uint8]

_SCALE = 2  # Pillow does not smooth edges, so shapes are drawn large and reduced.
_MARGIN = 12
_CAPTION = 24


class Canvas:
    """Lengths are in units of `unit` pixels, from the top left of the area under the caption."""

    def __init__(self, width: float, height: float, unit: int, caption: str) -> None:
        size = round(width * unit) + 2 * _MARGIN, round(height * unit) + 2 * _MARGIN + _CAPTION
        self._image = Image.new("RGB", (size[0] * _SCALE, size[1] * _SCALE), PAPER)
        self._draw = ImageDraw.Draw(self._image)
        self._unit = unit
        self.write((0, -(_CAPTION - 6) / unit), caption, anchor="lm")

    def box(self, corner: Point, width: float, height: float, colour: str) -> None:
        opposite = corner[0] + width, corner[1] + height
        self._draw.rectangle(self._places(corner, opposite), colour)

    def bar(self, corner: Point, width: float, height: float, share: float, colour: str) -> None:
        self.box(corner, width, height, FAINT)
        if share > 0:
            self.box(corner, width * share, height, colour)

    def disc(self, centre: Point, radius: float, colour: str) -> None:
        x, y = centre
        self._draw.ellipse(self._places((x - radius, y - radius), (x + radius, y + radius)), colour)

    def line(self, start: Point, end: Point, width: float, colour: str) -> None:
        self._draw.line(self._places(start, end), colour, round(width * self._unit * _SCALE))

    def polygon(self, corners: list[Point], colour: str) -> None:
        self._draw.polygon(self._places(*corners), colour)

    def write(self, at: Point, text: str, colour: str = INK, anchor: str = "mm") -> None:
        self._draw.text(self._places(at)[0], text, colour, _font(), anchor)

    def pixels(self) -> Pixels:
        """`[height, width, 3]`"""
        return np.array(self._image.reduce(_SCALE))

    def _places(self, *points: Point) -> list[Point]:
        return [
            ((x * self._unit + _MARGIN) * _SCALE, (y * self._unit + _MARGIN + _CAPTION) * _SCALE)
            for x, y in points
        ]


@cache
def _font() -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    return ImageFont.load_default(14 * _SCALE)
