"""Navon (1977) compound figures: a large circle or square made of small circles or squares."""

import math
from collections.abc import Iterator

import numpy as np
from PIL import Image, ImageDraw

CIRCLE, SQUARE = 0, 1
_CANVAS = 224  # Lengths are in pixels of this canvas, so that a seed gives the same figures at every size.
_OVERSAMPLE = 4  # Pillow does not antialias, and a small jagged circle looks like a polygon.
_EQUAL_AREA = math.sqrt(math.pi) / 2  # A square this much narrower than a circle has its area, so the same ink.
_MIN_DIAMETER = 9.0  # Smaller elements are hard to tell apart.


def _ring(shape: int, radius: float, steps: int) -> list[complex]:
    """Return the centres of 4 * steps evenly spaced elements, or of a single one for no steps."""
    if steps == 0:
        return [0j]
    if shape == CIRCLE:
        angles = [math.pi / 4 + math.pi / 2 * i / steps for i in range(steps)]
        quarter = [radius * complex(math.cos(angle), math.sin(angle)) for angle in angles]
    else:
        quarter = [radius * _EQUAL_AREA * complex(1 - 2 * i / steps, 1) for i in range(steps)]
    return [point * turn for turn in (1, 1j, -1, -1j) for point in quarter]


def _figure(rng: np.random.Generator, global_shape: int, local_shape: int, size: int) -> Image.Image:
    # No random draw depends on a label, so none can predict one.
    radius = rng.uniform(42, 96)
    solid = rng.random() < 0.25
    # Squares on a circle's diagonal are the first to touch, so they set the limit for all four combinations.
    room = 0.68 * math.pi / 2 * radius
    steps = int(rng.integers(4 if solid else 3, int(room / _MIN_DIAMETER) + 1))
    diameter = rng.uniform(max(_MIN_DIAMETER, 0.5 * room / steps), min(room / steps, 24))
    outlined = rng.random() < 0.5
    line_width = rng.uniform(1.2, 0.24 * diameter)
    slack = _CANVAS / 2 - 3 - radius - diameter / 2
    centre = complex(*(_CANVAS / 2 + rng.uniform(-slack, slack, 2)))
    ink, paper = int(rng.integers(0, 50)), int(rng.integers(206, 256))
    if rng.random() < 0.5:
        ink, paper = paper, ink

    # Nested rings give a solid circle exactly as many elements as a solid square, which a clipped grid would not.
    rings = range(steps, -1, -2) if solid else [steps]
    points = [centre + point for ring in rings for point in _ring(global_shape, radius * ring / steps, ring)]
    layers = [(diameter, ink), (diameter - 2 * line_width, paper)] if outlined else [(diameter, ink)]

    scale = _OVERSAMPLE * size / _CANVAS
    image = Image.new("L", (_OVERSAMPLE * size, _OVERSAMPLE * size), paper)
    draw = ImageDraw.Draw(image)
    paint = draw.ellipse if local_shape == CIRCLE else draw.rectangle
    for width, grey in layers:
        half = max(0, round((width * scale * (1 if local_shape == CIRCLE else _EQUAL_AREA) - 1) / 2))
        for point in points:
            x, y = int(point.real * scale), int(point.imag * scale)
            paint((x - half, y - half, x + half, y + half), fill=grey)
    return image.reduce(_OVERSAMPLE).convert("RGB")


def compound_figures(count: int = 4152, seed: int = 0, size: int = 224) -> Iterator[tuple[Image.Image, int, int]]:
    """Yield (RGB image, global label, local label), with 0 for a circle and 1 for a square.

    Each block of four figures holds every combination of labels once, in random order.
    """
    if count < 0 or size < 1:
        raise ValueError(f"count must be at least 0 and size at least 1, got count={count} and size={size}")
    rng = np.random.default_rng(seed)
    for start in range(0, count, 4):
        for combination in rng.permutation(4)[: count - start]:
            global_shape, local_shape = divmod(int(combination), 2)
            yield _figure(rng, global_shape, local_shape, size), global_shape, local_shape
