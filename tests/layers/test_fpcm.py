import math

import numpy as np
import pytest
import scipy.fft
import timm
import torch

from timm_freq import FPCM, InputError, set_cutoff
from timm_freq.layers import scheduled_cutoff

SPECTRA = ["2d", "flat"]
FORMATS = [torch.contiguous_format, torch.channels_last]


def fft_low_pass(x, beta, spectrum):
    """The definition, with NumPy's complex FFT."""
    x = x.detach().double().numpy()
    height, width = x.shape[2:]
    if spectrum == "2d":
        u, v = np.fft.fftfreq(height)[:, None], np.fft.fftfreq(width)
        low = np.fft.ifft2(np.fft.fft2(x) * np.exp(-(u**2 + v**2) / (2 * beta) ** 2))
    else:
        gain = np.exp(-(np.fft.fftfreq(height * width) ** 2) / (2 * beta**2))
        low = np.fft.ifft(np.fft.fft(x.reshape(*x.shape[:2], -1)) * gain).reshape(x.shape)
    return torch.from_numpy(low.real.copy())


@pytest.mark.parametrize("memory_format", FORMATS)
@pytest.mark.parametrize("gate", ["depthwise", "dense"])
@pytest.mark.parametrize("spectrum", SPECTRA)
def test_matches_the_fft_definition_on_any_map(spectrum, gate, memory_format):
    rng = np.random.default_rng(0)
    for shape in [(1, 1, 1, 1), (2, 3, 7, 7), (2, 3, 1, 9), (1, 2, 56, 56), *rng.integers(1, 12, (15, 4)).tolist()]:
        beta = rng.uniform(0.05, 0.5)
        layer = FPCM(shape[1], beta=beta, gate=gate, spectrum=spectrum, dtype=torch.float64)
        x = torch.randn(shape, dtype=torch.float64).contiguous(memory_format=memory_format)
        weight = layer.gate.weight.flatten(1)
        matrix = torch.diag(weight[:, 0]) if gate == "depthwise" else weight
        alpha = 0.5 + 0.5 * torch.sigmoid(x.mean((2, 3)) @ matrix.T + layer.gate.bias)[:, :, None, None]
        low = fft_low_pass(x, beta, spectrum)
        torch.testing.assert_close(layer(x), alpha * low + (1 - alpha) * (x - low), rtol=0, atol=1e-12)


@pytest.mark.parametrize("alpha", [0, 0.5, 0.75, 1])
def test_fixed_alpha(alpha):
    layer, x = FPCM(3, alpha=alpha), torch.randn(2, 3, 6, 5)
    low = fft_low_pass(x, 1 / 8, "2d").float()
    torch.testing.assert_close(layer(x), alpha * low + (1 - alpha) * (x - low))
    assert not layer.state_dict()


def test_gain_on_alternating_pixels():
    columns = (torch.arange(32.0) % 2 * 2 - 1).expand(1, 1, 32, 32)
    rows = columns.transpose(2, 3)
    for stripes in (rows, columns):
        torch.testing.assert_close(FPCM(1, alpha=1)(stripes), math.exp(-4) * stripes)
    flat = FPCM(1, alpha=1, spectrum="flat")
    torch.testing.assert_close(flat(columns), math.exp(-8) * columns)
    torch.testing.assert_close(flat(rows)[..., 8:-8], rows[..., 8:-8], rtol=0, atol=1e-3)


@pytest.mark.parametrize("memory_format", FORMATS)
@pytest.mark.parametrize("spectrum", SPECTRA)
def test_gradient_matches_finite_differences(spectrum, memory_format):
    x = torch.randn(2, 2, 3, 4, dtype=torch.float64).contiguous(memory_format=memory_format).requires_grad_()
    assert torch.autograd.gradcheck(FPCM(2, spectrum=spectrum).double(), x)


