import numpy as np
import pytest
from scipy.spatial import ConvexHull
from skimage.measure import label, regionprops

from timm_freq.data import SHAPES, navon_figures, plain_shapes


def ink(image):
    pixels = np.asarray(image).astype(int)
    contrast = np.abs(pixels - pixels[0, 0]).sum(2)
    return contrast > contrast.max() / 4


def shape_of(mask):
    """A circle covers pi / 4 of its box, and a square all of it."""
    points = np.argwhere(mask)
    return SHAPES[int(ConvexHull(points).volume > 0.91 * np.ptp(points, axis=0).prod())]


def test_plain_shapes_are_what_their_labels_say():
    assert all(shape_of(ink(image)) == SHAPES[index] for image, index in plain_shapes(24))


def test_navon_figures_are_what_both_labels_say():
    for image, large, small in navon_figures(24, size=448):
        mask = ink(image)
        assert shape_of(mask) == SHAPES[large]
        assert shape_of(min(regionprops(label(mask)), key=lambda region: region.area).image) == SHAPES[small]


@pytest.mark.parametrize("generate", [plain_shapes, navon_figures])
def test_a_picture_follows_from_the_seed_and_its_place(generate):
    assert list(generate(2, seed=1)) == list(generate(3, seed=1))[:2] != list(generate(2, seed=2))
