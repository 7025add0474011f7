import json
import shutil
import sys
from pathlib import Path

import huggingface_hub.utils
import numpy as np
import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file

from nmt.cli import main
from nmt.config.schema import RunConfig
from nmt.errors import UserError
from nmt.interop import hub, to_ctranslate2
from nmt.interop.sources import open_model
from tests.interop.helpers import LENGTH, Opened
from tests.interop.hub_models import PAIRS, PREFIXES, SOURCES

T5_PREFIX = {"source_prefix": "translate English to German: "}
CAPTIONS = ["A man in an orange hat is staring at something.", "Two dogs play in the snow!"]


def assert_equal_to_transformers(source, prefixes, lines, targets):
    ours = Opened(source, **prefixes)
    model = transformers.AutoModelForSeq2SeqLM.from_pretrained(source).eval()
    tokenizer = transformers.AutoTokenizer.from_pretrained(source)
    is_tagged_by_tokenizer = "target_prefix" in prefixes
    opening = "" if is_tagged_by_tokenizer else prefixes.get("source_prefix", "").strip()
    forced, codec = list(ours.codec.target_prefix), ours.codec
    for line, target, ids, greedy in zip(
        lines, targets, ours.framed(lines), ours.search(lines), strict=True
    ):
        inputs = tokenizer(f"{opening} {line}".strip(), text_target=target, return_tensors="pt")
        target_ids = codec.frame_target(codec.target.encode([target])[0])
        assert (ids, target_ids[1:]) == (inputs.input_ids[0].tolist(), inputs.labels[0].tolist())
        with torch.no_grad():
            expected = model(**inputs).logits[0].numpy()
        np.testing.assert_allclose(ours.logits(ids, target_ids), expected, rtol=0, atol=1e-4)
        generated = model.generate(
            inputs.input_ids,
            num_beams=1,
            max_new_tokens=LENGTH + len(forced),
            forced_bos_token_id=forced[0] if forced else None,
        )[0, 1:].tolist()
        assert generated == [*forced, *greedy, codec.target.end_id][: LENGTH + len(forced)]
    assert codec.target.decode(codec.frame_target(codec.target.encode(targets)[0])) == targets[0]
    return ours


@pytest.mark.parametrize("name", PREFIXES)
def test_a_family_agrees_with_transformers_and_ctranslate2(hub_folder, tmp_path, name):
    targets = [target for _, target in PAIRS[: len(SOURCES) - 1]] + [SOURCES[-1]]
    ours = assert_equal_to_transformers(hub_folder(name), PREFIXES[name], SOURCES, targets)
    to_ctranslate2.write(ours.stored, tmp_path, ours.config, None)
    sources = ours.codec.source.encode(SOURCES)
    found = to_ctranslate2.translate(tmp_path, ours.codec, ours.config, sources)
    assert found == ours.search(SOURCES)
    assert len({tuple(ids) for ids in found}) > 1


@pytest.mark.parametrize(
    ("name", "opening"),
    [
        ("google-t5/t5-small", "Zwei Hunde"),
        pytest.param("google/flan-t5-small", "Beide", marks=pytest.mark.slow),
    ],
)
def test_a_real_t5_agrees_with_transformers(name, opening):
    targets = ["Ein Mann mit einem orangefarbenen Hut starrt etwas an.", "Zwei Hunde spielen!"]
    ours = assert_equal_to_transformers(name, T5_PREFIX, CAPTIONS, targets)
    assert ours.codec.target.decode(ours.search(CAPTIONS)[1]).startswith(opening)


