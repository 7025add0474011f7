import json
import shutil
import sys
from dataclasses import replace
from pathlib import Path

import huggingface_hub.utils
import ml_dtypes
import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from nmt.cli import main
from nmt.config.schema import RunConfig
from nmt.errors import UserError
from nmt.inference.engines.ctranslate2 import CTranslate2Engine
from nmt.interop import hub, to_ctranslate2
from nmt.interop.sources import open_model
from tests.interop.helpers import LENGTH, Opened
from tests.interop.hub_models import CAPTIONS, EXAMPLES, PREFIXES, SOURCES, T5, T5_PREFIX, recorded

pytestmark = pytest.mark.usefixtures("eager")  # each model computes too little to repay tracing


def assert_computes(ours, pairs, outputs):
    """`outputs` are from `transformers`. They may hold only the last positions' first logits."""
    codec, lines = ours.codec, [source for source, _ in pairs]
    # `transformers` gives <unk> for a piece that the vocabulary lacks, where we would spell it.
    targets = replace(codec.target, respells=False).encode([target for _, target in pairs])
    for source, target, greedy, theirs in zip(
        ours.framed(lines),
        map(codec.frame_target, targets),
        ours.search(lines),
        outputs,
        strict=True,
    ):
        assert (source, target[1:]) == (theirs["source"], theirs["target"])
        positions, columns = np.shape(theirs["logits"])
        logits = ours.logits(source, target)[-positions:, :columns]
        np.testing.assert_allclose(logits, theirs["logits"], rtol=0, atol=1e-4)
        assert (
            theirs["greedy"] == codec.frame_target(greedy)[: 1 + len(codec.target_prefix) + LENGTH]
        )
    assert codec.target.decode(codec.frame_target(targets[0])) == pairs[0][1]


@pytest.mark.parametrize("name", PREFIXES)
def test_a_family_agrees_with_transformers_and_ctranslate2(hub_folder, tmp_path, name):
    ours = Opened(hub_folder(name), **PREFIXES[name])
    assert_computes(ours, EXAMPLES, recorded("outputs", name))
    to_ctranslate2.write(ours.stored, tmp_path, ours.config, None)
    found = ours.search(SOURCES, CTranslate2Engine(tmp_path, ours.codec))
    assert found == ours.search(SOURCES)
    assert len({tuple(ids) for ids in found}) > 1


def test_the_real_t5_agrees_with_transformers():
    ours, outputs = Opened(T5, **T5_PREFIX), recorded("outputs", T5)
    assert_computes(ours, CAPTIONS, outputs)
    assert ours.codec.target.decode(outputs[1]["greedy"]).startswith("Zwei Hunde")


def export_with_new_tag(source, name, folder):
    """Returns the export's folder and the tag, which is None for a model without tags."""
    (folder / "run.yml").write_text(json.dumps({"data": PREFIXES[name]}))
    start = ["--config", str(folder / "run.yml"), "--checkpoint_path", str(source)]
    tag = {"marian": ">>gsw<<", "marian-apart": None}.get(name, "gsw_Latn")
    if tag:
        assert (
            main(["update_vocab", *start, "--add_tokens", tag, "--output_dir", f"{folder}/new"])
            == 0
        )
        start = ["--checkpoint_path", f"{folder}/new"]
    assert main(["export", *start, "--format", "huggingface", "--output_dir", f"{folder}/out"]) == 0
    return folder / "out", tag


@pytest.mark.parametrize("name", PREFIXES)
def test_an_export_has_the_originals_tensors_its_prefixes_and_a_new_tag(hub_folder, tmp_path, name):
    out, tag = export_with_new_tag(hub_folder(name), name, tmp_path)
    before, after = (load_file(f / "model.safetensors") for f in (hub_folder(name), out))
    assert after.keys() == {key for key in before if "embed_positions" not in key}
    for key, values in after.items():
        old_part = values[tuple(map(slice, before[key].shape))]
        assert np.array_equal(old_part, before[key]) or key.endswith("k_proj.bias"), key
    original, exported = Opened(hub_folder(name), **PREFIXES[name]), Opened(out)
    assert exported.framed(SOURCES) == original.framed(SOURCES)
    assert exported.codec.target_prefix == original.codec.target_prefix
    assert Opened(out, source_prefix="").codec.source_prefix == ()
    assert not tag or exported.codec.source.tokens() == [*original.codec.source.tokens(), tag]
    generation = json.loads((out / "generation_config.json").read_bytes())
    assert [generation.get("forced_bos_token_id")] == list(original.codec.target_prefix or [None])


@pytest.fixture
def marian(hub_folder, tmp_path):
    """A copy to spoil, and its tensors."""
    folder = shutil.copytree(hub_folder("marian"), tmp_path / "marian")
    return folder, {k: v.copy() for k, v in load_file(folder / "model.safetensors").items()}


