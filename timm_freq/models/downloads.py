"""Downloads from the Hub that fail in one line, and leave nothing broken in the cache."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from huggingface_hub import hf_hub_download, try_to_load_from_cache
from huggingface_hub.errors import EntryNotFoundError, HfHubHTTPError, LocalEntryNotFoundError
from safetensors import SafetensorError

from timm_freq.errors import InputError

_READING = {
    401: "it does not exist, or it is private and there is no valid token (run `hf auth login`)",
    403: "this token has no permission to read it",
    404: "it does not exist, or this token may not see it",
}
_CLIENTS = ("httpx", "requests")
_DISCARDED = "came as half a file or a web page, and was discarded; try again"
_WRITING = {401: "the token is not valid (run `hf auth login`)", 403: "this token has no permission to write there"}


def hub_fault(error: BaseException, *, writing: bool = False) -> str | None:
    """What went wrong, if `error` came from a request to the Hub."""
    causes: list[BaseException] = [error]
    while causes[-1].__cause__:
        causes.append(causes[-1].__cause__)
    for cause in causes:
        if isinstance(cause, HfHubHTTPError):
            status = cause.response.status_code
            if isinstance(cause, EntryNotFoundError):
                return "it lacks config.json or model.safetensors"
            said = f" ({' '.join(cause.server_message.split())[:200]})" if cause.server_message else ""
            other = f"the server answered {status}{said}" + "; try again later" * (status >= 500)
            return (_WRITING if writing else _READING).get(status, other)
    if isinstance(error, LocalEntryNotFoundError):
        return "the Hub cannot be reached, and the cache holds no copy"
    # The client's HTTP library has changed between its releases, and its errors are not wrapped.
    if any(isinstance(cause, ConnectionError) or type(cause).__module__.startswith(_CLIENTS) for cause in causes):
        return f"the connection failed ({' '.join(str(causes[-1]).split())[:200]}); try again"
    if isinstance(error, OSError) and "Consistency check failed" in str(error):
        return "the download was cut short; try again"
    return None


@contextmanager
def downloading(hub_id: str | None, cache_dir: str | Path | None = None) -> Iterator[None]:
    """Around a load from `hub_id` (OWNER/NAME, or OWNER/NAME@REVISION). None stands for a load from anywhere else."""
    try:
        yield
    except Exception as error:
        if hub_id is None or isinstance(error, InputError):
            raise
        if isinstance(error, EntryNotFoundError) and "pytorch_model.bin" in str(error):
            fault = _why_no_safetensors(hub_id, cache_dir)
        elif isinstance(error, SafetensorError | json.JSONDecodeError):
            # The client trusts whatever has the promised length, and would serve it from the cache for ever.
            filename = "model.safetensors" if isinstance(error, SafetensorError) else "config.json"
            _evict(hub_id, filename, cache_dir)
            fault = f"its {filename} {_DISCARDED}"
        elif (fault := hub_fault(error) or "") == "":
            raise
        raise InputError(f"cannot download {hub_id}: {fault}") from error


def download_if_present(hub_id: str, filename: str) -> Path | None:
    """One of a repository's JSON files, or None if it has no such file. Not knowing is an error."""
    repo_id, _, revision = hub_id.partition("@")
    try:
        path = Path(hf_hub_download(repo_id, filename, revision=revision or None))
        json.loads(path.read_bytes())
    except Exception as error:
        if isinstance(error, json.JSONDecodeError):
            _evict(hub_id, filename, None)
            raise InputError(f"cannot download {filename} of {hub_id}: it {_DISCARDED}") from None
        known = try_to_load_from_cache(repo_id, filename, revision=revision or None) is not None
        if isinstance(error, EntryNotFoundError) and (known or not isinstance(error, LocalEntryNotFoundError)):
            return None
        if fault := hub_fault(error):
            raise InputError(f"cannot download {filename} of {hub_id}: {fault}") from error
        raise
    return path


def _why_no_safetensors(hub_id: str, cache_dir: str | Path | None) -> str:
    """timm drops the error that made it look for a pickle instead, so ask again."""
    repo_id, _, revision = hub_id.partition("@")
    try:
        hf_hub_download(repo_id, "model.safetensors", revision=revision or None, cache_dir=cache_dir)
    except Exception as error:
        return hub_fault(error) or str(error)
    return "the server failed once; try again"


def _evict(hub_id: str, filename: str, cache_dir: str | Path | None) -> None:
    repo_id, _, revision = hub_id.partition("@")
    if isinstance(link := try_to_load_from_cache(repo_id, filename, cache_dir, revision or None), str):
        for path in (Path(link).resolve(), Path(link)):
            path.unlink(missing_ok=True)
