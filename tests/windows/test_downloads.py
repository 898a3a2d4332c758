"""Downloads from a stand-in for the hub, into a cache that has no symbolic links."""

import hashlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
import pytest
from conftest import FIXTURES, windows_path
from programs import wait_until

COMMIT = "c0ffee" + "0" * 34
ASKING = ("--raw", "-p", "Why?", "--temp", "0", "-n", "16", "--ignore-eos")
FILES = {path.name: path.read_bytes() for path in (FIXTURES / "models/mistral").iterdir() if path.is_file()}


class Hub(BaseHTTPRequestHandler):
    def do_HEAD(self):
        name = self.path.split("/")[-1]
        listing = [{"type": "file", "path": path, "size": len(content)} for path, content in FILES.items()]
        content = json.dumps(listing).encode() if self.path.startswith("/api/") else FILES[name]
        checksum = hashlib.sha1(b"blob %d\0" % len(content) + content) if "json" in name else hashlib.sha256(content)
        start = int(self.headers.get("Range", "bytes=0-")[6:-1])
        self.send_response(206 if start else 200)
        self.send_header("X-Repo-Commit", self.server.commit)
        self.send_header("ETag", f'"{checksum.hexdigest()}"')
        self.send_header("Content-Length", len(content) - start)
        self.send_header("Content-Range", f"bytes {start}-{len(content) - 1}/{len(content)}")
        self.end_headers()
        return content[start:]

    def do_GET(self):
        content = self.do_HEAD()
        is_weights = self.path.endswith(".safetensors")
        if is_weights:
            self.server.ranges.append(self.headers.get("Range"))
        if is_weights and self.server.stalls:
            self.wfile.write(content[:5000])
            self.server.released.wait()
        else:
            self.wfile.write(content)

    def log_message(self, *_):
        pass


@pytest.fixture
def hub(machine):
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.ranges, server.stalls, server.released = [], False, threading.Event()
        server.commit = COMMIT
        threading.Thread(target=server.serve_forever).start()
        machine.environment |= {"HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}", "HF_HUB_OFFLINE": "0"}
        yield server
        server.released.set()
        server.shutdown()


def kill_a_download(machine, hub):
    hub.stalls = True
    with machine.start("pull", "acme/model") as pull:
        try:
            wait_until(lambda: 5000 in [path.stat().st_size for path in machine.folder.glob("hub/**/*.incomplete")])
            assert "another process is downloading" in machine.run("rm", "acme/model", status=1)
        finally:
            pull.kill()
    hub.stalls = False


def test_a_download_resumes_runs_offline_and_is_removed(machine, hub):
    kill_a_download(machine, hub)
    expected = machine.on_linux("-m", FIXTURES / "models/mistral", *ASKING)
    assert machine.run("-m", "acme/model", *ASKING) == expected
    weights = machine.folder / "hub/hub/models--acme--model/snapshots" / COMMIT / "model.safetensors"
    assert not weights.is_symlink() and weights.read_bytes() == FILES[weights.name]
    machine.run("pull", "acme/model")
    assert hub.ranges == ["bytes=0-", "bytes=5000-"]

    machine.environment["HF_HUB_OFFLINE"] = "1"
    assert machine.run("-m", "acme/model", *ASKING) == expected
    assert b"acme/model" in machine.run("list")
    machine.run("rm", "acme/model")
    assert not (machine.folder / "hub/hub/models--acme--model").exists()


def test_a_new_revision_shares_the_weights(machine, hub):
    machine.run("pull", "acme/model")
    hub.commit = "1" * 40
    machine.run("pull", "acme/model")
    assert hub.ranges == ["bytes=0-"]
    machine.run("rm", "acme/model")
    assert not (machine.folder / "hub/hub/models--acme--model").exists()


def test_a_running_model_is_not_half_removed(machine, hub):
    with machine.start("serve", "acme/model", "--port", "0") as server:
        try:
            httpx.get(server.stdout.readline().decode().strip() + "/health", trust_env=False, timeout=60)
            files = sorted(machine.folder.glob("hub/**/snapshots/*/*"))
            assert "model.safetensors" in machine.run("rm", "acme/model", status=1)
            assert sorted(machine.folder.glob("hub/**/snapshots/*/*")) == files
        finally:
            server.kill()


def test_half_a_download_is_removed(machine, hub):
    kill_a_download(machine, hub)
    machine.run("rm", "acme/model")
    assert not (machine.folder / "hub/hub/models--acme--model").exists()


def test_ollamas_store_is_read(machine):
    machine.environment["OLLAMA_MODELS"] = windows_path(FIXTURES / "ollama")
    assert b"ollama:Tiny:v1" in machine.run("list")
    assert machine.run("-m", "ollama:tiny:v1", *ASKING)
