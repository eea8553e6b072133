"""Downloads come from a server on loopback. No test may reach a public address."""

import gzip
import hashlib
import threading
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import unquote

import pytest
from typer.testing import CliRunner

from roadsentry.cli import app
from roadsentry.domains import get_domain
from roadsentry.errors import DataError, SettingsError
from roadsentry.settings import read_params
from roadsentry.workspace.public_data import PUBLIC_DATA, Download, PublicData, fetch_data


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.asked.append(path := unquote(self.path))
        if path not in self.server.files:
            return self.send_error(404)
        self.send_response(200)
        self.send_header("Content-Length", self.server.length or len(self.server.files[path]))
        self.end_headers()
        self.wfile.write(self.server.files[path])

    def log_message(self, *arguments):
        pass


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.files, server.asked, server.length = {}, [], None
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def data(server, tmp_path_factory):
    get_domain("flow").simulate(sample := tmp_path_factory.mktemp("sample"), 0, 0.12)
    header, *rows = next(sample.iterdir()).read_bytes().splitlines(keepends=True)
    downloads = []
    for name, part in (("Train+.csv", rows[200:]), ("Test+.csv", rows[:200])):
        server.files[f"/set/{name}"] = body = b"".join([header, *part])
        digest = hashlib.sha256(body).hexdigest()
        downloads.append(Download(name, f"set/{name}", len(body), digest, "Test" in name))
    return PublicData("a page", "free", ("roadsentry run",), server.url, tuple(downloads))


def test_downloads_become_a_data_set_once(server, data, tmp_path):
    workspace = fetch_data(tmp_path, "net", data)
    raw = workspace.raw("net")
    assert (raw / "files" / "Train+.csv").read_bytes() == server.files["/set/Train+.csv"]
    assert (raw / "held-out" / "Test+.csv").read_bytes() == server.files["/set/Test+.csv"]
    assert read_params(workspace.params).datasets["net"].data.domain == "flow"
    (raw / "held-out" / "Test+.csv").unlink()
    fetch_data(tmp_path, "net", replace(data, root=f"{server.url}/gone"), mirror=f"{server.url}/")
    assert server.asked == ["/set/Train+.csv", "/set/Test+.csv", "/set/Test+.csv"]
    assert (raw / "held-out" / "Test+.csv").exists()


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("missing", "could not be downloaded: HTTP Error 404"),
        ("changed", "checksum differs"),
        ("longer", "checksum differs"),
        ("cut", "checksum differs"),
    ],
)
def test_a_failed_download_leaves_nothing(server, data, tmp_path, fault, message):
    body = server.files.pop("/set/Test+.csv")
    faulty = {"changed": body.swapcase(), "longer": body + b"\n", "cut": body[:100]}
    if fault in faulty:
        server.files["/set/Test+.csv"] = faulty[fault]
    if fault == "cut":
        data, server.length = replace(data, downloads=data.downloads[1:]), len(body)
    with pytest.raises(DataError, match=message):
        fetch_data(tmp_path, "net", data)
    assert not list(tmp_path.iterdir())


def test_a_server_that_never_answers_is_given_up_on(data, tmp_path, monkeypatch):
    monkeypatch.setattr("roadsentry.workspace.public_data.PATIENCE_SECONDS", 0.1)
    silent = HTTPServer(("127.0.0.1", 0), Handler)
    with silent, pytest.raises(DataError, match=r"timed out.*--mirror"):
        fetch_data(tmp_path, "net", data, f"http://127.0.0.1:{silent.server_port}")


def test_a_mirror_is_a_web_address(data, tmp_path):
    with pytest.raises(SettingsError, match="--mirror"):
        fetch_data(tmp_path, "net", data, str(tmp_path))


@pytest.mark.parametrize("name", [n for n, data in PUBLIC_DATA.items() if not data.downloads])
def test_other_data_sets_are_pointed_to(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    data, output = PUBLIC_DATA[name], CliRunner().invoke(app, ["fetch", name]).output
    assert data.page in output and data.terms in output and "roadsentry train" in output
    assert not list(tmp_path.iterdir())


def test_the_pins_are_those_of_the_public_files(real_data):
    found = {path.name: path for path in real_data.rglob("*")}
    for file in (*PUBLIC_DATA["nsl-kdd"].downloads, *PUBLIC_DATA["volvo"].downloads):
        packed = found.get(f"{file.name}.gz")
        body = gzip.decompress(packed.read_bytes()) if packed else found[file.name].read_bytes()
        assert (len(body), hashlib.sha256(body).hexdigest()) == (file.size, file.sha256)
