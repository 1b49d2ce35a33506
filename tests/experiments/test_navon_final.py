from collections import Counter

import numpy as np
import pytest

from experiments.navon_final import compound_figures


@pytest.fixture(scope="module")
def figures():
    return list(compound_figures(48))


def contents(figures):
    return [(image.tobytes(), *labels) for image, *labels in figures]


def ink_mask(image):
    grey = np.asarray(image.convert("L"), dtype=int)
    contrast = np.abs(grey - grey[0, 0])
    return contrast > 0.4 * contrast.max()


def first_element(pixels):
    todo, found = [min(pixels)], set()
    while todo:
        y, x = pixel = todo.pop()
        if pixel in pixels and pixel not in found:
            found.add(pixel)
            todo += [(y + dy, x + dx) for dy in (-1, 0, 1) for dx in (-1, 0, 1)]
    return found


def is_square(pixels):
    # A square reaches sqrt(2) times as far along its diagonals as along its axes, and a circle equally far.
    y, x = np.array(list(pixels)).T
    return (np.ptp(x + y) + np.ptp(x - y)) / np.sqrt(2) / (np.ptp(x) + np.ptp(y)) > 1.22


def test_seed_fixes_the_figures(figures):
    assert contents(compound_figures(6)) == contents(figures[:6])
    assert contents(compound_figures(6, seed=1)) != contents(figures[:6])


def test_combinations_are_balanced(figures):
    assert Counter(figure[1:] for figure in figures) == {(0, 0): 12, (0, 1): 12, (1, 0): 12, (1, 1): 12}


def test_figures_are_inside_the_canvas(figures):
    for size, batch in ((224, figures), (128, compound_figures(4, size=128))):
        for image, _, _ in batch:
            assert (image.mode, image.size) == ("RGB", (size, size))
            pixels = np.asarray(image)
            assert (pixels[[0, -1]] == pixels[0, 0]).all()
            assert (pixels[:, [0, -1]] == pixels[0, 0]).all()


def test_labels_match_the_geometry(figures):
    for image, global_label, local_label in figures:
        pixels = set(map(tuple, np.argwhere(ink_mask(image)).tolist()))
        assert is_square(pixels) == global_label
        assert is_square(first_element(pixels)) == local_label


@pytest.mark.parametrize("arguments", [{"count": -1}, {"size": 0}])
def test_bad_arguments_are_refused(arguments):
    with pytest.raises(ValueError, match="at least"):
        next(compound_figures(**arguments))
