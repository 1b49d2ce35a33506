import pytest
import timm
import torch
from huggingface_hub import constants

import timm_freq
from tests.hub.loopback import TOKEN
from tests.support import narrow_resnet, same_tensors, write_folder
from timm_freq import InputError
from timm_freq.data import SeenImages
from timm_freq.models import open_model, read_seen_images


@pytest.fixture
def source(tmp_path):
    name = write_folder(narrow_resnet(), tmp_path / "m", dataset="folder")
    SeenImages(torch.tensor([1]), torch.tensor([2])).save(tmp_path / "m/seen_images.json")
    return name


def is_there(source):
    return same_tensors(*(timm.create_model(name, pretrained=True).state_dict() for name in (source, "hf-hub:me/net")))


def test_a_repository_is_private_until_asked_and_is_not_updated_in_public_by_accident(hub, cli, refusal, source):
    assert cli("push", "--model", source, "me/net")[:2] == (0, f"{hub.url}/me/net\n")
    assert hub.repos["me/net"].private
    for name in ("me/net", "me/new"):
        cli("push", "--model", source, name, "--public")
        assert not hub.repos[name].private
    head = hub.repos["me/net"].head
    assert "is public" in refusal("push", "--model", source, "me/net")
    assert hub.repos["me/net"].head == head


def test_pushing_again_replaces_the_card_and_whatever_told_of_the_old_weights(hub, source):
    record = timm_freq.evaluate(open_model(source), [(torch.rand(2, 3, 32, 32), torch.arange(2))], attack="fgsm")
    first = timm_freq.push(source, "me/net", results=[record, record])
    repo = hub.repos["me/net"]
    assert b"model-index" in repo.files["README.md"]
    assert {"eval.json", "eval-2.json", "seen_images.json"} < set(repo.files)
    repo.commits["1" * 40] = repo.files | {"pytorch_model.bin": b"a pickle", "notes.txt": b"the owner's"}
    timm_freq.push(narrow_resnet(), "me/net", notes="Second try.")
    assert set(repo.files) == {"config.json", "model.safetensors", "README.md", "notes.txt"}
    assert b"model-index" not in repo.files["README.md"]
    assert b"Second try." in repo.files["README.md"]
    old = open_model(f"hf-hub:me/net@{first.revision}")
    assert same_tensors(old.state_dict(), open_model(source).state_dict())
    assert read_seen_images(old).trained.tolist() == [1]


def test_the_token_is_needed_checked_and_never_uploaded(hub, refusal, source, monkeypatch):
    with pytest.raises(InputError, match="your token is in"):
        timm_freq.push(source, "me/net", notes=f"export HF_TOKEN={TOKEN}")
    assert "no permission to write" in refusal("push", "--model", source, "them/net")
    assert "OWNER/NAME" in refusal("push", "--model", source, "net")
    monkeypatch.setenv("HF_TOKEN", "hf_expired")
    assert "token is not valid" in refusal("push", "--model", source, "me/net")
    monkeypatch.delenv("HF_TOKEN")
    assert "no Hugging Face token" in refusal("push", "--model", source, "me/net")
    assert hub.repos == {}


@pytest.mark.parametrize("where", ["repos/create", "PUT /lfs", "/commit/"])
@pytest.mark.parametrize(("fault", "message"), [(503, "answered 503"), ("cut", "connection failed")])
def test_a_failed_upload_says_why_and_the_next_one_works(where, fault, message, hub, source):
    hub.faults[where] = fault
    with pytest.raises(InputError, match=f"cannot push to me/net: .*{message}"):
        timm_freq.push(source, "me/net")
    assert not any(repo.files for repo in hub.repos.values())
    hub.faults.clear()
    timm_freq.push(source, "me/net")
    assert is_there(source)


FAULTS = [
    (403, "no permission"),
    (500, "answered 500"),
    ("cut", "connection failed"),
    ("html", "half a file or a web page"),
    ("half", "half a file or a web page"),
]


@pytest.mark.parametrize("file", ["model.safetensors", "config.json", "seen_images.json"])
@pytest.mark.parametrize(("fault", "message"), FAULTS)
def test_a_failed_download_says_why_and_the_next_one_works(file, fault, message, hub, source, tmp_path):
    timm_freq.push(source, "me/net")
    hub.faults[f"resolve/.*/{file}"] = fault
    with pytest.raises(InputError, match=f"cannot download .*me/net: .*{message}"):
        timm_freq.export("hf-hub:me/net", tmp_path / "out")
    assert not (tmp_path / "out").exists()
    hub.faults.clear()
    assert is_there(f"local-dir:{timm_freq.export('hf-hub:me/net', tmp_path / 'out')}")
    assert (tmp_path / "out/seen_images.json").exists()


def test_timms_own_call_recovers_from_a_page_in_place_of_the_weights(hub, source):
    timm_freq.push(source, "me/net")
    hub.faults["model.safetensors"] = "html"
    with pytest.raises(InputError, match="web page"):
        timm.create_model("hf-hub:me/net", pretrained=True)
    hub.faults.clear()
    assert is_there(source)


def test_a_private_model_needs_its_token(hub, source, monkeypatch):
    timm_freq.push(source, "me/net")
    monkeypatch.delenv("HF_TOKEN")
    with pytest.raises(InputError, match="private and there is no valid token"):
        open_model("hf-hub:me/net")


@pytest.mark.parametrize("told", [True, False])
def test_a_cached_model_loads_offline(told, hub, source, monkeypatch):
    timm_freq.push(source, "me/net")
    open_model("hf-hub:me/net")
    hub.stop()
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", told)
    assert is_there(source)
    assert read_seen_images(open_model("hf-hub:me/net")).trained.tolist() == [1]
    with pytest.raises(InputError, match="cannot be reached"):
        open_model("hf-hub:me/other")
