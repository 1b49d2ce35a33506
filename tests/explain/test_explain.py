import math

import pytest
import timm
import torch
import torch.nn.functional as F

from tests.support import TINY_BACKBONE, narrow_resnet
from timm_freq import FPCM, GAS, InputError, PixelModel
from timm_freq.explain import Spectrum, grad_cam, high_share, measure_spectrum, plot_cutoff, plot_grad_cam, plot_spectra


def test_the_high_share_of_two_waves_is_that_of_their_squared_amplitudes():
    phase = 2 * math.pi * torch.arange(16) / 16
    maps = 7 + 2 * (3 * phase).sin()[:, None] + (5 * phase).cos()
    assert high_share(maps[None, None]).item() == pytest.approx(1 / (1 + 4))
    assert high_share(torch.ones(1, 1, 4, 4)).item() == 0


@pytest.mark.parametrize("arguments", [{}, {"alpha": 0.8}, {"identity_init": True}])
def test_alpha_is_the_gain_of_a_constant_map(arguments):
    layer, x = FPCM(3, **arguments), (1 + torch.rand(2, 3, 1, 1)).expand(-1, -1, 4, 4)
    for parameter in layer.parameters():
        torch.nn.init.normal_(parameter)
    torch.testing.assert_close(layer.alphas(x), (layer(x) / x)[:, :, 0, 0] / (2 if layer.identity_init else 1))


def test_a_low_pass_lowers_each_stages_share():
    spectrum = measure_spectrum(narrow_resnet(alpha=1.0), [(torch.rand(2, 3, 32, 32), torch.arange(2))])
    assert list(spectrum.high_shares)[:3] == ["act1", "layer1.0", "layer1.fpcm"]
    assert spectrum.alphas == {f"layer{stage}.fpcm": 1 for stage in range(1, 5)}
    for stage in range(1, 5):
        assert spectrum.high_shares[f"layer{stage}.fpcm"] < spectrum.high_shares[f"layer{stage}.0"] / 2


def scaled(heat, size):
    heat = F.interpolate(heat.relu(), size, mode="bilinear")[:, 0]
    return heat / heat.amax((1, 2), keepdim=True).clamp_min(1e-30)


def test_under_average_pooling_each_streams_grad_cam_is_its_class_activation_map():
    model, images = timm.create_model("glp_net", num_classes=50, **TINY_BACKBONE).eval(), torch.rand(2, 3, 96, 96)
    heats, answers = grad_cam(model, images)
    pixel_model = PixelModel(model)
    assert torch.equal(answers, pixel_model(images).argmax(1))
    x, weights = (images - pixel_model.mean) / pixel_model.std, model.head.fc.weight[answers]
    streams = {
        "local stream": (model.local(x)[-1], weights[:, :16]),
        "global stream": (model.gas(x), weights[:, 16:].view(2, 128, 16).mean(2)),
    }
    assert heats.keys() == streams.keys()
    for name, (maps, channel_weights) in streams.items():
        expected = scaled((channel_weights[:, :, None, None] * maps).sum(1, keepdim=True), 96)
        torch.testing.assert_close(heats[name], expected, atol=1e-3, rtol=0)
    assert heats["global stream"].max() == 1


def test_the_figures_hold_the_measurements():
    (axes,) = plot_spectra({"m": Spectrum({"a": 0.25, "b": 0.5}, {"b": 0.75})}).axes
    assert [bar.get_height() for bar in axes.patches] == [25, 50]
    assert [text.get_text()[2:] for text in axes.texts] == ["", "0.75"]
    pixels, heat = torch.rand(3, 16, 16), torch.rand(16, 16)
    assert (plot_grad_cam(pixels, {"map": heat}, "").axes[1].images[1].get_array() == heat.numpy()).all()
    curve, marker = plot_cutoff(pixels).axes[1].lines
    assert curve.get_xdata()[curve.get_xydata()[:, 1].argmax()] == marker.get_xdata()[0] == GAS().radius(pixels[None])


def test_a_model_of_tokens_is_refused():
    model, images = timm.create_model("test_vit"), torch.rand(1, 3, 160, 160)
    with pytest.raises(InputError, match="needs a CNN"):
        grad_cam(model, images)
    with pytest.raises(InputError, match="no spectrum"):
        measure_spectrum(model, [(images, torch.arange(1))])
