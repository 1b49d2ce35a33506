import copy

import pytest
import torch
from timm.optim import create_optimizer_v2

from timm_freq.training import muon

CPU = torch.device("cpu")


def product_types(native, monkeypatch):
    """A set that fills with the types in which matrices are multiplied, on hardware with or without bfloat16."""
    monkeypatch.setattr(muon, "has_native_bfloat16", lambda device: native)
    types, addmm = set(), torch.addmm
    monkeypatch.setattr(torch, "addmm", lambda a, *args, **kwargs: types.add(a.dtype) or addmm(a, *args, **kwargs))
    return types


def stepped(native, monkeypatch):
    """The update of a matrix, and the types in which matrices were multiplied for it."""
    types = product_types(native, monkeypatch)
    torch.manual_seed(0)
    layer = torch.nn.Linear(48, 16, bias=False)
    before, layer.weight.grad = copy.deepcopy(layer.weight.data), torch.randn(16, 48)
    muon.without_emulation(create_optimizer_v2(layer, "nmuon", lr=0.1), CPU).step()
    return before - layer.weight.data, set(types)


def test_muon_takes_timms_step_in_the_type_that_the_hardware_has(monkeypatch):
    theirs, their_types = stepped(True, monkeypatch)
    ours, our_types = stepped(False, monkeypatch)
    assert (their_types, our_types) == ({torch.bfloat16}, {torch.float32})
    assert (ours - theirs).norm() < 0.03 * theirs.norm()
    assert torch.ones(1).to(dtype=torch.bfloat16).dtype == torch.bfloat16


@pytest.mark.parametrize("attack", ["n-fgsm", "las"])
def test_a_run_never_multiplies_in_emulated_bfloat16(attack, run, monkeypatch):
    types = product_types(False, monkeypatch)
    run(opt="nmuon", attack=attack, las_steps=[1], amp=False, epochs=1, batch_size=40)
    assert types == {torch.float32}
