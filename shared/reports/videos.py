"""Turns a replay's frames into a video, for the client and for the gateway's downloads."""

import base64
import io
import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from scrimmage.shared.reports.plotting import optional

if TYPE_CHECKING:
    from PIL.Image import Image

MAX_FRAMES = 501
SECONDS = 10
"""About how long a video lasts, unless its frames would then be too quick or too slow."""
FPS_RANGE = (2.0, 50.0)
LAST_FRAME_SECONDS = 2
PAPER = "#f8fafc"
INK = "#1e293b"
CELL = (10, 20)
MAX_LINES = 60
MAX_COLUMNS = 120
_SHORTEST_GIF_FRAME_MS = 20
_MOST_MP4_FPS = 120


def file_stem(prefix: str, episode: int, task: str | None) -> str:
    """The name of an episode's video, without the suffix: `episode-17-reach`."""
    stem = f"{prefix}-{episode}"
    return f"{stem}-{re.sub(r'[^A-Za-z0-9_-]', '_', task)[:80]}" if task else stem


def default_fps(frames: Sequence[Any]) -> float:
    return min(max(len(frames) / SECONDS, FPS_RANGE[0]), FPS_RANGE[1])


def images_of(frames: Sequence[Any]) -> list["Image"]:
    """A Pillow image for each frame, all of one size. A frame without one shows its text."""
    from PIL import Image

    drawn = [image_of(frame) for frame in frames]
    size = max(image.width for image in drawn), max(image.height for image in drawn)
    for index, image in enumerate(drawn):
        if image.size != size:
            drawn[index] = Image.new("RGB", size, PAPER)
            drawn[index].paste(image)
    return drawn


def image_of(frame: Any) -> "Image":
    from PIL import Image

    if "image" in frame:
        return Image.open(io.BytesIO(base64.b64decode(frame["image"]))).convert("RGB")
    return _typeset(frame["text"])


def gif(images: Sequence["Image"], fps: float) -> bytes:
    first, *others = images
    pauses = [max(round(1000 / fps), _SHORTEST_GIF_FRAME_MS)] * len(others)
    pauses.append(1000 * LAST_FRAME_SECONDS)
    file = io.BytesIO()
    first.save(file, "GIF", save_all=True, append_images=others, duration=pauses, loop=0)
    return file.getvalue()


def mp4(images: Sequence["Image"], fps: float) -> bytes:
    """H.264 in 4:2:0, which browsers and slides play. That needs an even width and height."""
    from fractions import Fraction

    import numpy as np

    av = optional("av", "video")
    file = io.BytesIO()
    with av.open(file, "w", format="mp4") as container:
        rate = Fraction(min(fps, _MOST_MP4_FPS)).limit_denominator(1000)
        stream = container.add_stream("h264", rate=rate)
        width, height = images[0].size
        stream.width = width + width % 2
        stream.height = height + height % 2
        stream.pix_fmt = "yuv420p"
        for image in images:
            pixels = np.pad(np.asarray(image), ((0, height % 2), (0, width % 2), (0, 0)), "edge")
            container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, format="rgb24")))
        container.mux(stream.encode())
    return file.getvalue()


def _typeset(text: str) -> "Image":
    """Text as an image. Pillow's own font is proportional, so each character is put in a cell."""
    from PIL import Image, ImageDraw, ImageFont

    lines = [line[:MAX_COLUMNS] for line in text.expandtabs().splitlines()[:MAX_LINES]] or [""]
    width, height = CELL
    size = (max(map(len, lines)) + 4) * width, (len(lines) + 2) * height
    image = Image.new("RGB", size, PAPER)
    font = ImageFont.load_default(15)
    draw = ImageDraw.Draw(image)
    for row, line in enumerate(lines):
        for column, character in enumerate(line):
            if not character.isspace():
                draw.text(
                    ((column + 2.5) * width, (row + 1.75) * height), character, INK, font, "ms"
                )
    return image
