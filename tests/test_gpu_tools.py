"""XLA's GPU compiler on our programs, and the bundle on JAX's CPU. They install JAX."""

import json
import math
import subprocess

import numpy as np
import pytest

from nmt.config.model import Architecture
from nmt.interop.families import family
from nmt.model.layout import Layout
from nmt.runtime.cards import CARDS
from tests.support import ROOT, write_config
from tools.gpu.traffic import kernels

# The published shapes: layers in each stack, width, and the feed-forward layer's.
NLLB = {"600M": (12, 1024, 4096), "3.3B": (24, 2048, 8192)}
MODULE = """
%body (p: (f32[8])) -> (f32[8]) {
  %p = (f32[8]{0}) parameter(0)
  %x = f32[8]{0} get-tuple-element(%p), index=0
  ROOT %y = f32[8]{0} fusion(%x, %x), kind=kLoop, calls=%square
}
ENTRY %main (a: bf16[2,3]) -> f32[8] {
  %a = bf16[2,3]{1,0} parameter(0)
  %b = (bf16[2,2]{1,0}, s8[99]{0}) custom-call(%a), custom_call_target="__cublas$gemm"
  ROOT %w = (f32[8]{0}) while(%b), body=%body, backend_config={"known_trip_count":{"n":"5"}}
}
"""


def test_a_kernel_counts_its_operands_and_result_for_each_trip():
    assert kernels(MODULE) == [("b", 12 + 8, 1), ("y", 32 + 32, 5)]


def compiled(config, card):
    command = [ROOT / "tools/gpu-compile", "--config", config, "--device", card]
    figures = json.loads(subprocess.check_output(command))
    assert figures["available_bytes"] == CARDS[card].available_bytes
    assert 1 <= figures["estimate_bytes"] / figures["compiled_bytes"] <= 1.15
    return figures


def blank_nllb(folder, size):
    """A model of zeros in that shape. Its file of weights takes no room on the disk."""
    from tests.interop.hub_models import build

    (layers, width, inner), config_file = NLLB[size], build("nllb", folder) / "config.json"
    config = json.loads(config_file.read_text()) | {"d_model": width, "vocab_size": 256206}
    for stack in ("encoder", "decoder"):
        config |= {f"{stack}_layers": layers, f"{stack}_ffn_dim": inner}
        config[f"{stack}_attention_heads"] = 16
    config_file.write_text(json.dumps(config | {"attention_dropout": 0.1}))
    keys, naming = family(config)
    layout = Layout(Architecture(**keys(config), share_embeddings="all"), 256206, 256206)
    header, end = {}, 0
    for name, shape in naming.shapes(layout).items():
        places = [end, end := end + 4 * math.prod(shape)]
        header[name] = {"dtype": "F32", "shape": shape, "data_offsets": places}
    with open(folder / "model.safetensors", "wb") as file:
        text = json.dumps(header).encode()
        file.truncate(file.write(len(text).to_bytes(8, "little") + text) + end)
    return folder


def nllb_config(folder, size):
    """LoRA on an int8 base, with sentences that make rows of 256 tokens."""
    from tests.interop.hub_models import PAIRS

    pairs = [map(" ".join, zip(*PAIRS[start : start + 7], strict=True)) for start in range(290)]
    (folder / "long.tsv").write_text("".join(f"{source}\t{target}\n" for source, target in pairs))
    data = {"train_file": f"{folder}/long.tsv", "hold_out": 20}
    config = {
        "model_dir": f"{folder}/run",
        "data": data | {"source_prefix": "eng_Latn", "target_prefix": "deu_Latn"},
        "params": {"lora": {"rank": 16}, "label_smoothing": 0.1},
        "train": {
            "init_from": str(blank_nllb(folder / "model", size)),
            "precision": "auto",
            "frozen_precision": "int8",
            "recompute": size == "3.3B",
            "maximum_features_length": 250,
            "maximum_labels_length": 250,
        },
    }
    (folder / "run.yml").write_text(json.dumps(config))
    return folder / "run.yml"


@pytest.mark.slow
def test_nllb_fits_a_4_gb_card(tmp_path):
    figures = compiled(nllb_config(tmp_path, "600M"), "rtx3050")
    assert figures["estimate_bytes"] < figures["available_bytes"]


@pytest.mark.slow
def test_the_estimate_holds_for_a_tiny_model(tmp_path, corpus):
    config = write_config(
        tmp_path,
        corpus,
        model={"num_units": 128, "ffn_inner_dim": 512},
        train={"precision": "auto", "effective_batch_size": 8192},
    )
    figures = compiled(config, "t4")
    assert (figures["precision"], figures["micro_batch_tokens"]) == ("float16", 8192)


@pytest.mark.slow
def test_the_bundle_passes_on_jaxs_cpu_and_can_fail(tmp_path):
    subprocess.check_call([ROOT / "tools/gpu-bundle", tmp_path])
    subprocess.check_output([ROOT / "tools/gpu-compile", "--help"])  # installs JAX
    assert sum(file.stat().st_size for file in tmp_path.iterdir()) < 60e6
    command = [ROOT / ".venv-jax/bin/python", tmp_path / "run.py"]
    assert subprocess.check_output(command, text=True).count('"passed": true') == 3
    values = dict(np.load(tmp_path / "cpu.npz"))
    values["accumulator/sums/embeddings/shared"] *= 1.01
    np.savez(tmp_path / "cpu.npz", **values)
    assert subprocess.call(command) == 1
