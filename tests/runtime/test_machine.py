"""What launchers and cards look like to a worker."""

import pytest
import tensorflow as tf

import nmt
from nmt.cli import main
from nmt.errors import RunError, UserError
from nmt.runtime import gpus
from nmt.runtime.backend import named_device
from nmt.runtime.machine import is_one_of_several, local_place
from nmt.runtime.slurm import current_step
from tests.support import write_config

without_gpu = pytest.mark.skipif(bool(tf.config.list_physical_devices("GPU")), reason="has a GPU")
BATCH_SCRIPT = {"SLURM_NTASKS": "9", "SLURM_PROCID": "0", "SLURM_LOCALID": "0", "SLURM_NODEID": "0"}
STEP = {
    "SLURM_STEP_NUM_TASKS": "9",
    "SLURM_STEP_NODELIST": "gpu[09-10,12]-ib,big",
    "SLURM_STEP_TASKS_PER_NODE": "2(x3),3",
    "SLURM_NODEID": "3",
    "SLURM_LOCALID": "1",
}


def setenv(monkeypatch, variables):
    for key, value in variables.items():
        monkeypatch.setenv(key, value)


def test_only_the_tasks_of_a_step_are_several(monkeypatch):
    setenv(monkeypatch, BATCH_SCRIPT)
    assert not is_one_of_several() and local_place() == (0, 1)
    setenv(monkeypatch, STEP)
    assert is_one_of_several() and local_place() == (1, 3)
    assert current_step().tasks == [2, 2, 2, 3]
    monkeypatch.delenv("SLURM_STEP_NODELIST")
    with pytest.raises(UserError, match="SLURM_STEP_NODELIST"):
        local_place()


@pytest.mark.parametrize(
    ("compact", "hosts"),
    [  # as `scontrol show hostnames` prints them
        ("one", "one"),
        ("gpu[09-10,12]-ib,big", "gpu09-ib gpu10-ib gpu12-ib big"),
        ("z,a[2,1]b[9-10]", "z a2b9 a2b10 a1b9 a1b10"),
        ("ip-10-0-[7],ip-10-0-[3-4]", "ip-10-0-7 ip-10-0-3 ip-10-0-4"),
    ],
)
def test_hosts_keep_the_order_of_slurms_list(monkeypatch, compact, hosts):
    count = len(hosts.split())
    step = {"SLURM_STEP_NUM_TASKS": str(count), "SLURM_STEP_TASKS_PER_NODE": f"1(x{count})"}
    setenv(monkeypatch, STEP | step | {"SLURM_STEP_NODELIST": compact})
    assert current_step().hosts == hosts.split()


@pytest.mark.parametrize("flags", [[], ["--num_workers", "2"]])
def test_tasks_of_srun_never_train_apart(tmp_path, corpus, monkeypatch, capsys, flags):
    setenv(monkeypatch, STEP)
    assert main(["train", "--config", config := write_config(tmp_path, corpus), *flags]) == 2
    assert "add --horovod" in capsys.readouterr().err
    with pytest.raises(UserError, match="one of several"):
        nmt.train(config)
    assert not (tmp_path / "run").exists()


def test_each_worker_has_a_gpu_of_its_own():
    assert [gpus.own_gpu(visible, 2, 4) for visible in (1, 4)] == [0, 2]
    with pytest.raises(UserError, match="4 workers need a GPU each"):
        gpus.own_gpu(3, 2, 4)
    gpus.refuse_shared_gpus([None, "a", None, "b"])
    with pytest.raises(UserError, match="ranks 0 and 2"):
        gpus.refuse_shared_gpus(["a", "b", "a"])


@without_gpu
def test_the_memory_limit_is_tensorflows_or_an_error():
    assert gpus.allocator_limit("CPU") == 256 * 2**20  # its nominal figure for a CPU
    with pytest.raises(RunError, match="no free memory on the GPU"):
        gpus.allocator_limit()


@without_gpu
def test_a_card_that_cannot_be_used_is_named(eager, tmp_path, corpus, monkeypatch, recwarn):
    (card := tmp_path / "bus/0000:01:00.0").mkdir(parents=True)
    (card / "vendor").write_text("0x10de\n")
    (card / "class").write_text("0x030200\n")
    monkeypatch.setattr(gpus, "_PCI_DEVICES", card.parent)
    monkeypatch.setattr(gpus, "_probe", lambda: (0, "\n  TensorFlow: Cannot dlopen"))
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "-1")
    gpus.warn_of_unusable_card()
    assert not recwarn
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES")
    with pytest.warns(UserWarning, match="runs on the CPU\n  TensorFlow: Cannot dlopen"):
        nmt.train(write_config(tmp_path, corpus, train={"max_step": 1}))


@without_gpu
def test_under_wsl_the_drivers_stub_shows_the_card(tmp_path, monkeypatch, recwarn):
    monkeypatch.setattr(gpus, "_PCI_DEVICES", tmp_path / "bus")
    monkeypatch.setattr(gpus, "_WSL_LIBRARIES", tmp_path)
    monkeypatch.setattr(gpus, "_probe", lambda: (0, ""))
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    (tmp_path / "libd3d12.so").touch()  # any maker's card has this one
    gpus.warn_of_unusable_card()
    assert not recwarn
    (tmp_path / "libcuda.so.1").touch()
    with pytest.warns(UserWarning, match="NVIDIA card that TensorFlow cannot use"):
        gpus.warn_of_unusable_card()


def test_a_card_without_built_kernels_gets_tensorflows_warning(monkeypatch, recwarn):
    line = (  # as users of RTX 50 cards report it
        "W0000 00:00:1753232013.685876   24341 gpu_device.cc:2431] TensorFlow was not built with "
        "CUDA kernel binaries compatible with compute capability 12.0. CUDA kernels will be "
        "jit-compiled from PTX, which could take 30 minutes or longer."
    )
    monkeypatch.setattr(gpus, "_COUNT", f"import sys; print({line!r}, file=sys.stderr); print(1)")
    gpus.warn_of_missing_kernels(named_device("rtx4090").capability)
    assert not recwarn
    with pytest.warns(UserWarning, match="^TensorFlow was not built .* 12.0.*30 minutes"):
        gpus.warn_of_missing_kernels(named_device("NVIDIA GeForce RTX 5070").capability)


def test_determinism_lasts_as_long_as_the_call(eager, tmp_path, corpus):
    from tensorflow.python.framework.config import is_op_determinism_enabled

    seen = []

    class Look(nmt.Hook):
        def on_update(self, run, metrics):
            seen.append(is_op_determinism_enabled())

    keys = {"params": {"dropout": 0.1}, "eval": {"scorers": []}}
    config = write_config(tmp_path, corpus, with_eval=True, **keys)
    nmt.train(config, {"train.deterministic": True, "train.max_step": 1}, [Look()])
    assert not is_op_determinism_enabled()
    nmt.train(config, {"train.max_step": 2}, [Look()])
    assert seen == [True, False]