def test_pickles_shards_and_half_precision_are_read(marian, monkeypatch):
    import torch

    folder, tensors = marian
    expected = Opened(folder).stored.weights()
    state = {name: torch.from_numpy(values) for name, values in tensors.items()}
    for side in ("encoder", "decoder"):  # a pickle has each tied copy, and the sinusoids
        state[f"model.{side}.embed_tokens.weight"] = state["model.shared.weight"].clone()
        state[f"model.{side}.embed_positions.weight"] = torch.zeros(512, 16)
    state["lm_head.weight"] = state["model.shared.weight"].clone()
    (folder / "model.safetensors").unlink()
    for as_zip in (True, False):
        torch.save(state, folder / "pytorch_model.bin", _use_new_zipfile_serialization=as_zip)
        np.testing.assert_equal(Opened(folder).stored.weights(), expected)
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(UserError, match="pip install torch"):
        Opened(folder)
    shards = {name: f"model-{index % 2}.safetensors" for index, name in enumerate(tensors)}
    for shard in set(shards.values()):
        own = {k: v.astype(ml_dtypes.bfloat16) for k, v in tensors.items() if shards[k] == shard}
        save_file(own, folder / shard)
    (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": shards}))
    for name, values in Opened(folder).stored.weights().items():
        np.testing.assert_allclose(values, expected[name], rtol=2**-8)


def test_a_pickle_that_holds_code_is_refused(marian):
    import torch

    folder, tensors = marian
    (folder / "model.safetensors").unlink()
    state = {name: torch.from_numpy(values) for name, values in tensors.items()}
    torch.save(state | {"extra": Path("code")}, folder / "pytorch_model.bin")
    with pytest.raises(UserError, match="cannot be read as weights"):
        Opened(folder)


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("model.encoder.layers.0.fc1.bias", None, "fc1.bias is missing"),
        ("model.encoder.layers.0.self_attn.k_proj.bias", None, "k_proj.bias is missing"),
        ("model.encoder.layers.1.fc1.bias", np.zeros(24), "1.fc1.bias has no place"),
        ("model.encoder.layers.0.fc1.bias", np.zeros(25), r"has shape \[25\], not \[24\]"),
        ("model.encoder.layers.0.fc1.bias", np.full([24], np.nan), "is not finite"),
    ],
)
def test_a_wrong_tensor_is_named(marian, name, value, message):
    folder, tensors = marian
    tensors = {
        key: tensor for key, tensor in (tensors | {name: value}).items() if tensor is not None
    }
    save_file(tensors, folder / "model.safetensors")
    with pytest.raises(UserError, match=message):
        Opened(folder)


@pytest.mark.parametrize(
    ("file", "content", "message"),
    [
        ("config.json", '{"model_type": "bert"}', "its model_type is bert"),
        ("config.json", '{"model_type": "marian"}', "config.json lacks"),
        ("vocab.json", "{", "is not a JSON object"),
        ("model.safetensors", "version https://git-lfs", "git lfs pull"),
        ("nmt_prefixes.json", '{"source": [">>xx<<"]}', "does not list tokens of this model"),
        ("nmt_prefixes.json", '{"settings": {"params": {"beam_width": 0}}}', "json.*beam_width"),
        ("nmt_prefixes.json", '{"directions": [1]}', "json: is damaged.*export the model again"),
        ("source.spm", None, "lacks source.spm"),
    ],
)
def test_a_wrong_file_is_named(marian, file, content, message):
    folder, _ = marian
    (folder / file).write_text(content) if content else (folder / file).unlink()
    with pytest.raises(UserError, match=message):
        Opened(folder)


@pytest.mark.parametrize(
    ("name", "prefix", "message"),
    [("m2m100", "en", "en is not a language tag.*__en__"), ("nllb", "ger_Latn", "deu_Latn")],
)
def test_a_wrong_tag_shows_near_ones(hub_folder, name, prefix, message):
    with pytest.raises(UserError, match=message):
        Opened(hub_folder(name), source_prefix=prefix)


def test_underscores_are_text_and_no_tag():
    source = open_model(T5, RunConfig()).codec.source
    assert source.decode(source.encode(["Name: _______"])[0]) == "Name: _______"


def test_fetching_is_quiet_and_leaves_the_callers_progress_bars_on(capfd, monkeypatch):
    monkeypatch.setenv("TQDM_POSITION", "-1")  # draws bars without a terminal too
    huggingface_hub.utils.enable_progress_bars()
    hub.download(T5)
    assert not huggingface_hub.utils.are_progress_bars_disabled()
    assert "%|" not in capfd.readouterr().err


def test_a_line_may_bring_its_own_tag(hub_folder):
    tagged = Opened(hub_folder("marian")).framed([">>de<< A cat."])
    assert tagged == Opened(hub_folder("marian"), source_prefix=">>de<<").framed(["A cat."])
