"""Upload a model folder to the Hugging Face Hub."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from huggingface_hub import HfApi, get_token
from huggingface_hub.errors import HfHubHTTPError, HFValidationError
from huggingface_hub.utils import validate_repo_id  # type: ignore[attr-defined]
from torch import nn

from timm_freq.errors import InputError
from timm_freq.hub.exporting import export
from timm_freq.models.downloads import hub_fault

# What an earlier push, or timm's own, may have left. It would describe other weights.
_REPLACED = ["pytorch_model.bin", "eval.json", "eval-*.json", "seen_images.json", "model.onnx"]


class Pushed(NamedTuple):
    repo_id: str
    revision: str
    url: str


def push(model: str | nn.Module, repo_id: str, *, public: bool = False, **export_args: Any) -> Pushed:
    """`export` the model, and commit that to the repository OWNER/NAME in place of any earlier model.

    The repository is private unless `public` is set. The token is that of `hf auth login`, or `HF_TOKEN`.
    """
    try:
        validate_repo_id(repo_id)
    except HFValidationError:
        raise InputError(f"a repository is OWNER/NAME, in letters, digits, '-', '_' and '.'; got {repo_id!r}") from None
    if "/" not in repo_id:
        raise InputError(f"a repository is OWNER/NAME; got {repo_id!r}")
    if not (token := get_token()):
        raise InputError("there is no Hugging Face token; run `hf auth login`, or set HF_TOKEN to one that can write")
    api = HfApi(token=token, library_name="timm_freq")
    with tempfile.TemporaryDirectory() as scratch:
        folder = export(model, scratch, repo_id=repo_id, **export_args)
        texts = (path.read_bytes() for path in folder.iterdir() if path.suffix in (".md", ".json"))
        if token.startswith("hf_") and any(token.encode() in text for text in texts):  # A mirror's may be any word.
            raise InputError("your token is in the notes, names or records, so nothing was uploaded")
        with _uploading(repo_id):
            private = _is_private(api, repo_id)
            if private is False and not public:
                raise InputError(f"{repo_id} is public. Add --public to update it, or choose another name")
            if private is None:
                api.create_repo(repo_id, private=not public, exist_ok=True)
            commit = api.upload_folder(
                repo_id=repo_id, folder_path=folder, delete_patterns=_REPLACED, commit_message="Upload with timm_freq"
            )
            if private and public:
                api.update_repo_settings(repo_id, private=False)
    return Pushed(repo_id, commit.oid, f"{api.endpoint}/{repo_id}")


def _is_private(api: HfApi, repo_id: str) -> bool | None:
    """None if there is no such repository."""
    try:
        return bool(api.model_info(repo_id).private)
    except HfHubHTTPError as error:
        if error.response.status_code == 404:
            return None
        raise


@contextmanager
def _uploading(repo_id: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        fault = hub_fault(error, writing=True) or " ".join(str(error).split())[:300]
        raise InputError(f"cannot push to {repo_id}: {fault}") from error
