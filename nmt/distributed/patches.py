"""Our changes to Horovod's release, which is from 2023."""

from collections.abc import Callable
from pathlib import Path

from nmt.errors import RunError

RELEASE = "horovod==0.28.1"
_OLD_STREAM_HANDLE = "GpuStreamHandle AsGpuStreamValue(Stream* stream);"
_STREAM_HANDLE = """inline GpuStreamHandle AsGpuStreamValue(Stream* stream) {
  return static_cast<GpuStreamHandle>(stream->platform_specific_handle().stream);
}"""
_IS_IDLE = """
  bool IsIdle() {
    std::lock_guard<std::mutex> guard(mutex_);
    return tensor_table_.empty();
  }
"""
_REST_WHILE_IDLE = """
  auto rested = start_time + std::chrono::milliseconds(250);
  auto& sets = state.process_set_table;
  while (!state.shut_down && sets.Ids().size() == 1 && sets.Get(0).tensor_queue.IsIdle() &&
         std::chrono::steady_clock::now() < rested) {
    std::this_thread::sleep_for(
        std::chrono::duration<double, std::milli>(state.parameter_manager.CycleTimeMs()));
  }
"""
_FROM_JSON = """def from_json(message):
    module, name, fields = json.loads(message)
    if not (module.startswith("horovod.") and name.endswith(("Request", "Response", "Signal"))):
        raise ValueError(f"{module}.{name} is not a message")
    result = object.__new__(getattr(sys.modules[module], name))
    vars(result).update(fields)
    return result


"""

Replace = Callable[[str, str, str], None]


def patch(source: Path) -> None:
    def replace(file: str, old: str, new: str) -> None:
        text = (source / file).read_text()
        if text.count(old) != 1:
            raise RunError(f"{file} is not that of {RELEASE}; check where pip fetches it from")
        (source / file).write_text(text.replace(old, new))

    # Collectives inside XLA use headers that are gone. Ours run between compiled programs.
    (source / "horovod/tensorflow/xla_mpi_ops.cc").write_text("")
    _patch_library(replace)
    _patch_launcher(lambda module, old, new: replace(f"horovod/runner/{module}.py", old, new))


def _patch_library(replace: Replace) -> None:
    """Makes it compile against today's TensorFlow, keep to one interface, and poll less."""
    # TensorFlow no longer exports this function.
    ops = "horovod/tensorflow/mpi_ops.cc"
    header = "tensorflow/compiler/xla/stream_executor/stream.h"
    replace(ops, f'#include "{header}"', "")
    replace(ops, "// Forward declaration of AsGpuStreamValue", f'#include "{header}"')
    replace(ops, _OLD_STREAM_HANDLE, _STREAM_HANDLE)
    replace("horovod/common/ops/cuda/CMakeLists.txt", "CUDA_STANDARD 11", "CUDA_STANDARD 17")
    # Process sets forget the chosen interface, and listen on whatever the host's name resolves to.
    unset = "  }\n\n  attr device_attr;\n  device_attr.iface = gloo_iface_;"
    chosen = unset.replace("gloo_iface_", "global_context.gloo_iface_")
    replace("horovod/common/gloo/gloo_context.cc", unset, chosen)
    # Ranks negotiate in every cycle, even with nothing to send, which took a tenth of a core.
    queue = "  TensorQueue() = default;\n"
    replace("horovod/common/tensor_queue.h", queue, queue + _IS_IDLE)
    slept = "    std::this_thread::sleep_for(sleep_duration);\n  }\n"
    replace("horovod/common/operations.cc", slept, slept + _REST_WHILE_IDLE)
    # The default target compiles a second Gloo, which nothing links to.
    replace("setup.py", "['--config', config]", "['--config', config, '--target', 'tensorflow']")


def _patch_launcher(replace: Replace) -> None:
    """Makes `horovodrun` send JSON for pickles, and listen only on the job's interface."""
    wire, server, run = "common/util/network", "http/http_server", "gloo_run"
    as_json = "json.dumps([type(obj).__module__, type(obj).__name__, vars(obj)]).encode()"
    replace(wire, "import cloudpickle", "import json, sys")
    replace(wire, "class Wire(", f"{_FROM_JSON}class Wire(")
    replace(wire, "cloudpickle.dumps(obj, protocol=pickle.HIGHEST_PROTOCOL)", as_json)
    replace(wire, "cloudpickle.loads(", "from_json(")
    replace(wire, "args=(intf, addr,", "args=(intf, tuple(addr),")
    # An elastic worker tells the launcher where it listens, and with which key.
    replace("elastic/worker", "(), secret_key)", "(), secret_key.hex())")
    replace("elastic/worker", "import os\n", "import json, os\n")
    replace("elastic/worker", "   value)", "   value, lambda own, **_: json.dumps(own).encode())")
    replace("http/http_client", "key, value):", "key, value, dumps=codec.dumps_base64):")
    replace("http/http_client", "data=codec.dumps_base64(", "data=dumps(")
    replace("elastic/rendezvous", "from horovod.runner.common.util import codec", "import json")
    replace("elastic/rendezvous", "codec.loads_base64(", "json.loads(")
    replace(
        "elastic/rendezvous",
        "k), addresses, secret_key",
        "k), addresses, bytes.fromhex(secret_key)",
    )
    # That worker's service is the one that gets a single interface.
    own = "(get_driver_ip([nics]) if isinstance(nics, str) else '', addr[1]), self._make_handler"
    replace(wire, "import find_port", "import find_port, get_driver_ip")
    replace(wire, "addr, self._make_handler", own)
    # The rendezvous starts once its address is known.
    replace(server, "handler_cls=RendezvousHandler)", "handler_cls=RendezvousHandler, host='')")
    replace(server, "addr, handler_cls,", "(host, addr[1]), handler_cls,")
    replace(run, "rendezvous.start()", "rendezvous.start(host=server_ip)")
    replace(run, "    global_rendezv_port = rendezvous.start(handler)\n", "")
    known = "    server_ip = network.get_driver_ip(nics)\n"
    replace(run, known, f"{known}    global_rendezv_port = rendezvous.start(handler, server_ip)\n")
    # Its base class answers HEAD with the sizes and dates of the working folder's files.
    replace(server, "HTTPServer, Simple", "HTTPServer, BaseHTTPRequestHandler as Simple")
