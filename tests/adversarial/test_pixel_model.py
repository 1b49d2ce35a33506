import pytest
import torch
from torchvision.transforms.functional import normalize

from tests.support import narrow_resnet
from timm_freq import InputError, PixelModel
from timm_freq.adversarial import eval_mode


def test_normalises_with_the_models_own_statistics():
    model, pixels = narrow_resnet().eval(), torch.rand(2, 3, 8, 8)
    expected = model(normalize(pixels, (0.4914, 0.4822, 0.4465), (0.2471, 0.2435, 0.2616)))
    wrapped = PixelModel(model)
    torch.testing.assert_close(wrapped(pixels), expected)
    assert not wrapped.training


def test_a_greyscale_model_gets_one_channel_of_statistics():
    assert PixelModel(narrow_resnet(in_chans=1))(torch.rand(2, 1, 8, 8)).shape == (2, 10)


def test_never_guesses_statistics_or_normalises_twice():
    with pytest.raises(InputError, match="mean= and std="):
        PixelModel(torch.nn.Flatten())
    with pytest.raises(InputError, match="twice"):
        PixelModel(PixelModel(narrow_resnet()), (0.5,), (0.5,))


def test_eval_mode_gives_frozen_layers_their_mode_back():
    model = narrow_resnet()
    model.bn1.eval()
    with eval_mode(model):
        assert not any(module.training for module in model.modules())
    assert [name for name, module in model.named_modules() if not module.training] == ["bn1"]
