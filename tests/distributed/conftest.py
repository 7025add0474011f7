import shutil
import subprocess
import uuid
from importlib.util import find_spec

import pytest


@pytest.fixture(scope="session", autouse=True)
def horovod():
    if not find_spec("horovod"):
        if shutil.which("c++") and shutil.which("make"):
            pytest.fail("Horovod is not installed; run tools/install-horovod")
        pytest.skip("Horovod cannot be built, as this machine has no C++ compiler")


@pytest.fixture
def namespace():
    """Makes network namespaces with only loopback, which stand for hosts."""
    names = []

    def make():
        name = f"nmt-{uuid.uuid4().hex[:8]}"
        if not shutil.which("ip") or subprocess.run(["ip", "netns", "add", name]).returncode:
            pytest.skip("network namespaces need iproute2 and root")
        names.append(name)
        ip(name, "link set lo up")
        return name

    yield make
    for name in names:
        pids = subprocess.check_output(["ip", "netns", "pids", name], text=True).split()
        subprocess.run(["kill", "-9", *pids], capture_output=True)
        subprocess.run(["ip", "netns", "delete", name], check=True)


def ip(namespace, command):
    subprocess.run(["ip", "-n", namespace, *command.split()], check=True)
