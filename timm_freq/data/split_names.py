"""The names that people give their splits."""

WHOLE = "all"  # The one split of a folder that has none.
ROLES = {
    "train": ("train", "training"),
    "val": ("val", "validation", "valid"),
    "test": ("test", "testing"),
}
