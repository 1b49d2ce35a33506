"""Seeded pictures of circles and squares: plain ones, and Navon figures, whose large shape is made of small ones."""

import math
from collections.abc import Iterator

import numpy as np
from PIL import Image, ImageDraw

SHAPES = ("circle", "square")
_CANVAS = 448  # Drawn large and then shrunk, for smooth edges.

Point = tuple[float, float]


def plain_shapes(count: int, seed: int = 0, size: int = 224) -> Iterator[tuple[Image.Image, int]]:
    """Pictures of one outlined or filled shape, with its index in `SHAPES`. The labels alternate."""
    for index in range(count):
        rng, label = np.random.default_rng([seed, 0, index]), index % 2
        half, ink = rng.uniform(0.14, 0.48), Image.new("L", (_CANVAS, _CANVAS))
        line_width = half if rng.random() < 0.3 else half * _log_uniform(rng, 0.015, 0.45)
        _draw(ImageDraw.Draw(ink), label, _centre(rng, half), half, line_width)
        yield _coloured(ink, rng, size), label


def navon_figures(count: int, seed: int = 0, size: int = 224) -> Iterator[tuple[Image.Image, int, int]]:
    """Compound figures with their global and their local label. The four pairs of labels take turns."""
    for index in range(count):
        rng, (large, small) = np.random.default_rng([seed, 1, index]), divmod(index % 4, 2)
        extent, per_side = rng.uniform(0.2, 0.48), int(rng.integers(3, 10))
        # Neighbours on a circle are closer than on a square and may be diagonal, so at 0.55 they all but touch.
        small_share = rng.uniform(0.25, 0.55) / per_side
        half = extent / (1 + small_share)
        line_width = half * small_share * (1 if rng.random() < 0.5 else rng.uniform(0.2, 0.5))
        (x, y), ink = _centre(rng, extent), Image.new("L", (_CANVAS, _CANVAS))
        draw = ImageDraw.Draw(ink)
        for ring in range(per_side, -1, -2) if rng.random() < 0.25 else [per_side]:
            for u, v in _ring(large, ring):
                reach = half * ring / per_side
                _draw(draw, small, (x + reach * u, y + reach * v), half * small_share, line_width)
        yield _coloured(ink, rng, size), large, small


def _log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    return math.exp(rng.uniform(math.log(low), math.log(high)))


def _centre(rng: np.random.Generator, extent: float) -> Point:
    x, y = rng.uniform(extent + 0.01, 0.99 - extent, 2)
    return x, y


def _ring(shape: int, per_side: int) -> list[Point]:
    """4 `per_side` evenly spaced points on the shape of half-width 1, or its centre if that is none."""
    if SHAPES[shape] == "circle":
        angles = np.linspace(0, 2 * math.pi, 4 * per_side, endpoint=False)
        return [(math.cos(angle), math.sin(angle)) for angle in angles] or [(0, 0)]
    steps = np.linspace(-1, 1, per_side, endpoint=False).tolist()
    return [point for t in steps for point in ((t, -1), (1, t), (-t, 1), (-1, -t))] or [(0, 0)]


def _draw(draw: ImageDraw.ImageDraw, shape: int, centre: Point, half: float, line_width: float) -> None:
    """Lengths are shares of the picture's side. A line as wide as `half` fills the shape."""
    box = [round(_CANVAS * (middle + side * half)) for side in (-1, 1) for middle in centre]
    outline = draw.ellipse if SHAPES[shape] == "circle" else draw.rectangle
    outline(box, 255 if line_width >= half else None, 255, max(1, round(_CANVAS * line_width)))


def _coloured(ink: Image.Image, rng: np.random.Generator, size: int) -> Image.Image:
    """Dark on light or light on dark: half in black and white, half in tints."""
    tint = rng.integers(0, 90, (2, 3)) * rng.integers(2)
    colours = rng.permutation(np.stack([tint[0], 255 - tint[1]]))
    figure, ground = (Image.new("RGB", (size, size), tuple(colour)) for colour in colours.tolist())
    return Image.composite(figure, ground, ink.resize((size, size), Image.Resampling.BOX))
