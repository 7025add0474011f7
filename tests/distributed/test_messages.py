"""What workers send, and what the listeners that these tests start do with anything else."""

import json
import math
import os
import pickle
import socket
import struct
import threading
from dataclasses import fields, replace
from http.client import HTTPConnection
from types import SimpleNamespace

import numpy as np
import psutil
import pytest
import tensorflow as tf

from nmt.distributed import srun, watchdog
from nmt.distributed.launcher import rendezvous_server
from nmt.optim.messages import allgather_json
from nmt.planning.shared_plan import plan_as_json, plan_from_json
from nmt.tokens.storage import store_codec
from tests.support import plan_of
from tests.training.test_stages import staged_sections


class Marker:
    """Unpickling it makes a folder."""

    def __init__(self, path):
        self.path = str(path)

    def __reduce__(self):
        return os.mkdir, (self.path,)


def listeners():
    own = psutil.Process().net_connections()
    return {(c.laddr.ip, c.laddr.port) for c in own if c.status == psutil.CONN_LISTEN}


def request(port, method, path, body=None):
    connection = HTTPConnection("127.0.0.1", port, timeout=5)
    try:
        connection.request(method, path, body)
        return connection.getresponse().status
    finally:
        connection.close()


@pytest.mark.parametrize("kind", ["stages", "frozen"])
def test_a_plan_arrives_whole_as_json(corpus, tmp_path, kind):
    keys = staged_sections(corpus)
    if kind == "frozen":
        keys = {"params": {"freeze_variables": ["encoder"], "decay_type": None}}
    plan = plan_of(tmp_path, corpus, **keys)
    scores = ({"step": 1, "eval_set": "de", "loss": math.inf},)
    plan = replace(plan, start=replace(plan.start, evaluations=scores))
    arrived = plan_from_json(plan_as_json(plan), plan.config)
    assert store_codec(arrived.codec) == store_codec(plan.codec)
    local = ("codec", "texts", "stream", "settings", "defaults", "optimizer_defaults")
    for name in (field.name for field in fields(plan) if field.name not in local):
        assert getattr(arrived, name) == getattr(plan, name), name
    for name in local[3:]:  # values of any type, where a tuple becomes a list
        assert json.dumps(getattr(arrived, name)) == json.dumps(getattr(plan, name)), name


def test_a_pickle_from_another_rank_is_not_loaded(tmp_path):
    theirs = np.frombuffer(pickle.dumps(Marker(tmp_path / "ran")), np.uint8)
    hvd = SimpleNamespace(allgather=lambda own, name: tf.concat([own, theirs], 0))
    with pytest.raises(ValueError):
        allgather_json(hvd, "own", "name")
    assert not (tmp_path / "ran").exists()


def test_the_store_shows_no_files_and_its_garbage_is_no_status(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "private").write_text("text")
    with rendezvous_server("127.0.0.1", 0, []) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        monkeypatch.setenv("HOROVOD_GLOO_RENDEZVOUS_ADDR", "127.0.0.1")
        monkeypatch.setenv("HOROVOD_GLOO_RENDEZVOUS_PORT", str(port := server.server_address[1]))
        assert request(port, "HEAD", "/private") == 501
        for body in (b"\x80", b"[1]", b'[1, true, "long", 1, true]'):
            assert request(port, "PUT", "/nmt_status/1", body) == 200
            assert watchdog._get(1) is None
        request(port, "PUT", "/nmt_status/1", b"[7, true, 0.5, 9, false]")
        assert watchdog._get(1) == (7, True, 0.5, 9, False)
        server.shutdown()


def test_an_elastic_jobs_services_take_json_on_one_interface(tmp_path, monkeypatch):
    from horovod.runner.common.util import codec, secret
    from horovod.runner.elastic import rendezvous, worker
    from horovod.runner.http.http_server import RendezvousServer

    monkeypatch.setenv("no_proxy", "127.0.0.1")
    registered, news, before = [], [], listeners()
    driver = SimpleNamespace(register_worker_server=lambda *own: registered.append(own[2:]))
    server, manager = RendezvousServer(), worker.WorkerNotificationManager()
    port = server.start(rendezvous.create_rendezvous_handler(driver), "127.0.0.1")
    manager.handle_hosts_updated = lambda *own: news.append(own)
    manager.init("127.0.0.1", port, "lo", "host", 0)
    try:
        assert [address for address, _ in listeners() - before] == ["127.0.0.1"] * 2
        ((addresses, key),) = registered
        worker.WorkerNotificationClient(addresses, key, 0).notify_hosts_updated(5, 2)
        assert news == [(5, 2)]

        marker = Marker(tmp_path / "ran")
        with pytest.raises(ConnectionError):
            request(port, "PUT", "/worker_addresses/host:0", codec.dumps_base64(marker))
        for message in (pickle.dumps(marker), b'["subprocess", "Popen", {}]'):
            with socket.create_connection(tuple(addresses["lo"][0]), 5) as connection:
                signature = secret.compute_digest(key, message)  # the store shows the key to all
                connection.sendall(signature + struct.pack("i", len(message)) + message)
                assert connection.recv(1) == b""
        assert not (tmp_path / "ran").exists()
    finally:
        manager._service.shutdown()
        server.stop()
        server._httpd.server_close()


@pytest.mark.parametrize(("hosts", "tasks"), [("one", "2"), ("127.0.0.[1-2]", "1(x2)")])
def test_sruns_rendezvous_listens_on_one_address(monkeypatch, hosts, tasks):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    step = {"SLURM_STEP_NUM_TASKS": "2", "SLURM_NODEID": "0", "SLURM_LOCALID": "0"}
    step |= {"SLURM_STEP_NODELIST": hosts, "SLURM_STEP_TASKS_PER_NODE": tasks}
    monkeypatch.setattr(os, "environ", step | {"HOROVOD_GLOO_RENDEZVOUS_PORT": str(port)})
    before = listeners()
    srun.meet(5)
    assert listeners() - before == {("127.0.0.1", port)}
    assert (os.environ["HOROVOD_GLOO_IFACE"], os.environ["NCCL_SOCKET_IFNAME"]) == ("lo", "=lo")
