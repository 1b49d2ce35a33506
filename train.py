#!/usr/bin/env python3
"""Adversarial training with timm's flags. This is `timm-freq train`."""

import sys

from timm_freq.cli import main

if __name__ == "__main__":
    sys.exit(main(["train", *sys.argv[1:]]))
