"""Training losses on clean and adversarial logits."""

import torch.nn.functional as F
from torch import Tensor


def kl_divergence(clean_logits: Tensor, adversarial_logits: Tensor) -> Tensor:
    """The batch mean of KL(p(clean) || p(adversarial)), with a gradient through both sides, as TRADES has it.

    It is computed on log-probabilities, because probabilities underflow to NaN at large logit gaps.
    """
    clean, adversarial = clean_logits.log_softmax(1), adversarial_logits.log_softmax(1)
    return F.kl_div(adversarial, clean, reduction="batchmean", log_target=True)
