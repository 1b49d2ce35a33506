"""The names that people give their splits."""

from pathlib import PurePath

WHOLE = "all"  # The one split of a folder that has none.
ROLES = {
    "train": ("train", "training"),
    "val": ("val", "validation", "valid"),
    "test": ("test", "testing"),
}


def public_name(split: str) -> str:
    """A split can be given as a path, of which records and cards keep only the end."""
    return PurePath(split).name or split
