import copy
import subprocess
import sys
from dataclasses import replace

import pytest
import torch
from pyautoattack import AutoAttack
from scipy.stats import binomtest

from tests.support import interior_images, linear_model, narrow_resnet, same_tensors
from timm_freq import InputError, PixelModel, ResultRecord, evaluate, evaluate_curve, load_records, set_cutoff
from timm_freq.evaluation import save_records, suite_title, weights_sha256, wilson_interval
from timm_freq.evaluation.stages import Stage


def linear_problem(num_classes, count=24):
    """A model, and one batch that it classifies correctly but for the first two images."""
    model, images = linear_model(num_classes), interior_images(count)
    with torch.no_grad():
        model.model[1].bias -= model(images).mean(0)
    labels = model(images).argmax(1)
    labels[:2] = (labels[:2] + 1) % num_classes
    return model, images, labels


def exact_robust_accuracy(model, images, labels, eps, dual):
    weight, logits = model.model[1].weight, model(images)
    margins = logits.gather(1, labels[:, None]) - logits
    worst = margins - eps * (weight[labels][:, None] - weight).norm(dual, dim=2)
    return 100 * int((worst >= 0).all(1).sum()) / len(labels)


@pytest.mark.parametrize(("norm", "eps", "dual"), [("linf", 0.006, 1), ("l2", 0.035, 2)])
@pytest.mark.parametrize(
    ("attack", "num_classes", "attacks"),
    [("fgsm", 2, ["fgsm"]), ("pgd", 2, ["pgd-20"]), ("apgd", 2, ["apgd-ce"]), ("apgd", 5, ["apgd-ce", "apgd-t"])],
)
def test_a_linear_model_gets_its_closed_form_score(attack, num_classes, attacks, norm, eps, dual):
    model, images, labels = linear_problem(num_classes)
    loader = [(images[:15], labels[:15]), (images[15:], labels[15:])]
    record = evaluate(model, loader, eps=eps, norm=norm, attack=attack)
    assert 0 < record.robust_accuracy < record.clean_accuracy == 100 * 22 / 24
    assert record.robust_accuracy == exact_robust_accuracy(model, images, labels, eps, dual)
    assert (record.attacks, record.num_samples) == (attacks, 24)
    assert bool(record.warnings) == (attacks == ["apgd-ce"])


@pytest.mark.parametrize(("norm", "unit", "dual"), [("linf", 0.003, 1), ("l2", 0.02, 2)])
def test_a_curve_has_the_closed_form_score_at_each_budget_and_in_each_class(norm, unit, dual, tmp_path):
    model, images, labels = linear_problem(2)
    loader = iter([(images[:15], labels[:15]), (images[15:], labels[15:])])  # It can be read only once.
    records = evaluate_curve(model, loader, eps=[3 * unit, 0, unit, unit], norm=norm, attack="pgd", restarts=2)
    assert [record.eps for record in records] == [0, unit, 3 * unit]
    assert len({record.robust_accuracy for record in records}) == 3
    for record in records:
        assert record.robust_accuracy == exact_robust_accuracy(model, images, labels, record.eps, dual)
        for label, (count, clean, robust) in record.class_counts.items():
            members = labels == int(label)
            exact = [
                exact_robust_accuracy(model, images[members], labels[members], eps, dual) for eps in (0, record.eps)
            ]
            assert [100 * clean / count, 100 * robust / count] == exact
    assert suite_title(records[0].attacks) == "PGD-20, 2 starts"
    save_records(records, tmp_path / "r.json")
    assert load_records(tmp_path / "r.json") == records
    with pytest.raises(InputError, match="holds 3 budgets"):
        ResultRecord.load(tmp_path / "r.json")


def test_each_restart_has_its_own_start_and_the_worst_case_is_kept():
    class Flat(torch.nn.Module):
        """No gradient, and wrong wherever the first pixel has risen: a random start decides."""

        def forward(self, x):
            wrong = (x[:, 0, 0, 0] > 0.5) + 0 * x.sum((1, 2, 3))
            return torch.stack([0.5 - wrong, wrong], 1)

    batch = torch.full((400, 1, 2, 2), 0.5), torch.zeros(400, dtype=torch.int64)
    record = evaluate(PixelModel(Flat(), (0,), (1,)), [batch], attack="pgd", restarts=3, checks=False)
    assert list(record.accuracy_after.values()) == pytest.approx([50, 25, 12.5], abs=6)


def test_autoattack_spends_the_standard_suites_budget_and_gets_its_score():
    model, images, labels = linear_problem(10)
    passes = []
    model.model.register_forward_hook(lambda module, inputs, output: passes.append(len(output)))
    record = evaluate(model, [(images, labels)], eps=0.004, attack="autoattack", checks=False)
    ours = sum(passes)
    passes.clear()
    _, predicted = AutoAttack(model, eps=0.004, seed=0, version="standard").run_standard_evaluation(images, labels)
    assert ours == pytest.approx(sum(passes), rel=0.02)
    assert 0 < record.robust_accuracy == 100 * int((predicted == labels).sum()) / 24
    assert suite_title(record.attacks) == "AutoAttack" != suite_title(record.attacks[:2])


def test_takes_a_stream_and_a_network_that_flattens_with_view():
    class Network(torch.nn.Conv2d):
        def forward(self, x):
            return super().forward(x).view(len(x), -1)

    class Stream(torch.utils.data.IterableDataset):
        def __iter__(self):
            return zip(images, model(images).argmax(1), strict=True)

    model, images = PixelModel(Network(3, 2, 3), (0,), (1,)), interior_images(6)
    record = evaluate(model, torch.utils.data.DataLoader(Stream(), batch_size=4), attack="pgd")
    assert (record.clean_accuracy, record.num_samples) == (100, 6)


