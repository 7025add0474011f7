"""Hugging Face's own client, against a small hub on this machine."""

import hashlib
import json
import re
import resource
import sys
import threading
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace

import pytest
from huggingface_hub import constants
from safetensors.numpy import load, save

from nmt.checkpoints.checkpoint import Checkpoint
from nmt.cli import main
from nmt.config.resolver import resolve
from nmt.config.schema import RunConfig
from nmt.errors import UserError
from nmt.inference.opening import open_for_use
from nmt.interop import hub, to_huggingface
from nmt.interop.sources import open_model
from nmt.tokens.markup.markup import Markup
from nmt.tokens.markup.terms import Glossary
from tests.support import train_eagerly

OLD, NEW = "a" * 40, "b" * 40
_ROUTE = re.compile(r"(/api/models)?/team/(\w+)(?:/(revision|tree|resolve)/([^/?]+)/?([^?]*))?")


class Hub(BaseHTTPRequestHandler):
    def do_GET(self):
        _, model, verb, revision, name = _ROUTE.match(self.path).groups()
        commit = self.server.branches.get(revision or "main", revision)
        if model == "missing":
            return self.answer(404, {"X-Error-Code": "RepoNotFound"})
        if model == "gated" and verb == "resolve":  # its list of files is public
            return self.answer(401, {"X-Error-Code": "GatedRepo"})
        if model == "busy":
            return self.answer(418, {})
        if not (files := self.server.commits.get(commit)):
            return self.answer(404, {"X-Error-Code": "RevisionNotFound"})
        digests = {name: hashlib.sha1(content).hexdigest() for name, content in files.items()}
        if verb == "resolve":
            return self.answer(200, {"X-Repo-Commit": commit, "ETag": digests[name]}, files[name])
        tree = [
            {"type": "file", "path": n, "size": len(files[n]), "oid": digests[n]} for n in files
        ]
        info = {"id": f"team/{model}", "sha": commit, "siblings": [{"rfilename": n} for n in files]}
        self.answer(200, {}, json.dumps(tree if verb == "tree" else info).encode())

    do_HEAD = do_GET

    def answer(self, status, headers, body=b""):
        self.send_response(status)
        for header in (headers | {"Content-Length": len(body)}).items():
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(body * (self.command == "GET"))

    def log_message(self, *_):
        pass


@pytest.fixture
def server(hub_folder, tmp_path, monkeypatch):
    old = {path.name: path.read_bytes() for path in hub_folder("marian-apart").iterdir()}
    tensors = load(old["model.safetensors"])
    tensors["final_logits_bias"] = tensors["final_logits_bias"] * 0 + 7
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.commits = {OLD: old, NEW: old | {"model.safetensors": save(tensors)}}
        server.branches = {"main": NEW, "v1.0": OLD, "refs%2Fpr%2F1": OLD}
        address = f"http://127.0.0.1:{server.server_port}"
        template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, address)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "ENDPOINT", address)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", True)
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize(
    ("revision", "commit"), [("", NEW), ("@v1.0", OLD), (f"@{OLD}", OLD), ("@refs/pr/1", OLD)]
)
def test_a_revision_picks_the_weights(server, revision, commit):
    model = open_model(f"team/model{revision}", RunConfig())
    assert model.hub_name == f"team/model@{commit}"
    assert (model.weights()["decoder/output/bias"] == 7).all() == (commit == NEW)


def test_an_uploaded_export_brings_its_glossary_and_its_search(server, hub_folder, tmp_path):
    model = open_model(str(hub_folder("marian-apart")), RunConfig())
    terms = [("dog", "Hund")]
    model.codec = replace(model.codec, markup=Markup(glossary=Glossary(terms)))
    to_huggingface.write(model, tmp_path, RunConfig().updated("params", beam_width=3))
    server.commits[NEW] = {path.name: path.read_bytes() for path in tmp_path.glob("*.*")}
    fetched, config = open_for_use(resolve([]), "team/model")
    assert (fetched.codec.markup.glossary.terms, config.params.beam_width) == (terms, 3)


def test_a_branch_that_moves_meanwhile_does_not_mix_two_models(server, monkeypatch):
    read = hub.read_json
    monkeypatch.setattr(hub, "read_json", lambda p: server.branches.update(main=OLD) or read(p))
    assert open_model("team/model", RunConfig()).weights()["decoder/output/bias"][0] == 7


def test_a_run_keeps_the_commit_that_it_began_with(server, corpus, tmp_path, capsys):
    keys = {"init_from": "team/model", "effective_batch_size": 1, "average_last_checkpoints": 2}
    shape = ("num_layers", "num_units", "num_heads", "ffn_inner_dim", "share_embeddings")
    sections = {"model": dict.fromkeys(shape), "data": {"subwords": None}}
    for step in (1, 2):
        assert train_eagerly(tmp_path, corpus, train=keys | {"max_step": step}, **sections) == 0
        assert re.search(f"Hub model +team/model@{NEW}", capsys.readouterr().err)
        server.branches["main"] = OLD
    assert main(["import", f"{tmp_path}/run/avg", "--output_dir", f"{tmp_path}/copy"]) == 0
    assert Checkpoint(tmp_path / "copy").hub_name == f"team/model@{NEW}"


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("team/gated", "team/gated is a gated model; ask for access at .*hf auth login"),
        ("team/model@v9", "team/model has no revision v9"),
        ("team/missing", "has no public model of that name"),
        ("team/busy", "418.*check the name and the connection"),
    ],
)
def test_a_refusal_is_reported_as_what_it_is(server, tmp_path, capsys, name, message):
    assert main(["import", name, "--output_dir", f"{tmp_path}/out"]) == 2
    assert re.search(message, capsys.readouterr().err)


@pytest.mark.parametrize("version", ["2.5.1+cpu", None, "2.10.0"])
def test_a_pickle_is_fetched_and_read_only_by_a_safe_pytorch(server, monkeypatch, version):
    files = server.commits[NEW]
    files["pytorch_model.bin"] = files.pop("model.safetensors")
    monkeypatch.setitem(sys.modules, "torch", version and SimpleNamespace(__version__=version))
    if version == "2.10.0":
        assert (hub.download("team/model") / "pytorch_model.bin").exists()
        return
    with pytest.raises(UserError, match="team/model holds .* needs PyTorch 2.6 or later"):
        hub.download("team/model")
    (folder,) = Path(constants.HF_HUB_CACHE).glob("*/snapshots/*")
    assert not (folder / "pytorch_model.bin").exists()
    (folder / "pytorch_model.bin").write_bytes(files["pytorch_model.bin"])
    with pytest.raises(UserError, match="needs PyTorch 2.6 or later"):
        hub.read(folder)


def test_a_full_disk_is_named_and_the_next_try_succeeds(server, tmp_path, capsys):
    """A limit on file size makes the system refuse the write, as a full disk does."""
    command = ["import", "team/model", "--output_dir", f"{tmp_path}/out"]
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, limits[1]))
    try:
        assert main(command) == 1
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    message = f"cannot store team/model in {tmp_path}/cache: File too large; make room"
    assert message in capsys.readouterr().err
    assert main(command) == 0
