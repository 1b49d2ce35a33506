"""Importing checkpoints. The oracle spells each foreign network out in functions, under its own tensor names."""

import argparse
import hashlib
import json
import shlex
import sys
from collections import OrderedDict

import pytest
import timm
import torch
import torch.nn.functional as F
from safetensors.torch import save_file
from timm.models._features_fx import create_feature_extractor
from timm.optim import param_groups_layer_decay

from tests.support import CLASSES, NARROW, narrow_resnet, same_tensors
from timm_freq import FPCM, InputError, PixelModel, ResultRecord, import_checkpoint
from timm_freq.models import Imported, label_names, read_import

RAW = (0, 0, 0), (1, 1, 1)
CIFAR10 = (0.4914, 0.4822, 0.4465), (0.2471, 0.2435, 0.2616)
CIFAR100 = (0.5071, 0.4865, 0.4409), (0.2673, 0.2564, 0.2762)
IMAGENET = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
SMALL_WRN = {"depth": 16, "width": 2}
SMALL_RESNET = {"channels": (8, 12, 16, 20), "layers": (2, 2, 2, 2)}
WRN_FLAGS = ["--model", "fpcm_wrn34_10", "--model-kwargs", "depth=16", "width=2"]


class Oracle:
    """A network whose random tensors are made as its first pass asks for them."""

    def __init__(self, forward, statistics=RAW, classes=10, **options):
        self.tensors, self.forward, self.options, self.classes = {}, forward, options, classes
        self.mean, self.std = (torch.tensor(values).view(3, 1, 1) for values in statistics)
        self.images = torch.rand(2, 3, 32, 32) * torch.rand(2, 3, 1, 1)
        self.logits = self(self.images)

    def __call__(self, images):
        return self.forward(self, (images - self.mean) / self.std, **self.options)

    def weight(self, name, *shape):
        return self.tensors.setdefault(name, torch.randn(shape) * (shape[0] / torch.Size(shape).numel()) ** 0.5)

    def conv(self, name, x, width, size=3, stride=1, padding=None):
        weight = self.weight(f"{name}.weight", width, x.shape[1], size, size)
        return F.conv2d(x, weight, stride=stride, padding=size // 2 if padding is None else padding)

    def bn(self, name, x):
        starts = {"running_mean": -0.5, "running_var": 0.5, "weight": 0.5, "bias": -0.5}
        self.tensors.setdefault(f"{name}.num_batches_tracked", torch.tensor(7))
        values = (self.tensors.setdefault(f"{name}.{part}", torch.rand(x.shape[1]) + starts[part]) for part in starts)
        return F.batch_norm(x, *values)

    def head(self, name, x):
        weight = self.weight(f"{name}.weight", self.classes, x.shape[1])
        return F.linear(x.mean((2, 3)), weight, self.weight(f"{name}.bias", self.classes))

    def fpcm(self, name, x, groups):
        signal, width = x.flatten(2), x.shape[1]
        gain = torch.exp(-0.5 * (8 * torch.fft.fftfreq(signal.shape[2])) ** 2)
        low = torch.fft.ifft(torch.fft.fft(signal) * gain).real
        weight = self.weight(f"{name}.projection.weight", width, width // groups, 1)
        score = F.conv1d(signal, weight, self.weight(f"{name}.projection.bias", width), groups=groups)
        alpha = (1 + score.mean(2, keepdim=True).sigmoid()) / 2
        return (alpha * low + (1 - alpha) * (signal - low)).view(x.shape)


def wrn(net, x, fpcm=False):
    x = net.conv("conv1", x, 16)
    for stage, width in enumerate((32, 64, 128), 1):
        for index in range(2):
            name, stride = f"block{stage}.layer.{index}", 2 if stage > 1 and not index else 1
            y = net.bn(f"{name}.bn1", x).relu()
            x = x if index else net.conv(f"{name}.convShortcut", y, width, 1, stride)
            y = net.bn(f"{name}.bn2", net.conv(f"{name}.conv1", y, width, 3, stride)).relu()
            x = x + net.conv(f"{name}.conv2", y, width)
        x = net.fpcm(f"attn{stage}", x, 1) if fpcm else x
    return net.head("fc", net.bn("bn1", x).relu())


def gowal_wrn(net, x, act=F.silu):
    x = net.conv("init_conv", x, 16)
    for stage, width in enumerate((32, 64, 128)):
        for index in range(2):
            name, stride = f"layer.{stage}.block.{index}", 2 if stage and not index else 1
            y = act(net.bn(f"{name}.batchnorm_0", x))
            x = x if index else net.conv(f"{name}.shortcut", y, width, 1, stride)
            y = net.conv(f"{name}.conv_0", F.pad(y, (2 - stride, 1) * 2), width, 3, stride, padding=0)
            x = x + net.conv(f"{name}.conv_1", act(net.bn(f"{name}.batchnorm_1", y)), width)
    return net.head("logits", act(net.bn("batchnorm", x)))


def resnet_blocks():
    for stage, width in enumerate(SMALL_RESNET["channels"], 1):
        yield f"layer{stage}.0", width, min(stage, 2)
        yield f"layer{stage}.1", width, 1


def resnet(net, x, fpcm=False):
    x = net.bn("bn1", net.conv("conv1", x, 8)).relu()
    for name, width, stride in resnet_blocks():
        y = net.bn(f"{name}.bn1", net.conv(f"{name}.conv1", x, width, 3, stride)).relu()
        if stride > 1:
            x = net.bn(f"{name}.shortcut.1", net.conv(f"{name}.shortcut.0", x, width, 1, stride))
        x = (x + net.bn(f"{name}.bn2", net.conv(f"{name}.conv2", y, width))).relu()
        if fpcm and name.endswith(".1"):
            net.weight(f"attn{name[5]}.learnable_freq_control", width)
            x = net.fpcm(f"attn{name[5]}", x, width)
    return net.head("linear", x)


def preact_resnet(net, x, final_norm=True, raw_shortcut=False):
    x = net.conv("conv1", x, 8)
    for name, width, stride in resnet_blocks():
        y = net.bn(f"{name}.bn1", x).relu()
        if stride > 1:
            x = net.conv(f"{name}.shortcut.0", x if raw_shortcut else y, width, 1, stride)
        y = net.bn(f"{name}.bn2", net.conv(f"{name}.conv1", y, width, 3, stride)).relu()
        x = x + net.conv(f"{name}.conv2", y, width)
    return net.head("linear", net.bn("bn", x).relu() if final_norm else x)


def imagenet_resnet(net, x, bottleneck=False):
    x = F.max_pool2d(net.bn("bn1", net.conv("conv1", x, 64, 7, 2)).relu(), 3, 2, 1)
    for name, width, stride in resnet_blocks():
        convs = [(width, 1, 1), (width, 3, stride), (4 * width, 1, 1)] if bottleneck else [(width, 3, stride), (width,)]
        y = x
        for index, shape in enumerate(convs, 1):
            y = net.bn(f"{name}.bn{index}", net.conv(f"{name}.conv{index}", y.relu(), *shape))
        if x.shape != y.shape:
            x = net.bn(f"{name}.downsample.1", net.conv(f"{name}.downsample.0", x, y.shape[1], 1, stride))
        x = (x + y).relu()
    return net.head("fc", x)


def prefixed(prefix, tensors):
    return {prefix + name: tensor for name, tensor in tensors.items()}


def assert_same_logits(model, oracle):
    assert (oracle.logits[0] - oracle.logits[1]).abs().max() > 1e-3  # The oracle does look at its input.
    torch.testing.assert_close(PixelModel(model)(oracle.images), oracle.logits, rtol=1e-5, atol=2e-5)


@pytest.fixture
def imported(tmp_path):
    """Save `contents`, import the file, and load the folder as a user would."""

    def run(contents, model="fpcm_wrn34_10", **options):
        if contents is not None:
            torch.save(contents, tmp_path / "in.pt")
        options["model_kwargs"] = (SMALL_WRN if "wrn" in model else SMALL_RESNET) | options.get("model_kwargs", {})
        folder = import_checkpoint(tmp_path / "in.pt", model, tmp_path / "out", **options)
        return timm.create_model(f"local-dir:{folder}", pretrained=True).eval()

    return run


@pytest.fixture
def refused(refusal, tmp_path):
    """The one line with which the command refuses `contents`, leaving nothing behind."""

    def run(contents, *flags):
        path = tmp_path / "in.pt"
        path.write_bytes(contents) if isinstance(contents, bytes) else torch.save(contents, path)
        line = refusal("import", path, "--output", tmp_path / "out", *WRN_FLAGS, *flags)
        assert list(tmp_path.iterdir()) == [path]
        return line

    return run


@pytest.fixture
def trades():
    return Oracle(wrn)


WRN, RESNET = "fpcm_wrn34_10", "fpcm_resnet18"
BARE = {"final_norm": False}


@pytest.mark.parametrize(
    ("layout", "model", "forward", "network", "options"),
    [
        ("trades-wrn", WRN, wrn, {}, {"normalize": "none"}),
        ("trades-wrn", WRN, wrn, {"statistics": CIFAR10}, {"normalize": "cifar10"}),
        ("trades-wrn", WRN, wrn, {"statistics": ((0.5,) * 3, (0.25,) * 3)}, {"mean": [0.5], "std": [0.25]}),
        ("fpcm-wrn", WRN, wrn, {"fpcm": True, "statistics": CIFAR10, "classes": 100}, {}),
        ("gowal-wrn", "fpcm_wrn70_16", gowal_wrn, {"statistics": CIFAR10}, {}),
        ("gowal-wrn", WRN, gowal_wrn, {"statistics": CIFAR100, "classes": 100}, {}),
        ("gowal-wrn", WRN, gowal_wrn, {"act": F.relu}, {"normalize": "none", "model_kwargs": {"act_layer": "relu"}}),
        ("cifar-resnet", RESNET, resnet, {}, {"normalize": "none"}),
        ("fpcm-resnet", RESNET, resnet, {"fpcm": True}, {}),
        ("preact-resnet", RESNET, preact_resnet, {"statistics": CIFAR10}, {"normalize": "cifar10"}),
        *(
            (
                "preact-resnet-no-final-norm",
                RESNET,
                preact_resnet,
                BARE | raw,
                {"normalize": "none", "model_kwargs": raw},
            )
            for raw in ({"raw_shortcut": False}, {"raw_shortcut": True})
        ),
        ("imagenet-resnet", "fpcm_resnet18_224", imagenet_resnet, {"statistics": IMAGENET, "classes": 1000}, {}),
        ("imagenet-resnet", "fpcm_resnet50_224", imagenet_resnet, {"bottleneck": True}, {"normalize": "none"}),
    ],
)
def test_each_layout_keeps_its_logits_and_its_gates_can_learn(imported, layout, model, forward, network, options):
    oracle = Oracle(forward, **network)
    result = imported(oracle.tensors, model, **options)
    assert read_import(result).layout == layout
    assert_same_logits(result, oracle)
    result(oracle.images).sum().backward()
    layers = [module for module in result.modules() if isinstance(module, FPCM)]
    assert len(layers) == (3 if "wrn" in model else 4)
    assert all(layer.gate.bias.grad.abs().max() > 0 for layer in layers)


def test_the_twin_holds_a_network_without_fpcm(imported, trades):
    twin = imported(trades.tensors, normalize="none", model_kwargs={"fpcm": False})
    assert not any(isinstance(module, FPCM) for module in twin.modules())
    assert_same_logits(twin, trades)


@pytest.mark.parametrize(
    "pack",
    [
        lambda tensors: prefixed("module.", tensors),
        lambda tensors: {"state_dict": prefixed("_orig_mod.module.", tensors), "test_acc": 0.5},
        lambda tensors: {"net": tensors, "epoch": torch.tensor(3), "opt": {"state": {0: {"step": torch.ones(2)}}}},
        lambda tensors: {"run": [{"model_state_dict": prefixed("module.0.", tensors)}]},
        lambda tensors: {name.replace("block2.", "block2._orig_mod."): tensor for name, tensor in tensors.items()},
        lambda tensors: {name: tensor for name, tensor in tensors.items() if "num_batches" not in name},
        lambda tensors: tensors | {f"sub_{name}": t + 1 for name, t in tensors.items() if name.startswith("block1.")},
        lambda tensors: prefixed("module.", tensors) | {"n_averaged": torch.tensor(5)},
        lambda tensors: {"model": tensors, "ema": {name: tensor.clone() for name, tensor in tensors.items()}},
    ],
)
def test_wrappers_and_bookkeeping_make_no_difference(imported, trades, pack):
    assert_same_logits(imported(pack(trades.tensors), normalize="none"), trades)


@pytest.mark.parametrize(
    "save", [save_file, lambda tensors, path: torch.save(tensors, path, _use_new_zipfile_serialization=False)]
)
def test_half_precision_in_other_file_formats(imported, trades, tmp_path, save):
    halved = {name: tensor.half() for name, tensor in trades.tensors.items()}
    save(halved, tmp_path / "in.pt")
    trades.tensors = {name: tensor.float() for name, tensor in halved.items()}
    trades.logits = trades(trades.images)
    assert_same_logits(imported(None, normalize="none"), trades)


def test_madrylab_files_give_their_own_statistics_and_preprocessing(imported):
    oracle = Oracle(imagenet_resnet, ((0.47, 0.45, 0.38), (0.26, 0.25, 0.27)), classes=9)
    statistics = {"new_mean": oracle.mean, "new_std": oracle.std}
    tensors = prefixed("normalizer.", statistics) | prefixed("model.", oracle.tensors)
    tensors |= prefixed("attacker.normalize.", statistics) | prefixed("attacker.model.", oracle.tensors)
    model = imported({"model": prefixed("module.", tensors), "epoch": 90}, "fpcm_resnet18_224")
    assert_same_logits(model, oracle)
    config = timm.data.resolve_model_data_config(model, use_test_size=True)
    assert (config["input_size"][1], config["crop_pct"], config["interpolation"]) == (224, 0.875, "bilinear")
    assert not {"license", "origin_url", "paper_ids", "description", "tag"} & model.pretrained_cfg.keys()


@pytest.mark.parametrize("names", [("mu", "sigma"), ("normalize.mean", "normalize.std")])
def test_stored_statistics_are_used_and_never_overruled_in_silence(imported, refused, names):
    oracle = Oracle(wrn, CIFAR100)
    tensors = oracle.tensors | dict(zip(names, (oracle.mean[None], oracle.std[None]), strict=True))
    assert f"--ignore {' '.join(names)}" in refused(tensors, "--normalize", "none")
    assert "no single mean and std" in refused(tensors | {"mean": oracle.mean / 2})
    assert "[0, 1] pixel units" in refused(tensors | {names[0]: oracle.mean * 255})
    assert_same_logits(imported(tensors, normalize="cifar100"), oracle)


@pytest.mark.parametrize(
    "pack",
    [
        lambda last, ema: {"model": last, "ema": prefixed("module.", ema)},
        lambda last, ema: last | prefixed("ema.", ema),
    ],
)
def test_the_user_chooses_between_different_weights(imported, refused, trades, pack):
    contents = pack(Oracle(wrn).tensors, trades.tensors)
    assert "several sets of weights; add --key with one of:" in refused(contents)
    assert "no network under 'best'" in refused(contents, "--key", "best")
    assert_same_logits(imported(contents, key="ema", normalize="none"), trades)


def test_what_the_layout_cannot_tell_is_asked(refused, trades):
    assert "add --normalize none" in refused(trades.tensors)
    assert "add --normalize none" in refused(Oracle(gowal_wrn, classes=200).tensors)
    raw = {"norm.mean": torch.zeros(3), "norm.std": torch.ones(3)}
    assert "add --ignore norm.mean norm.std for the second" in refused(Oracle(wrn, fpcm=True).tensors | raw)
    flags = ["--model", RESNET, "--model-kwargs", "channels=(8,12,16,20)"]
    assert "add --normalize none" in refused(Oracle(resnet).tensors, *flags)
    assert "add --model-kwargs raw_shortcut=False" in refused(Oracle(preact_resnet, **BARE).tensors, *flags)


def test_faulty_tensors_are_named_as_the_file_names_them(imported, refused, trades):
    faulty = prefixed("module.", trades.tensors) | {"aux.weight": torch.ones(2), "module.probe.bias": torch.ones(2)}
    line = refused(
        {name: tensor for name, tensor in faulty.items() if name != "module.block2.layer.0.convShortcut.weight"}
        | {"module.bn1.bias": torch.ones(5), "module.fc.bias": torch.full((10,), torch.nan)}
    )
    assert "1 missing (block2.layer.0.convShortcut.weight)" in line
    assert "2 unexpected, which --ignore leaves out (probe.bias, aux.weight)" in line
    assert "(bn1.bias is [5] for [128])" in line
    assert "not finite floating-point numbers (fc.bias)" in line
    assert_same_logits(imported(faulty, ignore=["aux", "probe.bias"], normalize="none"), trades)


@pytest.mark.parametrize(("forward", "lost"), [(wrn, "fc.weight"), (wrn, "conv1.weight"), (gowal_wrn, "logits.weight")])
def test_a_lost_stem_or_head_is_missing_and_not_another_layout(refused, forward, lost):
    tensors = Oracle(forward).tensors
    del tensors[lost]
    assert refused(tensors).endswith(f"1 missing ({lost})")


@pytest.mark.parametrize(
    ("forward", "options", "model", "advice"),
    [
        (wrn, {}, "fpcm_wrn70_16", "fpcm_wrn34_10 --model-kwargs depth=16 width=2"),
        (gowal_wrn, {}, "resnet18", "fpcm_wrn34_10 --model-kwargs depth=16 width=2"),
        (resnet, {}, "fpcm_resnet18_224", "fpcm_resnet18 --model-kwargs 'channels=(8,12,16,20)'"),
        (
            imagenet_resnet,
            {"bottleneck": True},
            "fpcm_resnet18_224",
            "fpcm_resnet50_224 --model-kwargs 'layers=(2,2,2,2)' 'channels=(8,12,16,20)'",
        ),
    ],
)
def test_the_wrong_model_gets_flags_that_work(cli, refused, tmp_path, forward, options, model, advice):
    assert f"needs --model {advice}" in refused(Oracle(forward, **options).tensors, "--model", model, "--model-kwargs")
    flags = ["--output", tmp_path / "out", "--normalize", "none", "--model", *shlex.split(advice)]
    assert cli("import", tmp_path / "in.pt", *flags)[0] == 0


def test_files_of_other_things_are_refused(refused):
    assert "timm_freq's own weights" in refused(narrow_resnet().state_dict())
    assert "not its 7x7 stem" in refused(narrow_resnet(fpcm=False).state_dict())
    assert "begin with weight, bias" in refused(torch.nn.Linear(2, 2).state_dict())
    assert "no named tensors" in refused(torch.ones(3))
    assert "bottleneck" in refused(Oracle(resnet).tensors | {"layer1.0.conv3.weight": torch.ones(1)})


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        (b"\n<!DOCTYPE html><title>Virus scan warning</title>", "is a web page"),
        (b"version https://git-lfs.github.com/spec/v1\n", "is a Git LFS pointer"),
        (b"", "is empty"),
        (b"Not Found", "is neither a PyTorch checkpoint nor"),
    ],
)
def test_a_failed_download_is_named(refused, contents, message):
    assert message in refused(contents)


