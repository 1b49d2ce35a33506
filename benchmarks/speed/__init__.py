"""`make bench`: timm_freq beside its peers and beside plain code."""
