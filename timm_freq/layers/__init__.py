"""Modules that work alone, in any network."""

from timm_freq.layers.fpcm import FPCM, scheduled_cutoff, set_cutoff

__all__ = ["FPCM", "scheduled_cutoff", "set_cutoff"]
