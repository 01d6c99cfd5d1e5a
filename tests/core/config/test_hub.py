"""Hub ids, through the real client, against a small server on loopback."""

import hashlib
import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from huggingface_hub import constants
from support.small_configs import PARAMS, TEXT, YARN

import ropecore

FILES = {
    "/acme/model/resolve/main/config.json": TEXT,
    "/acme/model/resolve/long/config.json": TEXT | {"rope_scaling": YARN},
    "/acme/model/resolve/main/original/params.json": PARAMS,
    "/acme/model/resolve/long/a/b/config.json": TEXT | {"max_position_embeddings": 7},
    "/acme/native/resolve/main/params.json": PARAMS,
    "/acme/pipeline/resolve/main/transformer/config.json": TEXT,
}
ERRORS = {
    "gated": (403, "GatedRepo"),
    "forbidden": (403, ""),
    "busy": (429, ""),
    "broken": (500, ""),
    "missing": (404, "RepoNotFound"),
}


class Hub(BaseHTTPRequestHandler):
    def do_HEAD(self):
        body = json.dumps(FILES.get(self.path, {})).encode()
        _, _, repo, _, revision, *_ = self.path.split("/")
        missing = (404, "RevisionNotFound" if revision == "v9" else "EntryNotFound")
        status, code = (200, "") if self.path in FILES else ERRORS.get(repo, missing)
        digest, commit = (hashlib.sha1(each).hexdigest() for each in (body, revision.encode()))
        self.send_response(status)
        headers = {"X-Error-Code": code, "ETag": digest, "X-Repo-Commit": commit}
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
    monkeypatch.setattr("time.sleep", lambda seconds: None)  # The client retries for 23 seconds.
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


def test_other_files_and_subfolders_online_and_then_from_the_cache(monkeypatch):
    for offline in (False, True):
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", offline)
        for name in ("acme/native", "acme/model/original", "acme/model/original/params.json"):
            assert ropecore.load(name).specs["default"].pairing == "adjacent"
        assert ropecore.load("acme/pipeline").context_length == 32768
        assert ropecore.load("acme/model/a/b@long").context_length == 7
        assert ropecore.load("acme/model", subfolder="a/b", revision="long").context_length == 7


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("acme/gated", "is gated.*hf auth login"),
        ("acme/missing", "no such file, folder or Hub repository"),
        ("acme/model@v9", "no revision 'v9'"),
        ("acme/empty", "has no config.json, params.json"),
        ("acme/model/gone", "has no config.json, .* in gone/"),
        ("acme/model-GGUF", "GGUF format"),
        ("acme/model/q4.gguf", "GGUF format"),
        ("acme/forbidden", "HTTP 403. Access is forbidden"),
        ("acme/busy", "HTTP 429. There were too many requests"),
        ("acme/broken", "HTTP 500. The Hub itself has a fault"),
    ],
)
def test_what_the_hub_refuses(name, message):
    with pytest.raises(ropecore.ConfigError, match=f"^{name}: .*{message}"):
        ropecore.load(name)


def test_a_cached_file_does_not_stand_in_for_one_that_may_exist(monkeypatch):
    assert ropecore.load("acme/native/params.json").specs["default"].pairing == "adjacent"
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    with pytest.raises(ropecore.ConfigError, match=r"config\.json is not in the Hub cache"):
        ropecore.load("acme/native")


def test_no_network(hub):
    hub.shutdown()
    hub.server_close()
    with pytest.raises(ropecore.ConfigError, match="the Hub cannot be reached"):
        ropecore.load("acme/model")
