"""Deal a folder of class folders into train/, val/ and test/, 60/20/20 in each class, as links.

    python experiments/split_folder.py SOURCE TARGET --without BACKGROUND_Google

The order is that of each file's SHA-256 with the seed, so it depends on neither names nor library versions. A file
with the same bytes as an earlier one is left out, so that none is both trained on and tested.
"""

import argparse
import hashlib
from collections.abc import Collection
from pathlib import Path


def deal(source: Path, *, without: Collection[str] = (), seed: int = 0) -> dict[str, list[Path]]:
    splits: dict[str, list[Path]] = {"train": [], "val": [], "test": []}
    met: set[bytes] = set()
    for folder in sorted(path for path in source.iterdir() if path.is_dir() and path.name not in without):
        keyed = {hashlib.sha256(b"%d " % seed + path.read_bytes()).digest(): path for path in sorted(folder.iterdir())}
        files = [keyed[key] for key in sorted(keyed.keys() - met)]
        met |= keyed.keys()
        fifth = round(len(files) / 5)
        splits["test"] += files[:fifth]
        splits["val"] += files[fifth : 2 * fifth]
        splits["train"] += files[2 * fifth :]
    return splits


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("source", type=Path)
    parser.add_argument("target", type=Path)
    parser.add_argument("--without", nargs="+", default=(), help="classes to leave out")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    splits = deal(args.source, without=args.without, seed=args.seed)
    args.target.mkdir(parents=True)  # Fails on an earlier split, which this one would otherwise mix with.
    for split, files in splits.items():
        for file in files:
            link = args.target / split / file.parent.name / file.name
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(file.resolve())
        print(split, len(files))
