"""A replay, as text and as a video."""

import base64
import json
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

from scrimmage.client.downloads import replacing
from scrimmage.shared.contracts.results.runs import ReplayDocument
from scrimmage.shared.reports import videos

if TYPE_CHECKING:
    from PIL.Image import Image


class Replay(ReplayDocument):
    """An episode's `frames`. In a notebook it shows itself."""

    @property
    def fps(self) -> float:
        return videos.default_fps(self["frames"])

    def images(self) -> list["Image"]:
        """A Pillow image for each frame, all of one size. A frame without one shows its text."""
        return videos.images_of(self["frames"])

    def gif(self, fps: float | None = None) -> bytes:
        return videos.gif(self.images(), fps or self.fps)

    def mp4(self, fps: float | None = None) -> bytes:
        """The replay as an MP4 file. It needs the `video` extra."""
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


def action_name(move: Any) -> str:
    return move["name"] or json.dumps(_rounded(move["action"]))


def _rounded(value: Any) -> Any:
    return json.loads(json.dumps(value), parse_float=lambda text: round(float(text), 3))
