"""Read an image file as a person sees it."""

import warnings
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from timm_freq.errors import InputError

MAX_PIXELS = 80_000_000


def read_image(path: str | Path) -> Image.Image:
    """Decode to 8-bit RGB: upright, with 16-bit grey rescaled and transparency laid over white."""
    too_large = InputError(f"{path} has more than {MAX_PIXELS // 10**6} million pixels; shrink it first")
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", Image.DecompressionBombWarning)  # MAX_PIXELS is below Pillow's limit.
            with Image.open(path) as file:
                if file.width * file.height > MAX_PIXELS:
                    raise Image.DecompressionBombError
                image = ImageOps.exif_transpose(file)
    except Image.DecompressionBombError:
        raise too_large from None
    except (OSError, SyntaxError, ValueError) as error:
        raise InputError(f"cannot read {path} as an image: {error}") from None
    if image.mode == "F":
        raise InputError(f"{path} holds floating-point values of unknown range; save it with 8 or 16 bits")
    if image.mode.startswith("I"):  # Pillow's own conversion clips these at 255.
        image = Image.fromarray((np.asarray(image) / 257).round().clip(0, 255).astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("RGB")
