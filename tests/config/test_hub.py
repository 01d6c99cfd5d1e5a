"""Hub ids, through the real client, against a small server on loopback."""

import hashlib
import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from huggingface_hub import constants
from support.small_configs import TEXT, YARN

import ropecore

FILES = {
    "/acme/model/resolve/main/config.json": TEXT,
    "/acme/model/resolve/long/config.json": TEXT | {"rope_scaling": YARN},
}
ERRORS = {
    "gated": (403, "GatedRepo"),
    "model": (404, "RevisionNotFound"),
    "adapter": (404, "EntryNotFound"),
    "missing": (404, "RepoNotFound"),
}


class Hub(BaseHTTPRequestHandler):
    def do_HEAD(self):
        body = json.dumps(FILES.get(self.path, {})).encode()
        status, code = (200, "") if self.path in FILES else ERRORS[self.path.split("/")[2]]
        digest = hashlib.sha1(body).hexdigest()
        self.send_response(status)
        headers = {"X-Error-Code": code, "ETag": digest, "X-Repo-Commit": digest}
        for name, value in (headers | {"Content-Length": len(body)}).items():
            self.send_header(name, value)
        self.end_headers()
        return body

    def do_GET(self):
        self.wfile.write(self.do_HEAD())

    def log_message(self, *arguments):
        pass


@pytest.fixture(autouse=True)
def hub(tmp_path, monkeypatch):
    with HTTPServer(("127.0.0.1", 0), Hub) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        endpoint = f"http://127.0.0.1:{server.server_port}"
        template = endpoint + "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setattr(constants, "ENDPOINT", endpoint)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
        yield server
        server.shutdown()


def test_an_id_with_an_optional_revision_online_and_then_from_the_cache(monkeypatch):
    for offline in (False, True):
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", offline)
        assert ropecore.load("acme/model").context_length == 32768
        assert ropecore.load("acme/model@long").context_length == 131072
        assert ropecore.load("acme/model", revision="long").context_length == 131072


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("acme/gated", "is gated.*hf auth login"),
        ("acme/missing", "no such file, folder or Hub repository"),
        ("acme/model@v9", "no revision 'v9'"),
        ("acme/adapter", "has no config.json"),
    ],
)
def test_what_the_hub_refuses(name, message):
    with pytest.raises(ropecore.ConfigError, match=f"^{name}: .*{message}"):
        ropecore.load(name)


def test_no_network(hub, monkeypatch):
    monkeypatch.setattr("time.sleep", lambda seconds: None)  # The client retries for 23 seconds.
    hub.shutdown()
    hub.server_close()
    with pytest.raises(ropecore.ConfigError, match="the Hub cannot be reached"):
        ropecore.load("acme/model")
