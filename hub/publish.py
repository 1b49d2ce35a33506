"""Push every released model to the Hub as OWNER/ARCHITECTURE.TAG, and record each id and revision in the package.

Commit the new hub.json files. `pretrained=True` then downloads that revision wherever the bundled file is absent.
"""

import argparse
import json
import sys

import released

from timm_freq import InputError, push, weights
from timm_freq.files import write_text


def publish(name: str, owner: str, *, public: bool) -> str:
    pushed = push(name, f"{owner}/{name}", public=public)
    note = {"repo_id": pushed.repo_id, "revision": pushed.revision}
    write_text(weights.ROOT / name / "hub.json", json.dumps(note, indent=2) + "\n")
    return pushed.url


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("owner", metavar="OWNER", help="a Hub user or organisation")
    parser.add_argument("--public", action="store_true", help="without this, only OWNER's tokens can download them")
    parser.add_argument("--only", nargs="+", choices=released.names(), default=released.names(), metavar="NAME")
    args = parser.parse_args()
    if not weights.ROOT.resolve().is_relative_to(released.HUB.resolve().parent / "timm_freq"):
        parser.error("timm_freq is imported from outside this clone, where the ids would be lost; `pip install -e .`")
    status = 0
    for name in args.only:
        try:
            print(publish(name, args.owner, public=args.public))
        except InputError as error:
            print(f"error: {name}: {error}", file=sys.stderr)
            status = 2
    return status


if __name__ == "__main__":
    sys.exit(main())
