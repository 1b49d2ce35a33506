import pytest
import timm
import torch
from PIL import Image

from tests.support import CLASSES, NARROW, narrow_resnet, write_folder
from timm_freq import ResultRecord


@pytest.fixture
def cifar_flags(fake_cifar):
    return ["--dataset", "torch/cifar10", "--data-dir", fake_cifar]


def always(index, num_classes=10):
    """A model that gives every image the same class."""
    model = narrow_resnet(num_classes=num_classes)
    with torch.no_grad():
        model.fc.weight.zero_()
        model.fc.bias.copy_(10 * torch.eye(num_classes)[index])
    return model


def test_train_then_eval_then_predict(cli, cifar_flags, tmp_path):
    kwargs = [f"{key}={value}" for key, value in NARROW.items()]
    flags = ["--epochs", 1, "-b", 40, "--attack", "n-fgsm", "--eps", "4/255", "--model-kwargs", "fpcm=false", *kwargs]
    status, out, _ = cli("train", *cifar_flags, "--output", tmp_path / "runs", *flags)
    assert status == 0
    model, results = f"local-dir:{out.strip()}/export", tmp_path / "new" / "r.json"
    assert not any("fpcm" in key for key in timm.create_model(model, pretrained=True).state_dict())

    flags = ["--attack", "pgd", "--num-samples", 20, "--results-file", results]
    status, out, err = cli("eval", "--model", model, *cifar_flags, *flags)
    record = ResultRecord.load(results)
    assert (record.eps, record.split, record.num_samples, record.split_num_samples) == (4 / 255, "test", 20, 40)
    assert f"{record.robust_accuracy:.2f}%" in out
    assert "Linf 4/255" in out
    assert "Estimate" in err
    assert list(results.parent.iterdir()) == [results]

    Image.new("RGB", (300, 200)).save(tmp_path / "a.png")
    status, out, err = cli("predict", "--model", model, tmp_path / "a.png")
    assert out.split()[1] in CLASSES
    assert "sees 32 px" in err
    assert "fpcm_resnet18_224" in err


def test_eval_matches_labels_by_name(cli, refusal, cifar_flags, tmp_path):
    flags = [*cifar_flags, "--attack", "pgd", "--subset", "first", "--num-samples", 2]
    reordered = write_folder(always(9), tmp_path / "reordered", CLASSES[::-1])
    out = cli("eval", "--model", reordered, *flags)[1]
    assert "Clean                      50.00%" in out
    assert "the first 2 images leave out 8 of the classes" in out
    lacking = write_folder(always(0, 9), tmp_path / "lacking", CLASSES[:9])
    assert "lacks these classes of the data: truck" in refusal("eval", "--model", lacking, *flags)


@pytest.mark.parametrize(("split", "flattered"), [("train", True), ("val", True), ("test", False)])
def test_eval_warns_of_images_that_training_used(split, flattered, cli, cifar_flags, tmp_path):
    flags = [*cifar_flags, "--attack", "pgd", "--split", split]
    assert ("flatters" in cli("eval", "--model", write_folder(always(0), tmp_path), *flags)[1]) == flattered


def test_predict_names_the_models_class(cli, tmp_path):
    Image.new("L", (32, 32)).save(tmp_path / "a.png")
    found = cli("predict", "--model", write_folder(always(3), tmp_path), "--topk", 1, tmp_path / "a.png")
    assert found == (0, f"{tmp_path / 'a.png'}: cat 100.0%\n", "")


SHARED_MISTAKES = [
    (["--eps", "8"], "Did you mean 8/255?"),
    (["--eps", "-8/255"], "zero or positive"),
    (["--eps=-0.1"], "zero or positive"),
    (["--norm", "l2"], "needs its own eps"),
    (["--data-dir", "absent"], "absent does not exist"),
    (["--model", "fpcm_resnet19"], "Unknown model"),
    (["--model", "local-dir:absent"], "absent"),
    (["--model", "runs/first/export"], "local-dir:runs/first/export"),
    (["--device", "abacus"], "abacus"),
    (["--reprob", "0.2"], "--reprob"),
    (["--dataset", "torch/mnist"], "--dataset must be"),
    (["--dataset", ""], "add --dataset torch/cifar10"),
]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        *SHARED_MISTAKES,
        (["-c", "absent.yaml"], "neither a file nor one of: finetune, gas, gas_shapes, glp, resnet18_nfgsm_c10"),
        (["--opt", "sdg"], "--opt sdg"),
        (["--opt", "adahessian"], "second derivatives"),
        (["--sched", "step", "--decay-epochs", "0"], "above 0"),
        (["--model-kwargs", "fpcm=no"], "True or False"),
        (["--model-kwargs", "global_pool=mean"], "pool"),
        (["--model-kwargs", "beta"], "KEY=VALUE"),
        (["--model-kwargs", "bta=1"], "bta"),
        (["--initial-checkpoint", "absent.pth"], "absent.pth"),
        (["--model", "vit_tiny_patch16_224", "--epoch-sizes", "16"], "cannot take 16x16"),
        (["--model", "test_vit", "--add-fpcm"], "not a model of tokens"),
        (["--num-classes", "1000"], "the data has 10"),
        (["--val-split", "train"], "both train"),
        (["--aa", "best"], "--aa best"),
        (["--mixup", "1", "-b", "7"], "must be even"),
        (["--mean", "0.5", "0.5"], "mean must have"),
        (["--torchcompile", "abacus"], "no backend"),
        (["-b", "81"], "lower -b"),
        (["--awp-gamma", "0.005"], "no effect without --awp"),
        (["--attack", "las", "--attack-steps", "3"], "no effect without --attack pgd"),
        (["--sync-bn", "--amp", "--amp-dtype", "float16"], "use --amp-dtype bfloat16"),
        (["--model", "fpcm_wrn70_16", "--pretrained"], "no pretrained weights yet"),
    ],
)
def test_train_refuses_before_writing_anything(flags, message, refusal, cifar_flags, tmp_path):
    assert message in refusal("train", *cifar_flags, "--output", tmp_path / "runs", "-b", 8, *flags)
    assert not (tmp_path / "runs").exists()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        *SHARED_MISTAKES,
        (["--num-samples", "0"], "at least 1"),
        (["--num-samples", "41"], "has 40 images"),
        (["--model", "fpcm_wrn70_16"], "no pretrained weights yet"),
        (["--results-file", __file__], "exists"),
    ],
)
def test_eval_refuses(flags, message, refusal, cifar_flags, tmp_path):
    assert message in refusal("eval", "--model", write_folder(always(0), tmp_path), *cifar_flags, *flags)


def test_eval_says_when_cifar_was_resampled(cli, cifar_flags, tmp_path):
    model = write_folder(timm.create_model("test_resnet", num_classes=10), tmp_path)
    assert "not comparable" in cli("eval", "--model", model, *cifar_flags, "--eps", 0, "--attack", "pgd")[1]