@pytest.mark.parametrize(
    "save",
    [torch.save, save_file, lambda tensors, path: torch.save(tensors, path, _use_new_zipfile_serialization=False)],
)
def test_half_a_file_is_refused(refused, trades, tmp_path, save):
    save(trades.tensors, tmp_path / "in.pt")
    whole = (tmp_path / "in.pt").read_bytes()
    assert "is truncated or damaged" in refused(whole[: len(whole) // 2])


class Intruder:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")


def test_a_pickle_is_never_run(refused, trades, tmp_path):
    line = refused({"model": trades.tensors, "extra": Intruder(tmp_path / "ran")})
    assert "needs more than weights_only=True" in line
    assert not (tmp_path / "ran").exists()


def as_module(tensors):
    root = torch.nn.Module()
    for name, tensor in tensors.items():
        *path, leaf = name.split(".")
        module = root
        for part in path:
            module = module._modules.setdefault(part, torch.nn.Module())
        module.register_buffer(leaf, tensor)
    return root


@pytest.mark.parametrize(
    "pack", [as_module, lambda tensors: {"model": OrderedDict(tensors), "args": argparse.Namespace()}]
)
def test_the_advised_conversion_works(imported, refused, trades, tmp_path, monkeypatch, pack):
    _, _, code, *arguments = shlex.split(refused(pack(trades.tensors)).partition("plain.pt: ")[2])
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", ["-c", *arguments])
    exec(code, {})
    (tmp_path / "plain.pt").replace(tmp_path / "in.pt")
    assert_same_logits(imported(None, normalize="none"), trades)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--norm", "l2"], "--norm needs --eps"),
        (["--eps", "8"], "Did you mean 8/255?"),
        (["--mean", "0.5"], "either --normalize, or both"),
        (["--mean", "0.5", "--std", "0"], "std above 0"),
        (["--mean", "0.5", "0.5", "--std", "1"], "one or three values"),
        (["--labels", "cifar100"], "10 classes, but --labels gives 100 names"),
        (["--labels", "imagenet"], "10 classes, but --labels gives 1000 names"),
        (["--labels", "svhn"], "--labels takes cifar10"),
        (["--model-kwargs", "identity_init=False"], "would change its outputs"),
        (["--model-kwargs", "pretrained=True"], "cannot set pretrained"),
        (["--model-kwargs", "pad_type=valid"], "pad_type must be"),
    ],
)
def test_bad_flags(refused, trades, flags, message):
    assert message in refused(trades.tensors, *flags)


