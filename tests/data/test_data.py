import hashlib
import itertools

import pytest
import torch
import torchvision

from timm_freq import InputError
from timm_freq.data import crop_and_flip, open_collection, stratified_order
from timm_freq.data.cifar import held_out_indices


def load_cifar10(folder, split):
    return open_collection("torch/cifar10", str(folder)).load(split)


def test_the_held_out_indices_never_change():
    indices = held_out_indices().tolist()
    assert len(set(indices)) == 1000
    assert hashlib.sha256(str(indices).encode()).hexdigest()[:16] == "0029259731886b8d"


@pytest.mark.real_data
def test_cifar_splits_partition_torchvisions_training_set(data_dir):
    source = torchvision.datasets.CIFAR10(data_dir, transform=torchvision.transforms.ToTensor())
    train, val = load_cifar10(data_dir, "train"), load_cifar10(data_dir / "cifar-10-batches-py", "val")
    assert train.labels.bincount().tolist() == [4900] * 10
    assert val.labels.bincount().tolist() == [100] * 10
    first, second = ({source.data[index].tobytes() for index in each.indices.tolist()} for each in (train, val))
    assert not first & second
    assert torch.equal(next(iter(val.batches(8)))[0][7], source[int(held_out_indices()[7])][0])


def test_a_missing_or_damaged_folder_is_named(tmp_path):
    with pytest.raises(InputError, match="absent does not exist"):
        load_cifar10(tmp_path / "absent", "test")
    (tmp_path / "cifar-10-batches-py").mkdir()
    (tmp_path / "cifar-10-batches-py" / "test_batch").write_bytes(b"cut")
    with pytest.raises(InputError, match="missing or damaged"):
        load_cifar10(tmp_path, "test")


def test_every_prefix_of_a_stratified_order_is_balanced():
    labels = torch.arange(10).repeat_interleave(30)
    order = stratified_order(labels, seed=1)
    assert sorted(order.tolist()) == list(range(300))
    for count in range(1, 300):
        counts = labels[order[:count]].bincount(minlength=10)
        assert counts.max() - counts.min() <= 1
    assert torch.equal(order, stratified_order(labels, seed=1))
    assert not torch.equal(order, stratified_order(labels, seed=2))


def test_crop_and_flip_draws_every_shift_and_flip_and_nothing_else():
    image = torch.rand(3, 5, 7)
    padded = torchvision.transforms.functional.pad(image, 1, padding_mode="reflect")
    crops = [padded[:, top : top + 5, left : left + 7] for top, left in itertools.product(range(3), repeat=2)]
    for hflip, expected in ((0, crops), (0.5, crops + [crop.flip(2) for crop in crops])):
        found = crop_and_flip(image.expand(400, -1, -1, -1), padding=1, hflip=hflip)
        assert torch.equal(found.unique(dim=0), torch.stack(expected).unique(dim=0))