def test_a_model_in_mid_schedule_is_scored_at_rest():
    model, seen = narrow_resnet(), set()
    model.layer1.fpcm.register_forward_hook(lambda layer, *_: seen.add(layer.cutoff.item()))
    set_cutoff(model, 0)
    evaluate(model, [(torch.rand(2, 3, 8, 8), torch.arange(2))], attack="pgd")
    assert (seen, model.layer1.fpcm.cutoff) == ({1 / 8}, 1 / 2)


def test_a_zero_budget_gives_the_clean_accuracy():
    model, *batch = linear_problem(5)
    record = evaluate(model, [batch], eps=0)
    assert record.robust_accuracy == record.clean_accuracy


def test_an_example_outside_the_budget_does_not_count(monkeypatch):
    model, *batch = linear_problem(5)
    monkeypatch.setattr(Stage, "run", lambda self, model, images, labels, seed: (1 - images, []))
    record = evaluate(model, [batch], attack="pgd")
    assert record.robust_accuracy == record.clean_accuracy
    assert "outside the threat model" in record.warnings[0]


def test_autoattacks_warnings_reach_the_record():
    model, *batch = linear_problem(3)
    model.model.append(torch.nn.Softmax(1))
    assert any("probability distribution" in warning for warning in evaluate(model, [batch], eps=0.001).warnings)


def test_the_callers_model_and_state_come_back_unchanged():
    model, images = narrow_resnet(num_classes=4), torch.rand(2, 3, 8, 8)
    labels = PixelModel(copy.deepcopy(model)).eval()(images).argmax(1)
    before, random_state = copy.deepcopy(model.state_dict()), torch.get_rng_state()
    with torch.inference_mode(), torch.autocast("cpu"):
        record = evaluate(model, [(images.contiguous(memory_format=torch.channels_last), labels)], eps=0.001)
    assert record.clean_accuracy == 100
    assert same_tensors(model.state_dict(), before)
    assert torch.equal(torch.get_rng_state(), random_state)
    assert all(module.training for module in model.modules())
    assert all(parameter.grad is None and parameter.requires_grad for parameter in model.parameters())


def test_a_killed_evaluation_resumes_to_the_same_record_and_only_with_the_same_inputs(tmp_path, monkeypatch):
    model, images, labels = linear_problem(4)
    loader = list(zip(images.split(8), labels.split(8), strict=True))
    expected = evaluate(model, loader, eps=0.005)
    seeds, run = [], Stage.run

    def die_at_the_fourth(self, model, images, labels, seed):
        seeds.append(seed)
        if len(seeds) == 4:
            raise KeyboardInterrupt
        return run(self, model, images, labels, seed)

    monkeypatch.setattr(Stage, "run", die_at_the_fourth)
    arguments = {"model": model, "loader": loader, "eps": 0.005, "progress_file": tmp_path / "progress"}
    with pytest.raises(KeyboardInterrupt):
        evaluate(**arguments)
    for change, named in [
        ({"eps": 0.01}, "eps"),
        ({"seed": 1}, "seed"),
        ({"model": linear_model(4)}, "weights"),
        ({"loader": loader[::-1]}, "images"),
        ({"loader": loader[:1]}, "number of images"),
    ]:
        with pytest.raises(InputError, match=f"different {named}"):
            evaluate(**arguments | change)
    assert replace(evaluate(**arguments), seconds=0) == replace(expected, seconds=0)
    assert len(seeds) == 7
    assert seeds[3] == seeds[4]


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda x, y: [], "no images"),
        (lambda x, y: [(x * 255, y)], r"\[0, 1\]"),
        (lambda x, y: [(x[:, :1], y)], "takes 3 channels"),
        (lambda x, y: [(x, y + 5)], "classes are 0 to 4"),
        (lambda x, y: [(x, y[:, None])], "one integer an image"),
    ],
)
def test_bad_data_is_refused(spoil, message):
    model, *batch = linear_problem(5)
    with pytest.raises(InputError, match=message):
        evaluate(model, spoil(*batch))


def test_the_hash_covers_tensors_arguments_and_preprocessing():
    def digest(seed=0, mean=None, **kwargs):
        torch.manual_seed(seed)
        return weights_sha256(PixelModel(narrow_resnet(**kwargs), mean))

    assert digest() == digest(beta=1 / 8) == digest(drop_rate=0.1)
    others = [
        digest(seed=1),
        digest(beta=0.25),
        digest(mean=(0, 0, 0)),
        digest(pretrained_cfg_overlay={"crop_pct": 0.9}),
    ]
    assert len({digest(), *others}) == 5


def test_records_round_trip_and_refuse_a_later_format(tmp_path):
    model, *batch = linear_problem(2)
    record = evaluate(model, [batch], attack="pgd")
    record.save(tmp_path / "r.json")
    assert ResultRecord.load(tmp_path / "r.json") == record
    replace(record, format_version=99).save(tmp_path / "r.json")
    with pytest.raises(InputError, match="format version 99"):
        ResultRecord.load(tmp_path / "r.json")


@pytest.mark.parametrize(("hits", "count"), [(0, 10), (64, 64), (27, 64), (7712, 10_000)])
def test_intervals_match_scipy(hits, count):
    low, high = binomtest(hits, count).proportion_ci(method="wilson")
    assert wilson_interval(100 * hits / count, count) == pytest.approx((100 * low, 100 * high), abs=1e-9)


def test_importing_the_package_loads_no_attack_suite_or_plotting():
    code = "import sys, timm_freq; print(sorted({'pyautoattack', 'matplotlib', 'onnx'} & set(sys.modules)))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[]\n"