def test_an_absent_file_and_an_occupied_folder(imported, trades, tmp_path):
    with pytest.raises(InputError, match="there is no checkpoint file"):
        imported(None)
    first = imported(trades.tensors, normalize="none")
    with pytest.raises(InputError, match="is not an empty folder"):
        imported(Oracle(wrn).tensors, normalize="none")
    assert same_tensors(
        first.state_dict(), timm.create_model(f"local-dir:{tmp_path}/out", pretrained=True).state_dict()
    )


@pytest.mark.parametrize("given", [None, "names", "file"])
def test_classes_have_names_only_if_the_user_gives_them(imported, trades, tmp_path, given):
    names = tuple("abcdefghij")
    (tmp_path / "names.txt").write_text("\n".join(names))
    labels = {None: None, "names": names, "file": tmp_path / "names.txt"}[given]
    assert label_names(imported(trades.tensors, "fpcm_wrn28_10", normalize="none", labels=labels)) == (given and names)


def test_import_then_eval_then_train(cli, fake_cifar, tmp_path):
    torch.save(Oracle(preact_resnet).tensors, path := tmp_path / "in.pt")
    flags = ["--model-kwargs", "channels=(8,12,16,20)", "--normalize", "none", "--labels", "cifar10", "--eps", "2/255"]
    status, out, err = cli("import", path, "--model", RESNET, "--output", tmp_path / "out", *flags)
    assert (status, out) == (0, f"{tmp_path / 'out'}\n")
    assert "mean 0 0 0, std 1 1 1, as given" in err
    name = f"local-dir:{tmp_path / 'out'}"
    model, digest = timm.create_model(name, pretrained=True), hashlib.sha256(path.read_bytes()).hexdigest()
    assert read_import(model) == Imported(layout="preact-resnet", checkpoint_sha256=digest, norm="linf", eps=2 / 255)
    assert label_names(model) == CLASSES

    data = ["--dataset", "torch/cifar10", "--data-dir", fake_cifar, "--attack", "fgsm"]
    assert cli("eval", "--model", name, *data, "--num-samples", 10, "--results-file", tmp_path / "r.json")[0] == 0
    assert ResultRecord.load(tmp_path / "r.json").num_samples == 10

    flags = ["--epochs", 1, "-b", 40, "--lr", 1e-6, "--output", tmp_path / "runs"]
    status, out, _ = cli("train", "--model", name, *data, *flags)
    assert status == 0
    tuned = timm.create_model(f"local-dir:{out.strip()}/export", pretrained=True)
    assert tuple(tuned.pretrained_cfg["std"]) == (1, 1, 1)
    torch.testing.assert_close(dict(tuned.named_parameters()), dict(model.named_parameters()), rtol=0, atol=1e-3)


