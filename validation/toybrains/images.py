"""Draw a 64 x 64 toy brain from sixteen ordinal attributes."""

import numpy as np
from numpy.typing import NDArray

SIZE = 64
STATES = 5
ATTRIBUTES = (
    "brain_width",
    "brain_height",
    "brain_brightness",
    "border_brightness",
    *(f"shape{i}_{part}" for i in range(4) for part in ("size", "brightness", "corners")),
)

_CENTRES = ((-8.5, -9.5), (8.5, -9.5), (-8.5, 9.5), (8.5, 9.5))
_SHAPE_COLOURS = np.array([[1, 0.3, 0.2], [0.3, 1, 0.3], [0.2, 0.5, 1], [1, 0.9, 0.2]], np.float32)
_BRAIN_COLOUR = np.array([0.9, 0.6, 0.9], np.float32)
_CORNERS = (3, 4, 5, 6, 12)
_Y, _X = np.mgrid[:SIZE, :SIZE] - (SIZE - 1) / 2


def _coverage(depth: NDArray[np.float64]) -> NDArray[np.float32]:
    """Share of each pixel inside an outline, from its depth in pixels: a smooth edge."""
    return np.clip(depth + 0.5, 0, 1).astype(np.float32)


def _ellipse(half_width: float, half_height: float) -> NDArray[np.float32]:
    radius = np.hypot(_X / half_width, _Y / half_height)
    return _coverage((1 - radius) * min(half_width, half_height))


def _polygon(centre: tuple[float, float], radius: float, corners: int) -> NDArray[np.float32]:
    normals = 2 * np.pi * np.arange(corners)[:, None, None] / corners
    reach = ((_X - centre[0]) * np.sin(normals) + (_Y - centre[1]) * np.cos(normals)).max(axis=0)
    return _coverage(radius * np.cos(np.pi / corners) - reach)


def render(attributes: NDArray[np.int64]) -> NDArray[np.uint8]:
    """Images (n, 64, 64, 3) from attribute states (n, 16), each in ``range(STATES)``."""
    sizes = [(22 + 1.5 * w, 25 + 1.5 * h) for w in range(STATES) for h in range(STATES)]
    outer = np.array([_ellipse(w, h) for w, h in sizes])
    inner = np.array([_ellipse(w - 2.5, h - 2.5) for w, h in sizes])
    shapes = [
        np.array([[_polygon(centre, 4 + s, c) for c in _CORNERS] for s in range(STATES)])
        for centre in _CENTRES
    ]
    images = np.empty((len(attributes), SIZE, SIZE, 3), np.uint8)
    for image, states in zip(images, attributes, strict=True):
        width, height, brain, border = states[:4].tolist()
        outline = width * STATES + height
        parts = [
            (outer[outline], np.full(3, 0.4 + 0.15 * border, np.float32)),
            (inner[outline], _BRAIN_COLOUR * (0.15 + 0.06 * brain)),
        ]
        for i, (size, brightness, corners) in enumerate(states[4:].reshape(4, 3).tolist()):
            parts.append((shapes[i][size, corners], _SHAPE_COLOURS[i] * (0.5 + brightness / 8)))
        canvas = np.zeros((3, SIZE, SIZE), np.float32)
        for mask, colour in parts:
            canvas += mask * (colour[:, None, None] - canvas)
        image[:] = np.rint(255 * canvas).transpose(1, 2, 0)
    return images
