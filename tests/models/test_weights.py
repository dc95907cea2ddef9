"""Downloads, from a hub of our own on this machine."""

import hashlib
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest
from helpers import Notes
from huggingface_hub import constants

from imagerec.errors import WeightsUnavailable
from imagerec.models.backbones.weights import Release

CONTENT = bytes(range(256)) * 8000
RELEASE = Release("some/net", "a" * 40, hashlib.sha256(CONTENT).hexdigest(), len(CONTENT))


@pytest.fixture
def hub(monkeypatch, tmp_path):
    hub = SimpleNamespace(content=CONTENT, status=200, requests=[], awake=threading.Event())
    hub.awake.set()

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            hub.requests.append((self.command, self.path, self.headers["Authorization"]))
            hub.awake.wait()
            self.send_response(hub.status)
            self.send_header("X-Repo-Commit", RELEASE.revision)
            self.send_header("ETag", RELEASE.sha256)
            self.send_header("Content-Length", len(hub.content))
            self.end_headers()

        def do_GET(self):
            self.do_HEAD()
            self.wfile.write(hub.content)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        address = f"http://127.0.0.1:{server.server_port}"
        template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, address)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "ENDPOINT", address)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(constants, "HF_HUB_ETAG_TIMEOUT", constants.DEFAULT_ETAG_TIMEOUT)
        monkeypatch.setenv("HF_TOKEN", "made-up")
        yield hub
        hub.awake.set()
        server.shutdown()


def test_a_download_is_announced_pinned_anonymous_and_made_once(hub, capfd):
    notes, steps = Notes(), []
    notes.progress = lambda _, done, total: steps.append(done / total)
    assert RELEASE.fetch(notes).read_bytes() == CONTENT
    assert "Downloading some/net (2 MB)" in notes.text
    assert steps[-1] == 1
    assert {one[1:] for one in hub.requests if "/resolve/" in one[1]} == {
        (f"/some/net/resolve/{RELEASE.revision}/model.safetensors", None)
    }
    assert not any(token for *_, token in hub.requests)
    assert capfd.readouterr() == ("", "")
    hub.requests.clear()
    RELEASE.fetch(Notes())
    assert hub.requests == []


def test_a_wrong_file_is_refused_and_later_replaced(hub):
    hub.content = CONTENT[::-1]
    with pytest.raises(WeightsUnavailable, match="wrong checksum"):
        RELEASE.fetch(Notes())
    hub.content = CONTENT
    assert RELEASE.fetch(Notes()).read_bytes() == CONTENT


def test_a_silent_hub_is_soon_given_up(hub, monkeypatch):
    monkeypatch.setattr("imagerec.models.backbones.weights.PATIENCE", 0.2)
    hub.awake.clear()
    started = time.monotonic()
    with pytest.raises(WeightsUnavailable, match=r"did not answer.*--weights"):
        RELEASE.fetch(Notes())
    assert time.monotonic() - started < 5


@pytest.mark.parametrize("status", [403, 503])
def test_a_refusal_is_not_retried(hub, status):
    hub.status = status
    with pytest.raises(WeightsUnavailable, match=f"Cannot download some/net: .*{status}"):
        RELEASE.fetch(notes := Notes())
    assert len([one for one in hub.requests if "/resolve/" in one[1]]) == 1
    assert "Downloading" not in notes.text


def test_offline_mode_is_named_and_still_finds_what_is_cached(hub, monkeypatch):
    with monkeypatch.context() as offline:
        offline.setattr(constants, "HF_HUB_OFFLINE", True)
        with pytest.raises(WeightsUnavailable, match="Unset HF_HUB_OFFLINE"):
            RELEASE.fetch(Notes())
    path = RELEASE.fetch(Notes())
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert RELEASE.fetch(Notes()) == path
