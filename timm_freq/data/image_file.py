"""Read an image file as a person sees it."""

import io
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, UnidentifiedImageError

from timm_freq.errors import InputError

MAX_PIXELS = 80_000_000
MAX_ASPECT = 100  # Resizing its shorter side would make a thinner strip enormous.

# ImageOps.exif_transpose also rewrites the EXIF block, and fails on the mistyped fields that cameras leave there.
_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


def read_image(path: str | Path, content: bytes | None = None) -> Image.Image:
    """Decode to 8-bit RGB: upright, with 16-bit grey rescaled and transparency laid over white.

    With `content`, `path` only names the image in errors.
    """
    too_large = InputError(f"{path} has more than {MAX_PIXELS // 10**6} million pixels; shrink it first")
    try:
        with Image.open(path if content is None else io.BytesIO(content)) as file:
            if file.width * file.height > MAX_PIXELS:
                raise Image.DecompressionBombError
            image = file.copy()
            turn = _UPRIGHT.get(file.getexif().get(ExifTags.Base.Orientation, 1))
    except Image.DecompressionBombError:
        raise too_large from None
    except UnidentifiedImageError:
        raise InputError(
            f"cannot read {path} as an image: it is empty, damaged or in a format that Pillow lacks"
        ) from None
    except (OSError, SyntaxError, ValueError) as error:
        raise InputError(f"cannot read {path} as an image: {error}") from None
    if turn is not None:
        image = image.transpose(turn)
    if max(image.size) > MAX_ASPECT * min(image.size):
        raise InputError(f"{path} is more than {MAX_ASPECT} times as long as it is wide; crop it first")
    if image.mode == "F":
        raise InputError(f"{path} holds floating-point values of unknown range; save it with 8 or 16 bits")
    if image.mode.startswith("I"):  # Pillow's own conversion clips these at 255.
        image = Image.fromarray((np.asarray(image) / 257).round().clip(0, 255).astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("RGB")
