import bundle
import pytest
import timm
import torch

from tests.support import NARROW, checkpoint, summary
from timm_freq import weights
from timm_freq.training import load_config, train


def test_a_release_records_each_run_that_led_to_it(fake_cifar, tmp_path, monkeypatch):
    common = {"model": "fpcm_resnet18", "dataset": "torch/cifar10", "data_dir": fake_cifar, "attack": "fgsm"}
    common |= {"model_kwargs": NARROW, "batch_size": 80, "output": tmp_path, "device": "cpu", "amp": False}
    paused = train(load_config(None, common | {"epochs": 3, "stop_epoch": 2, "experiment": "paused"}))
    last = train(load_config(None, common | {"epochs": 1, "initial_checkpoint": paused / "last.pth.tar"}))

    open_model = bundle.open_model
    monkeypatch.setattr(
        bundle, "open_model", lambda name, **flags: open_model(name, **flags, **NARROW if flags else {})
    )
    monkeypatch.setattr(bundle, "__file__", str(tmp_path / "bundle.py"))
    monkeypatch.setattr(weights, "ROOT", tmp_path / "weights")
    monkeypatch.setattr("sys.argv", ["bundle.py", str(last), "fpcm_resnet18.new", "--after", str(paused)])
    bundle.main()

    records = tmp_path / "fpcm_resnet18.new"
    for run, folder, schedule in ((paused, records / "stage1", (3, 2)), (last, records, (1, None))):
        recipe = load_config(str(folder / "recipe.yaml"))
        assert (recipe.epochs, recipe.stop_epoch) == schedule
        assert summary(folder) == summary(run)
    bundled = timm.create_model(f"local-dir:{weights.ROOT / 'fpcm_resnet18.new'}", pretrained=True)
    assert torch.equal(bundled.fc.weight, checkpoint(last)["state_dict"]["fc.weight"].half().float())
    with pytest.raises(SystemExit):  # The tag is taken now.
        bundle.main()
