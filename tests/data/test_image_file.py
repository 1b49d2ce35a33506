import struct

import numpy as np
import pytest
from PIL import Image, ImageOps

from timm_freq import InputError
from timm_freq.data import read_image

GREY = np.arange(0, 240, 10, dtype=np.uint8).reshape(4, 6)


def rotated(path):
    exif = Image.Exif()
    exif[0x0112] = 6  # Shown after a clockwise quarter turn.
    Image.fromarray(np.rot90(GREY)).save(path, "PNG", exif=exif)


@pytest.mark.parametrize(
    "save",
    [
        rotated,
        lambda path: Image.fromarray(GREY).save(path, "BMP"),
        lambda path: Image.fromarray(GREY.astype(np.uint16) * 257).save(path, "PNG"),
        lambda path: Image.fromarray(GREY).convert("P").save(path, "PNG"),
        lambda path: Image.fromarray(GREY).convert("RGBA").save(path, "PNG"),
        lambda path: Image.fromarray(GREY).convert("CMYK").save(path, "TIFF"),
    ],
)
def test_one_picture_reads_the_same_however_it_was_saved(save, tmp_path):
    save(tmp_path / "misnamed.JPG")
    assert np.array_equal(read_image(tmp_path / "misnamed.JPG"), np.stack([GREY] * 3, axis=2))


def test_transparent_pixels_are_white_whatever_lies_under_them(tmp_path):
    Image.new("RGBA", (2, 2), (255, 0, 0, 0)).save(tmp_path / "a.png")
    assert read_image(tmp_path / "a.png").getpixel((0, 0)) == (255, 255, 255)


def test_unreadable_files_are_named(tmp_path):
    Image.effect_noise((64, 64), 50).save(tmp_path / "cut.png")
    (tmp_path / "cut.png").write_bytes((tmp_path / "cut.png").read_bytes()[:500])
    (tmp_path / "text.png").write_text("hello")
    for name in ("cut.png", "text.png", "absent.png"):
        with pytest.raises(InputError, match=f"cannot read .*{name}"):
            read_image(tmp_path / name)


@pytest.mark.parametrize("side", [9_000, 20_000])
def test_a_huge_image_is_refused_from_its_header(side, tmp_path):
    (tmp_path / "huge.pgm").write_text(f"P5 {side} {side} 255 ")
    with pytest.raises(InputError, match="80 million pixels"):
        read_image(tmp_path / "huge.pgm")


@pytest.mark.parametrize("suffix", ["png", "tif", "webp"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_every_orientation_turns_as_in_pillow(orientation, suffix, tmp_path):
    exif, path = Image.Exif(), tmp_path / f"a.{suffix}"
    exif[0x0112] = orientation
    Image.frombytes("RGB", (3, 2), bytes(range(0, 180, 10))).save(path, exif=exif)
    with Image.open(path) as file:
        assert read_image(path).tobytes() == ImageOps.exif_transpose(file).tobytes()


def test_a_mistyped_exif_field_does_not_matter(tmp_path):
    fields = struct.pack("<HHII", 0x0112, 3, 1, 6) + struct.pack("<HHI4s", 0x011A, 2, 3, b"72")  # A number as text.
    Image.new("RGB", (8, 4)).save(tmp_path / "a.jpg", exif=b"Exif\0\0II*\0\x08\0\0\0\x02\0" + fields + bytes(4))
    assert read_image(tmp_path / "a.jpg").size == (4, 8)
