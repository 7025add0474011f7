"""Builds Horovod's PyPI release for this environment: `python -m nmt.distributed.install`."""

import argparse
import importlib
import os
import platform
import re
import shutil
import subprocess
import sys
import tarfile
import tempfile
from importlib import metadata
from pathlib import Path

from nmt.cache import Cache, digest
from nmt.distributed.launcher import launch
from nmt.distributed.patches import RELEASE, patch
from nmt.errors import RunError
from nmt.runtime.machine import usable_cores

NO_COMPILER = 3  # the exit status
_NEEDS = ["cloudpickle", "packaging", "setuptools", "wheel"]
_BUILD_SETTING = (
    r"HOROVOD_(WITH|GPU|NCCL|CUDA|ROCM|MPICXX|BUILD|CPU_OP|CMAKE|DEBUG|ALLOW|ENABLE_XLA)"
)
_PATH = f"{Path(sys.executable).parent}{os.pathsep}{os.environ.get('PATH', '')}"
_RECIPE = 3  # raise it when the same settings should give another wheel
_ALLREDUCE = """
import sys
from nmt.runtime.start import start_tensorflow
start_tensorflow()
import horovod.tensorflow as hvd, tensorflow as tf
hvd.init()
total = hvd.allreduce(tf.constant(hvd.rank() + 1.0), op=hvd.Sum)
sys.exit(hvd.size() != 2 or float(total) != 3)
"""


def main() -> int:
    parser = argparse.ArgumentParser(description="Builds, caches and verifies Horovod.")
    parser.add_argument("--nccl", action="store_true", help="for GPUs; needs CUDA's nvcc")
    settings = {key: value for key, value in os.environ.items() if re.match(_BUILD_SETTING, key)}
    if parser.parse_args().nccl:
        settings = {"HOROVOD_GPU_OPERATIONS": "NCCL"} | settings
    try:
        return install(settings)
    except (RunError, subprocess.CalledProcessError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 1


def install(settings: dict[str, str]) -> int:
    """`settings` are Horovod's own build variables, and win over ours."""
    # A wheel made for `tensorflow` does not load under `tensorflow-cpu`.
    installed = metadata.packages_distributions()
    tensorflows = {name: metadata.version(name) for name in installed["tensorflow"]}
    base = digest([_RECIPE, RELEASE, sys.version_info[:2], platform.machine(), tensorflows])
    # An NCCL build remembers where that library is.
    place = sys.prefix if "NCCL" in settings.values() else ""
    key = f"{base} {digest([settings, place])}"
    stamp = Path(sys.prefix, "horovod-verified")
    wanted = key if settings else base  # without settings, any build for this TensorFlow will do
    if stamp.exists() and stamp.read_text().startswith(wanted) and "horovod" in installed:
        return 0
    missing = [tool for tool in (os.environ.get("CXX", "c++"), "make") if not _has(tool)]
    if missing:
        print(f"Horovod cannot be built: no {' or '.join(missing)} is installed", file=sys.stderr)
        return NO_COMPILER
    _pip("install", *_NEEDS, *([] if _has("cmake") else ["cmake"]))
    folder = Cache().folder("horovod", key, lambda folder: _build(folder, settings))
    _pip("install", "--no-deps", "--force-reinstall", *map(str, folder.glob("*.whl")))
    importlib.invalidate_caches()
    if launch([sys.executable, "-c", _ALLREDUCE], 2, use_gpus=False):
        raise RunError(f"two ranks failed to add two numbers; remove {folder}, and try again")
    stamp.write_text(key)
    print("Horovod is installed, and two ranks agree on a sum", file=sys.stderr)
    return 0


def _build(output: Path, settings: dict[str, str]) -> None:
    print("Building Horovod, which takes a few minutes", file=sys.stderr)
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        options = ["--no-deps", "--no-build-isolation"]
        _pip("download", *options, "--no-binary", "horovod", "--dest", name, RELEASE)
        with tarfile.open(next(scratch.glob("*.tar.gz"))) as archive:
            archive.extractall(scratch / "source", filter="data")
        source = next((scratch / "source").iterdir())
        patch(source)
        environment = _environment(settings)
        if "NCCL" in settings.values():
            environment = _nccl_settings(scratch, environment) | environment
        _pip("wheel", *options, "--wheel-dir", str(output), str(source), **environment)


def _environment(settings: dict[str, str]) -> dict[str, str]:
    wanted = {"TENSORFLOW": "WITH", "GLOO": "WITH", "PYTORCH": "WITHOUT", "MXNET": "WITHOUT"}
    wanted |= {"MPI": "WITHOUT", "NVTX": "WITHOUT"}
    environment = {
        f"HOROVOD_{choice}_{part}": "1"
        for part, choice in wanted.items()
        if not {f"HOROVOD_WITH_{part}", f"HOROVOD_WITHOUT_{part}"} & set(settings)
    }
    # Newer compilers no longer include these headers by the way.
    flags = "-w -gtoggle -include cstdint -include stdexcept -include string"
    return environment | {
        "CXXFLAGS": f"{flags} {os.environ.get('CXXFLAGS', '')}",
        "CMAKE_POLICY_VERSION_MINIMUM": "3.5",
        "MAKEFLAGS": os.environ.get("MAKEFLAGS", f"-j{usable_cores()}"),
        "PATH": _PATH,
        **settings,
    }


def _nccl_settings(scratch: Path, environment: dict[str, str]) -> dict[str, str]:
    """Links to PyPI's NCCL, the one that TensorFlow uses if it has one, unless another is named."""
    home = environment.get("HOROVOD_CUDA_HOME")
    nvcc = shutil.which(f"{home}/bin/nvcc" if home else "nvcc")
    if not nvcc:
        raise RunError(
            "the NCCL build needs nvcc; install CUDA's toolkit, or set HOROVOD_CUDA_HOME"
        )
    # CMake looks for CUDA beside nvcc, which on the PATH may be a wrapper.
    steps = subprocess.run([nvcc, "--dryrun", "-c", "any.cu"], capture_output=True, text=True)
    home = home or str(Path(re.findall(r"_HERE_=(.*)", steps.stderr)[0]).parent)
    cuda = {"HOROVOD_CUDA_HOME": home, "CUDAToolkit_ROOT": home}
    if {"HOROVOD_NCCL_HOME", "HOROVOD_NCCL_LIB"} & set(environment):
        return cuda
    if not _nccl_folder():
        version = re.findall(r"release (\d+)", subprocess.check_output([nvcc, "-V"], text=True))
        _pip("install", f"nvidia-nccl-cu{version[0]}")
    nccl = _nccl_folder() or Path()
    (scratch / "libnccl.so").symlink_to(nccl / "lib/libnccl.so.2")  # the name that CMake looks for
    return cuda | {
        "HOROVOD_NCCL_INCLUDE": str(nccl / "include"),
        "HOROVOD_NCCL_LIB": str(scratch),
        "HOROVOD_NCCL_LINK": "SHARED",
        "LDFLAGS": f"-Wl,-rpath,{nccl / 'lib'} {os.environ.get('LDFLAGS', '')}",
    }


def _nccl_folder() -> Path | None:
    folders = (Path(place, "nvidia/nccl") for place in sys.path)
    return next((folder for folder in folders if (folder / "include/nccl.h").exists()), None)


def _has(tool: str) -> bool:
    return bool(shutil.which(tool, path=_PATH))


def _pip(*arguments: str, **environment: str) -> None:
    command = [sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check", *arguments]
    subprocess.run(command, check=True, env=os.environ | environment, stdout=sys.stderr)


if __name__ == "__main__":
    sys.exit(main())
