import numpy as np
import pytest
import skimage.data
import torch
import torch.nn.functional as F
from scipy import ndimage, stats

from timm_freq import GAS, InputError
from timm_freq.layers import RADII, EntropyFilter
from timm_freq.layers.entropy_filter import blurred, low_spectrum


def photos(size=(160, 160)):
    pictures = (skimage.data.cat(), skimage.data.astronaut(), skimage.data.coffee(), skimage.data.rocket())
    batches = (torch.from_numpy(picture).permute(2, 0, 1)[None] / 255 for picture in pictures)
    return torch.cat([F.interpolate(batch, size, mode="area") for batch in batches])


def reference_blur(image, radius):
    """SciPy's Fourier Gaussian. A gain of width r cycles is a kernel of width N / (2 pi r) pixels."""
    sigma = [0, *(side / (2 * np.pi * radius) for side in image.shape[1:])]
    return np.fft.ifftn(ndimage.fourier_gaussian(np.fft.fftn(image), sigma)).real


@pytest.mark.parametrize("shape", [(64, 64), (192, 64), (64, 320)])
@pytest.mark.parametrize("radius", [1, 2.5, 5])
def test_the_filter_is_the_gaussian_low_pass_sampled_at_64_px(shape, radius):
    x = torch.rand(1, 2, *shape, dtype=torch.float64)
    rows, columns = (slice(side // 128, None, side // 64) for side in shape)  # Odd factors share pixel centres.
    expected = reference_blur(x[0].numpy(), radius)[:, rows, columns]
    np.testing.assert_allclose(
        blurred(low_spectrum(x, [0], [1], 64), torch.tensor([radius]), 64)[0], expected, atol=1e-8
    )


@pytest.mark.parametrize("side", [1, 2, 7, 8, 31])
def test_a_small_image_keeps_every_frequency_once(side):
    x = torch.rand(1, 1, side, side, dtype=torch.float64)
    torch.testing.assert_close(blurred(low_spectrum(x, [0], [1], 64), torch.tensor([1e9]), side), x)


def test_the_radius_has_the_entropy_of_a_search_at_full_size():
    x = photos()
    for image, radius in zip(x.numpy(), EntropyFilter().radius(x).tolist(), strict=True):
        levels = [np.rint(255 * reference_blur(image, each).clip(0, 1)).astype(int) for each in RADII]
        bits = [np.mean([stats.entropy(np.bincount(c.ravel()), base=2) for c in channels]) for channels in levels]
        assert bits[RADII.index(radius)] > max(bits) - 0.01


def test_an_image_does_not_depend_on_its_batch():
    layer, x = GAS().eval(), photos((70, 90))
    assert len(layer.radius(x).unique()) > 1
    assert torch.equal(layer.radius(x), torch.cat([layer.radius(image[None]) for image in x]))
    torch.testing.assert_close(layer(x), torch.cat([layer(image[None]) for image in x]), atol=1e-5, rtol=1e-4)


def test_a_constant_image_passes_unchanged_and_has_finite_gradients():
    x = torch.full((1, 3, 50, 37), 0.3, requires_grad=True)
    torch.testing.assert_close(EntropyFilter()(x), torch.full((1, 3, 64, 64), 0.3))
    assert torch.autograd.grad(GAS().eval()(x).sum(), x)[0].isfinite().all()


def test_the_gradient_is_that_of_the_chosen_filter():
    x, weights = photos((64, 64))[:1].double().requires_grad_(), torch.randn(1, 3, 64, 64, dtype=torch.float64)
    layer = EntropyFilter()
    layer.search.register_forward_hook(lambda *_: torch.tensor([3.0]))
    (grad,) = torch.autograd.grad((layer(x) * weights).sum(), x)
    np.testing.assert_allclose(grad[0], reference_blur(weights[0].numpy(), 3), atol=1e-8)  # It is its own adjoint.


def test_normalised_input_gives_the_features_of_its_pixels():
    mean, std, x = (0.4, 0.5, 0.6), (0.2, 0.3, 0.1), photos((64, 64)).double()
    plain, normalised = GAS().double().eval(), GAS(mean=mean, std=std).double().eval()
    normalised.load_state_dict(plain.state_dict())
    shift, scale = (torch.tensor(values, dtype=torch.float64).view(3, 1, 1) for values in (mean, std))
    torch.testing.assert_close(normalised((x - shift) / scale), plain(x))


def test_autocast_keeps_the_radius_and_half_precision_and_grey_run():
    layer, x = GAS(1).eval(), photos((48, 64)).mean(1, keepdim=True)
    radius, expected = layer.radius(x), layer(x)
    with torch.autocast("cpu", torch.bfloat16):
        assert torch.equal(layer.radius(x), radius)
    output = layer.bfloat16()(x.bfloat16())
    assert output.dtype == torch.bfloat16
    assert (output - expected).abs().mean() < 0.05 * expected.abs().mean()


def test_the_trunk_has_the_authors_size():
    assert sum(parameter.numel() for parameter in GAS().parameters()) == 210_048


@pytest.mark.parametrize("arguments", [{"std": (0, 1, 1)}, {"mean": (0.5, 0.5)}])
def test_bad_statistics_are_refused(arguments):
    with pytest.raises(InputError, match="std"):
        GAS(**arguments)
