"""A replay, as text and as a video."""

import base64
import io
import json
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

from scrimmage.client import videos
from scrimmage.client.downloads import replacing
from scrimmage.shared.contracts.results.runs import ReplayDocument

if TYPE_CHECKING:
    from PIL.Image import Image

PAPER, INK = "#f8fafc", "#1e293b"
CELL = (10, 20)
MAX_LINES, MAX_COLUMNS = 60, 120
SECONDS = 10
"""About how long a replay lasts, unless its frames would then be too quick or too slow."""
FPS_RANGE = (2.0, 50.0)


class Replay(ReplayDocument):
    """An episode's `frames`. In a notebook it shows itself."""

    @property
    def fps(self) -> float:
        return min(max(len(self["frames"]) / SECONDS, FPS_RANGE[0]), FPS_RANGE[1])

    def images(self) -> list["Image"]:
        """A Pillow image for each frame, all of one size. A frame without one shows its text."""
        from PIL import Image

        drawn = [image_of(frame) for frame in self["frames"]]
        size = max(image.width for image in drawn), max(image.height for image in drawn)
        for index, image in enumerate(drawn):
            if image.size != size:
                drawn[index] = Image.new("RGB", size, PAPER)
                drawn[index].paste(image)
        return drawn

    def gif(self, fps: float | None = None) -> bytes:
        return videos.gif(self.images(), fps or self.fps)

    def mp4(self, fps: float | None = None) -> bytes:
        """It needs the `video` extra."""
        return videos.mp4(self.images(), fps or self.fps)

    def save(self, path: str | os.PathLike[str], fps: float | None = None) -> None:
        """Write an MP4 if `path` ends in .mp4, and else a GIF.

        Ask for the replay with `look="image"`, or built-in games appear as text.
        """
        video = self.mp4(fps) if Path(path).suffix.lower() == ".mp4" else self.gif(fps)
        with replacing(Path(path)) as file:
            file.write(video)

    @property
    def warning(self) -> str | None:
        """What must be said of a replay that did not come out as its episode was stored."""
        if self["matches"]:
            return None
        differs = f"The replay of episode {self['episode']} differs from the stored episode."
        return " ".join([differs, *self["differences"]])

    def _repr_html_(self) -> str:
        return f'<img src="data:image/gif;base64,{base64.b64encode(self.gif()).decode()}">'


def image_of(frame: Any) -> "Image":
    from PIL import Image

    if "image" in frame:
        return Image.open(io.BytesIO(base64.b64decode(frame["image"]))).convert("RGB")
    return _typeset(frame["text"])


def action_name(move: Any) -> str:
    return move["name"] or json.dumps(_rounded(move["action"]))


def _rounded(value: Any) -> Any:
    return json.loads(json.dumps(value), parse_float=lambda text: round(float(text), 3))


def _typeset(text: str) -> "Image":
    """Pillow's own font is proportional, so each character gets a cell."""
    from PIL import Image, ImageDraw, ImageFont

    lines = [line[:MAX_COLUMNS] for line in text.expandtabs().splitlines()[:MAX_LINES]] or [""]
    width, height = CELL
    size = (max(map(len, lines)) + 4) * width, (len(lines) + 2) * height
    image, font = Image.new("RGB", size, PAPER), ImageFont.load_default(15)
    draw = ImageDraw.Draw(image)
    for row, line in enumerate(lines):
        for column, character in enumerate(line):
            if not character.isspace():
                draw.text(
                    ((column + 2.5) * width, (row + 1.75) * height), character, INK, font, "ms"
                )
    return image
