"""Which column of a row holds which pixel of its image."""

import math

import numpy as np

from moebench.core.images import Image


def pixel_columns(image: Image) -> np.ndarray:
    """Each pixel's column, [channels, height, width]. Channels are the shorter of the two ends."""
    columns = np.arange(math.prod(image)).reshape(image)
    if len(image) == 2:
        return columns[None]
    return columns.transpose(2, 0, 1) if image[2] < image[0] else columns


def shifted_columns(image: Image, columns: int, reach: int) -> np.ndarray:
    """[shifts, columns]: where each shift of up to `reach` pixels takes a column, or −1.

    Columns after the image's, such as the intercept, stay where they are.
    """
    pixels, moves = pixel_columns(image), range(2 * reach + 1)
    _, height, width = pixels.shape
    framed = np.pad(pixels, ((0, 0), (reach, reach), (reach, reach)), constant_values=-1)
    table = np.tile(np.arange(columns), (len(moves), len(moves), 1))
    for down in moves:
        for right in moves:
            table[down, right, pixels] = framed[:, down : down + height, right : right + width]
    return table.reshape(-1, columns)
