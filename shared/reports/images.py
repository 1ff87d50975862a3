"""Encodes images for JSON replies."""

import base64
import io

import numpy as np
from numpy.typing import NDArray

MAX_IMAGE_SIDE = 640


def png(pixels: NDArray[np.uint8]) -> str:
    """`[height, width, 3]` as a PNG of a bounded size, in base64."""
    from PIL import Image

    image = Image.fromarray(pixels)
    file = io.BytesIO()
    image.thumbnail((MAX_IMAGE_SIDE, MAX_IMAGE_SIDE))
    image.save(file, "PNG", compress_level=3)
    return base64.b64encode(file.getvalue()).decode()
