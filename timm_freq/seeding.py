"""Seeds derived from a position in the work, so that resumed work draws the numbers it would have drawn."""

import numpy as np


def derive_seed(*position: int) -> int:
    return int(np.random.SeedSequence(position).generate_state(1)[0])
