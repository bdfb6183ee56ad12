"""The shape of the image that a row holds, as its user states it."""

import math
from typing import Any

from moebench.core import checks
from moebench.core.errors import UserError

Image = tuple[int, ...]  # empty for rows that are no images


def image_shape(key: str, value: Any) -> Image:
    if not (isinstance(value, list | tuple) and len(value) in (0, 2, 3)):
        raise UserError(
            f"{key} must be [height,width], [channels,height,width] or [height,width,channels]; "
            f"got {value!r}."
        )
    return tuple(checks.whole(1)(key, size) for size in value)


def check_pixels(key: str, image: Image, columns: int, categorical: int) -> None:
    if image and (categorical or columns != math.prod(image)):
        raise UserError(
            f"{key}={list(image)} needs {math.prod(image):,} numeric columns and no others, but "
            f"there are {columns - categorical:,} numeric and {categorical:,} categorical ones."
        )
