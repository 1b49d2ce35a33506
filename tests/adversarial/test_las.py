import copy

import pytest
import torch

from tests.support import interior_images, linear_model, narrow_resnet, same_tensors
from timm_freq import PGD, PixelModel
from timm_freq.adversarial import Strategy, StrategyPolicy, StrategySpace
from timm_freq.training import TrainConfig
from timm_freq.training.method import create_task

SPACE = StrategySpace(eps=[0.01, 0.02, 0.03], step_size=[0.01], steps=[1, 2])


def test_one_element_sets_reproduce_fixed_pgd():
    model, images, labels = linear_model(5), torch.rand(8, 3, 4, 4), torch.randint(5, (8,))
    strategy, _ = StrategyPolicy(StrategySpace(eps=[8 / 255], step_size=[2 / 255], steps=[10]), None)(images)
    torch.manual_seed(1)
    found = PGD().following(strategy, model, images, labels)
    torch.manual_seed(1)
    assert torch.equal(found, PGD(step_size=2 / 255)(model, images, labels))


def test_each_image_keeps_to_its_own_budget_and_step_count():
    images = interior_images(64)
    strategy = Strategy(0.05 * torch.rand(64), 0.01 * torch.rand(64), torch.randint(1, 9, (64,)))
    adversarial = PGD(start_std=0).following(strategy, linear_model(2), images, torch.zeros(64, dtype=torch.long))
    expected = torch.minimum(strategy.eps, strategy.steps * strategy.step_size)
    torch.testing.assert_close((adversarial - images).abs().amax((1, 2, 3)), expected)


def test_the_random_control_is_uniform():
    strategy, _ = StrategyPolicy(SPACE, None)(torch.zeros(6000, 1))
    assert strategy.eps.unique(return_counts=True)[1].tolist() == pytest.approx([2000] * 3, rel=0.06)


@pytest.mark.parametrize("offset", [0, 100])
def test_a_rewarded_choice_becomes_likelier_whatever_the_rewards_offset(offset):
    network = torch.nn.Linear(1, sum(SPACE.sizes))
    policy, images = StrategyPolicy(SPACE, network, lr=1.0), torch.zeros(4, 1)
    for _ in range(300):
        strategy, log_probability = policy(images)
        policy.reinforce(log_probability, offset + (strategy.eps == 0.02).float().mean().item())
    assert network.bias[:3].softmax(0)[1] > 0.8


def test_a_policy_update_moves_the_policy_and_not_the_classifier():
    model, images, labels = PixelModel(narrow_resnet()), torch.rand(8, 3, 16, 16), torch.arange(8)
    config = TrainConfig(attack="las", las_width=4, las_steps=(1,), las_lr=0.1)
    las = create_task(config, model, 1, lambda copy: torch.optim.SGD(copy.parameters(), 0.1)).attack
    classifier, head = copy.deepcopy(model.state_dict()), las.policy.network.model.fc.weight.clone()
    for _ in range(2):  # The first only sets the baseline.
        las.update_policy(model, images, labels)
    assert same_tensors(model.state_dict(), classifier)
    assert all(parameter.grad is None for parameter in model.parameters())
    assert model.training
    assert not torch.equal(las.policy.network.model.fc.weight, head)


def test_all_of_the_policy_is_on_the_models_device():
    """The meta device stands in for a GPU."""
    model = PixelModel(narrow_resnet(device="meta"))
    model.around = lambda other: PixelModel(other, (0, 0, 0), (1, 1, 1))  # Meta statistics cannot be read.
    las = create_task(TrainConfig(attack="las", las_width=4), model, 1, None).attack
    assert {tensor.device.type for tensor in las.policy.state_dict().values()} == {"meta"}
