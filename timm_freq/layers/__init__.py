"""Modules that work alone, in any network."""

from timm_freq.layers.fpcm import FPCM, scheduled_cutoff, set_cutoff
from timm_freq.layers.gas import GAS, RADII, EntropyFilter, set_statistics

__all__ = ["FPCM", "GAS", "RADII", "EntropyFilter", "scheduled_cutoff", "set_cutoff", "set_statistics"]