@pytest.mark.parametrize("name", PREFIXES)
def test_an_export_with_a_new_tag_is_what_transformers_expects(hub_folder, tmp_path, name):
    prefixes, tag = PREFIXES[name], ">>gsw<<" if "marian" in name else "gsw_Latn"
    (tmp_path / "run.yml").write_text(json.dumps({"data": prefixes}))
    start = ["--config", str(tmp_path / "run.yml"), "--checkpoint_path", str(hub_folder(name))]
    adding = ["--add_tokens", tag] if name != "marian-apart" else None
    if adding:
        assert main(["update_vocab", *start, *adding, "--output_dir", f"{tmp_path}/new"]) == 0
        start = ["--checkpoint_path", f"{tmp_path}/new"]
    out = tmp_path / "out"
    assert main(["export", *start, "--format", "huggingface", "--output_dir", str(out)]) == 0
    exported = assert_equal_to_transformers(out, prefixes, SOURCES[:2], [PAIRS[0][1]] * 2)
    assert Opened(out).framed(SOURCES) == exported.framed(SOURCES)  # with no prefix given
    assert Opened(out).codec.target_prefix == exported.codec.target_prefix
    assert Opened(out, source_prefix="").codec.source_prefix == ()
    assert exported.search(SOURCES) == Opened(hub_folder(name), **prefixes).search(SOURCES)
    if adding:
        tokenizer = transformers.AutoTokenizer.from_pretrained(out)
        assert tokenizer.convert_tokens_to_ids(tag) == exported.codec.source.size - 1


@pytest.fixture
def marian(hub_folder, tmp_path):
    """A copy to spoil, and its tensors."""
    folder = shutil.copytree(hub_folder("marian"), tmp_path / "marian")
    return folder, {k: v.clone() for k, v in load_file(folder / "model.safetensors").items()}


def test_pickles_shards_and_half_precision_are_read(marian, monkeypatch):
    folder, tensors = marian
    expected = Opened(folder).stored.weights()
    model = transformers.AutoModelForSeq2SeqLM.from_pretrained(folder)
    state = {name: tensor.clone() for name, tensor in model.state_dict().items()}
    (folder / "model.safetensors").unlink()
    for as_zip in (True, False):  # with every copy of the tied matrix, and the sinusoids
        torch.save(state, folder / "pytorch_model.bin", _use_new_zipfile_serialization=as_zip)
        np.testing.assert_equal(Opened(folder).stored.weights(), expected)
    with monkeypatch.context() as patch, pytest.raises(UserError, match="pip install torch"):
        patch.setitem(sys.modules, "torch", None)
        Opened(folder)
    shards = {name: f"model-{index % 2}.safetensors" for index, name in enumerate(tensors)}
    for shard in set(shards.values()):
        save_file(
            {k: v.bfloat16() for k, v in tensors.items() if shards[k] == shard}, folder / shard
        )
    (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": shards}))
    monkeypatch.setitem(sys.modules, "torch", None)
    for name, values in Opened(folder).stored.weights().items():
        np.testing.assert_allclose(values, expected[name], rtol=2**-8)


def test_a_pickle_that_holds_code_is_refused(marian):
    folder, tensors = marian
    (folder / "model.safetensors").unlink()
    torch.save(tensors | {"extra": Path("code")}, folder / "pytorch_model.bin")
    with pytest.raises(UserError, match="cannot be read as weights"):
        Opened(folder)


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("model.encoder.layers.0.fc1.bias", None, "fc1.bias is missing"),
        ("model.encoder.layers.0.self_attn.k_proj.bias", None, "k_proj.bias is missing"),
        ("model.encoder.layers.1.fc1.bias", torch.zeros(24), "1.fc1.bias has no place"),
        ("model.encoder.layers.0.fc1.bias", torch.zeros(25), r"has shape \[25\], not \[24\]"),
        ("model.encoder.layers.0.fc1.bias", torch.full([24], np.nan), "is not finite"),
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
    source = open_model("google-t5/t5-small", RunConfig()).codec.source
    assert source.decode(source.encode(["Name: _______"])[0]) == "Name: _______"


def test_fetching_is_quiet_and_leaves_the_callers_progress_bars_on(capfd, monkeypatch):
    monkeypatch.setenv("TQDM_POSITION", "-1")  # draws bars without a terminal too
    huggingface_hub.utils.enable_progress_bars()
    hub.download("google-t5/t5-small")
    assert not huggingface_hub.utils.are_progress_bars_disabled()
    assert "%|" not in capfd.readouterr().err


def test_a_line_may_bring_its_own_tag(hub_folder):
    tagged = Opened(hub_folder("marian")).framed([">>de<< A cat."])
    assert tagged == Opened(hub_folder("marian"), source_prefix=">>de<<").framed(["A cat."])
