"""Video files: their formats, and where each episode's goes."""

import io
import os
import re
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from scrimmage.shared.contracts.errors import ScrimmageError
from scrimmage.shared.reports.plotting import optional

if TYPE_CHECKING:
    from PIL.Image import Image

SUFFIXES = (".mp4", ".gif")
MAX_FRAMES = 501
FAILURES = 10
"""How many failures are shown unless the user gives a limit."""
LAST_FRAME_SECONDS = 2
_SHORTEST_GIF_FRAME_MS = 20
_MOST_MP4_FPS = 120


class VideoTarget:
    """A file or a folder that the user named. One that cannot be written is refused at once."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self._path = Path(path).expanduser()
        suffix = self._path.suffix.lower()
        has_extension = re.fullmatch(r"\.[a-z]\w{1,3}", suffix) is not None
        self._is_folder = self._path.is_dir() or not has_extension
        if self._is_folder:
            suffix = ".mp4" if find_spec("av") else ".gif"
        elif suffix not in SUFFIXES:
            message = f"{path} must be a folder, or end in {' or '.join(SUFFIXES)}."
            raise ScrimmageError("bad_option", message)
        elif suffix == ".mp4":
            optional("av", "video")
        self._suffix = suffix
        self._folder = self._path if self._is_folder else self._path.parent
        nearest = next(p for p in (self._folder, *self._folder.parents) if os.access(p, os.F_OK))
        if not nearest.is_dir() or not os.access(nearest, os.W_OK):
            message = f"Cannot write {path}: {nearest} is read-only, or is not a folder."
            raise ScrimmageError("unwritable_file", message)

    def file(self, episode: int, task: str | None, one_of_many: bool = False) -> Path:
        """Where an episode's video goes. This makes the folder if it is missing."""
        try:
            self._folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            message = f"Cannot make the folder {self._folder}: {error.strerror}."
            raise ScrimmageError("unwritable_file", message) from None
        if not (self._is_folder or one_of_many):
            return self._path
        parts = ["episode" if self._is_folder else self._path.stem, str(episode)]
        if task:
            parts.append(re.sub(r"[^A-Za-z0-9_-]", "_", task)[:80])
        return self._folder / ("-".join(parts) + self._suffix)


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