@pytest.mark.parametrize(
    ("name", "arguments"),
    [(WRN, {"depth": 10, "width": 1, "pad_type": "same", "act_layer": "silu"}), (RESNET, NARROW | {"preact": True})],
)
def test_the_foreign_shapes_keep_timms_contract(name, arguments):
    arguments = arguments | {"identity_init": True, "boundary": "reflect"}
    model, x = timm.create_model(name, **arguments).eval(), torch.randn(2, 3, 32, 32)
    torch.testing.assert_close(torch.jit.script(model)(x), model(x))
    torch.testing.assert_close(create_feature_extractor(model, ["fc"])(x)["fc"], model(x))
    features = timm.create_model(name, features_only=True, **arguments)
    assert [level.shape[1] for level in features(x)] == features.feature_info.channels()
    assert model(torch.randn(2, 3, 27, 33)).shape == (2, 10)
    unscaled = {id(p) for group in param_groups_layer_decay(model) if group["lr_scale"] == 1 for p in group["params"]}
    assert unscaled == {id(p) for p in model.fc.parameters()}


def test_the_new_arguments_are_recorded_only_when_given(tmp_path):
    """They would change the hash that names existing weights."""
    for model in (narrow_resnet(), timm.create_model(WRN, depth=10, width=1)):
        timm.models.save_for_hf(model, tmp_path, safe_serialization=True)
        recorded = json.loads((tmp_path / "config.json").read_text())["model_args"]
        assert not {"boundary", "identity_init", "pad_type", "preact", "final_norm", "raw_shortcut"} & recorded.keys()


def test_preactivation_options_need_preact():
    with pytest.raises(InputError, match="need preact=True"):
        narrow_resnet(final_norm=False)
