"""XLA's GPU compiler on our programs, and the bundle on JAX's CPU. They install JAX."""

import json
import subprocess

import numpy as np
import pytest

from nmt.runtime.backend import named_device
from nmt.runtime.cards import CARDS
from tests.support import ROOT, make_plan, write_config
from tools.benchmarks import cards
from tools.benchmarks.blank_models import blank_nllb, learn_pieces
from tools.gpu.traffic import kernels

# The published shapes: layers in each stack, width, and the feed-forward layer's.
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
    figures = cards.compiled(config, card)
    assert figures["available_bytes"] == CARDS[card].available_bytes
    assert 1 <= figures["estimate_bytes"] / figures["compiled_bytes"] <= 1.15
    return figures


def nllb_config(folder, size):
    """LoRA on an int8 base, with sentences that make rows of 256 tokens."""
    from tests.interop.hub_models import PAIRS

    pairs = [map(" ".join, zip(*PAIRS[start : start + 7], strict=True)) for start in range(290)]
    (folder / "long.tsv").write_text("".join(f"{source}\t{target}\n" for source, target in pairs))
    pieces = learn_pieces((text for pair in PAIRS for text in pair), 120)
    data = {"train_file": f"{folder}/long.tsv", "hold_out": 20}
    config = {
        "model_dir": f"{folder}/run",
        "data": data | {"source_prefix": "eng_Latn", "target_prefix": "deu_Latn"},
        "params": {"lora": {"rank": 16}, "label_smoothing": 0.1},
        "train": {
            "init_from": str(blank_nllb(folder / "model", size, pieces)),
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
def test_nllb_tunes_with_a_frozen_encoder_on_a_4_gb_card(tmp_path, multi30k):
    """`tools/benchmark cards` compiles the two larger cases, which take ten minutes more."""
    size, card, keys = cards.SMALLEST["NLLB-600M, frozen encoder"]
    config = cards.nllb_run(tmp_path, multi30k, size, *keys)
    assert make_plan(config).trained_layout.target_vocabulary_size >= 19_500
    figures = cards.compiled(config, card)
    assert figures["estimate_bytes"] == pytest.approx(figures["compiled_bytes"], rel=0.15)
    assert figures["validation_bytes"] <= figures["compiled_bytes"] < named_device(card).memory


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
