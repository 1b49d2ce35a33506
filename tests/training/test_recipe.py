import pytest

from timm_freq import InputError
from timm_freq.training import TrainConfig, load_config
from timm_freq.training.recipe import dump_config, packaged_recipes


@pytest.mark.parametrize("name", packaged_recipes())
def test_args_yaml_reads_back_to_the_same_settings(name, tmp_path):
    config = load_config(name, {"model_kwargs": {"channels": (8, 8, 8, 8)}})
    (tmp_path / "args.yaml").write_text(dump_config(config))
    assert load_config(str(tmp_path / "args.yaml")) == config


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_recipe_reads_as_people_write_it_and_overrides_win(encoding, tmp_path):
    text = "eps: 4/255\r\nlr: 1e-3\r\nepochs: 5\r\namp: yes\r\nexperiment: essai_été\r\n"
    (tmp_path / "r.yaml").write_bytes(text.encode(encoding))
    expected = TrainConfig(eps=4 / 255, lr=0.001, epochs=7, amp=True, experiment="essai_été")
    assert load_config(str(tmp_path / "r.yaml"), {"epochs": "7"}) == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("batch-size: 8", "unknown recipe key 'batch-size'; did you mean 'batch_size'"),
        ("lr: 0.1\nlr: 0.2", "'lr' appears twice"),
        ("lr: [", "not valid YAML"),
        ("- lr", "key: value"),
        ("momentum:", "momentum: expected one float"),
        ("lr: .inf", "lr must be"),
        ("lr: 0,1", "lr: expected a number"),
        ("epochs: 1.5", "epochs: expected a whole number"),
        ("epochs: 0", "epochs must be at least 1"),
        ("amp: 'no'", "amp: expected true or false"),
        ("attack: cw", "attack: expected one of"),
        ("eps: 8", "8/255"),
        ("attack_step_size: 2", "2/255"),
        ("norm: l2", "needs its own eps"),
        ("{norm: l2, eps: 0.5, attack: n-fgsm}", "Linf only"),
        ("{attack: none, objective: trades}", "TRADES"),
        ("{attack: none, objective: mart}", "MART"),
        ("{attack: fgsm, objective: trades}", "no gradient"),
        ("{epochs: 2, eps_warmup_epochs: 2}", "none would train at the full eps"),
        ("{attack: las, eps_warmup_epochs: 1}", "LAS draws its own budgets"),
        ("{awp: true, epochs: 5, awp_warmup_epochs: 10}", "never start"),
        ("las_eps: [4, 8]", "4/255"),
        ("{epochs: 2, epoch_sizes: [16, 16]}", "full size"),
    ],
)
def test_bad_recipes_are_refused_in_one_line(text, message, tmp_path):
    (tmp_path / "r.yaml").write_text(text)
    with pytest.raises(InputError, match=message) as error:
        load_config(str(tmp_path / "r.yaml"))
    assert "\n" not in str(error.value)
