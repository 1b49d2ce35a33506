import os
import socket
import time

import pytest
from huggingface_hub import close_session, constants, hf_api

from tests.hub.loopback import TOKEN, Hub


@pytest.fixture
def hub(monkeypatch, tmp_path):
    """A loopback Hub, which this process and its children use with an empty cache and a token."""
    server, home = Hub(), tmp_path / "hf"
    for name in [name for name in os.environ if name.startswith(("HF_", "HUGGING")) or name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    settings = {"HF_ENDPOINT": server.url, "HF_HOME": str(home), "HF_TOKEN": TOKEN, "HF_HUB_DISABLE_XET": "1"}
    for name, value in settings.items():
        monkeypatch.setenv(name, value)

    # The client read its settings when it was imported.
    read = {
        "ENDPOINT": server.url,
        "HUGGINGFACE_CO_URL_TEMPLATE": server.url + "/{repo_id}/resolve/{revision}/{filename}",
        "HF_HOME": str(home),
        "HF_HUB_CACHE": str(home / "hub"),
        "HF_TOKEN_PATH": str(home / "token"),
        "HF_HUB_DISABLE_XET": True,
        "HF_HUB_OFFLINE": False,
    }
    for name, value in read.items():
        monkeypatch.setattr(constants, name, value)
    monkeypatch.setattr(hf_api.api, "endpoint", server.url)
    monkeypatch.setattr(time, "sleep", lambda seconds: None)  # The client's pauses between tries.
    look_up = socket.getaddrinfo

    def only_loopback(host, *arguments, **keywords):
        assert host == "127.0.0.1", host
        return look_up(host, *arguments, **keywords)

    monkeypatch.setattr(socket, "getaddrinfo", only_loopback)
    close_session()  # It keeps its connections and proxies.
    yield server
    close_session()
    server.stop()