@pytest.mark.parametrize("memory_format", FORMATS)
@pytest.mark.parametrize("spectrum", SPECTRA)
@pytest.mark.parametrize("autocast", [False, True])
@pytest.mark.parametrize(("dtype", "atol"), [(torch.float32, 1e-6), (torch.bfloat16, 4e-2), (torch.float16, 5e-3)])
def test_keeps_dtype_and_memory_format(dtype, atol, autocast, spectrum, memory_format):
    layer, x = FPCM(8, spectrum=spectrum), torch.randn(2, 8, 7, 10)
    expected = layer(x)
    x = x.to(dtype, memory_format=memory_format).requires_grad_()
    with torch.autocast("cpu", dtype, enabled=autocast and dtype != torch.float32):
        out = (layer if autocast else layer.to(dtype))(x)
    (grad,) = torch.autograd.grad(out, x, torch.ones_like(out))
    assert out.dtype == dtype
    assert out.is_contiguous(memory_format=memory_format)
    assert grad.is_contiguous(memory_format=memory_format)
    torch.testing.assert_close(out.float(), expected, rtol=0, atol=atol)


@pytest.mark.parametrize("convert", [torch.jit.script, torch.fx.symbolic_trace])
@pytest.mark.parametrize("alpha", [None, 0.75])
@pytest.mark.parametrize("spectrum", SPECTRA)
def test_torchscript_and_fx_take_any_size(spectrum, alpha, convert):
    layer = FPCM(4, alpha=alpha, spectrum=spectrum)
    converted = convert(layer)
    for x in (torch.randn(2, 4, 8, 8), torch.randn(1, 4, 5, 9).contiguous(memory_format=torch.channels_last)):
        torch.testing.assert_close(converted(x), layer(x))


@pytest.mark.parametrize("training", [True, False])
@pytest.mark.parametrize(("progress", "beta"), [(0, 1 / 2), (1 / 3, 3 / 8), (1, 1 / 8)])
def test_cutoff_follows_the_schedule_in_either_mode(progress, beta, training):
    model, x = torch.nn.Sequential(FPCM(2, alpha=1)).train(training), torch.randn(1, 2, 8, 8)
    set_cutoff(model, progress)
    torch.testing.assert_close(model(x), fft_low_pass(x, beta, "2d").float())
    assert not model.state_dict()


def test_scheduled_cutoff_returns_to_the_layers_own_beta_even_after_an_error():
    layer = FPCM(2, beta=1 / 16)
    with pytest.raises(ZeroDivisionError), scheduled_cutoff(layer, 0):
        assert layer.cutoff == 1 / 2
        raise ZeroDivisionError
    assert layer.cutoff == 1 / 16


@pytest.mark.parametrize(
    ("name", "slot"), [("resnet10t", {"block_args": {"attn_layer": FPCM}}), ("efficientnet_b0", {"se_layer": FPCM})]
)
def test_fills_timms_attention_slots(name, slot):
    model = timm.create_model(name, **slot).eval()
    assert any(isinstance(layer, FPCM) for layer in model.modules())
    assert model(torch.randn(1, 3, 32, 32)).shape == (1, 1000)


@pytest.mark.parametrize("arguments", [{"alpha": 2}, {"beta": 0}, {"beta": 8}, {"gate": "x"}, {"spectrum": "3d"}])
def test_bad_arguments_are_named(arguments):
    with pytest.raises(InputError, match=next(iter(arguments))):
        FPCM(4, **arguments)


def test_progress_is_a_fraction():
    with pytest.raises(InputError, match="0 to 1"):
        set_cutoff(FPCM(4), 30)


@pytest.mark.parametrize("memory_format", FORMATS)
@pytest.mark.parametrize("shape", [(2, 3, 7, 10), (1, 2, 1, 5)])
def test_reflect_is_the_same_gain_on_the_cosine_transform(shape, memory_format):
    x = torch.randn(shape, dtype=torch.float64).contiguous(memory_format=memory_format)
    u, v = (np.arange(size) / (2 * size) for size in shape[2:])
    gain = np.exp(-(u[:, None] ** 2 + v**2) / (2 / 8) ** 2)
    low = scipy.fft.idctn(scipy.fft.dctn(x.numpy(), axes=(2, 3)) * gain, axes=(2, 3))
    torch.testing.assert_close(FPCM(shape[1], alpha=1, boundary="reflect")(x), torch.from_numpy(low))


def test_identity_init_is_the_identity_and_then_twice_the_usual_mix():
    layer, x = FPCM(3, identity_init=True), torch.randn(2, 3, 6, 5)
    assert torch.equal(layer(x), x)
    torch.nn.init.constant_(layer.gate.bias, math.atanh(0.5))
    torch.testing.assert_close(layer(x), 2 * FPCM(3, alpha=0.75)(x))
