import re

import torch.nn.functional as F

from tests.support import ROOT
from timm_freq import Threat


def test_the_manuals_foolbox_and_art_examples_attack_the_model():
    page = (ROOT / "docs/other-libraries.md").read_text(encoding="utf-8")
    setup, *attacks = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    assert len(attacks) == 2
    for attack in attacks:
        names = {}
        exec(setup + attack, names)
        model, images, labels, adversarial = (names[key] for key in ("pixel_model", "images", "labels", "adversarial"))
        assert Threat().allows(adversarial, images).all()
        assert F.cross_entropy(model(adversarial), labels) > F.cross_entropy(model(images), labels) + 0.05
