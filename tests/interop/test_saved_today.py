"""Folders as `transformers` 5 saves them."""

import json
import shutil
import sys
from functools import cache

import numpy as np
import pytest
import tokenizers
import torch
import transformers
from safetensors.torch import load_file, save_file

import nmt
from nmt.checkpoints.checkpoint import write_model
from nmt.cli import main
from nmt.config.schema import RunConfig
from nmt.errors import UserError
from nmt.inference.batching import Batcher
from nmt.inference.engines.ctranslate2 import CTranslate2Engine
from nmt.inference.translator import Translator
from nmt.interop import to_ctranslate2, to_huggingface
from nmt.interop.export import export
from nmt.interop.hub_tokenizers import read_codec
from nmt.interop.sources import open_model
from nmt.interop.to_saved_model import source_places
from tests.interop.helpers import Opened
from tests.interop.hub_models import PAIRS, PREFIXES, SOURCES, save_again
from tests.interop.test_hub import CAPTIONS, T5_PREFIX, assert_equal_to_transformers
from tests.support import weights_of

TARGETS = [target for _, target in PAIRS[:2]]
ODD_LINES = [
    "ﬁne  ½ ｗｉｄｅ\ttabs\u00a0and\u200bspaces",
    "e\u0301\u0323 Vie\u0302\u0323t ™️ 👩‍👩‍👧 ☃☃",
    "日本語とภาษาไทย, ▁marks▁ and _______",
    "0000000 ......... aaaaaaa",
    "",
]


@pytest.fixture(scope="module")
def saved(hub_folder, tmp_path_factory):
    @cache
    def save(name, **settings):
        return save_again(hub_folder(name), tmp_path_factory.mktemp(name), **settings)

    return save


def codec_of(folder):
    return open_model(str(folder), RunConfig()).codec


def assert_same_tokens(ours, folder, lines):
    theirs = transformers.AutoTokenizer.from_pretrained(folder)
    expected = theirs(lines, add_special_tokens=False).input_ids
    assert ours.encode(lines) == expected
    texts = theirs.batch_decode(
        expected, skip_special_tokens=True, clean_up_tokenization_spaces=False
    )
    assert list(map(ours.decode, expected)) == [text.strip() for text in texts]


def edit(path, **keys):
    path.write_text(json.dumps(json.loads(path.read_bytes()) | keys))


@pytest.mark.parametrize("name", ["nllb", "mt5"])
def test_tokenizer_json_alone_agrees_with_transformers(saved, hub_folder, name):
    folder = saved(name)
    assert not list(folder.glob("*.model"))
    assert json.loads((folder / "tokenizer.json").read_bytes())["truncation"]
    ours, before = (Opened(f, **PREFIXES[name]) for f in (folder, hub_folder(name)))
    assert_same_tokens(ours.codec.source, folder, [*SOURCES, *ODD_LINES])
    assert ours.framed(SOURCES) == before.framed(SOURCES)
    assert ours.codec.source.texts_of("the ☃☃")[-1] == "☃☃"
    assert ours.codec.target.tokens() == before.codec.target.tokens()
    assert ours.stored.architecture == before.stored.architecture
    np.testing.assert_equal(ours.stored.weights(), before.stored.weights())


@pytest.mark.parametrize("name", ["marian", "marian-apart", "m2m100"])
def test_the_other_families_read_as_before(saved, hub_folder, name):
    assert Opened(saved(name)).framed(SOURCES) == Opened(hub_folder(name)).framed(SOURCES)


def test_the_real_t5s_tokenizer_agrees_with_transformers(tmp_path):
    transformers.AutoTokenizer.from_pretrained("google-t5/t5-small").save_pretrained(tmp_path)
    ours = read_codec(tmp_path, {"model_type": "t5", "vocab_size": 32128}).source
    assert_same_tokens(ours, tmp_path, [*CAPTIONS, *SOURCES, *ODD_LINES])


@pytest.mark.slow
def test_the_real_t5_saved_again_translates_and_exports_alike(tmp_path):
    folder = save_again("google-t5/t5-small", tmp_path / "saved")
    ours = assert_equal_to_transformers(folder, T5_PREFIX, CAPTIONS, TARGETS)
    export(ours.stored, ours.model, "ctranslate2", tmp_path / "ct2", ours.config, CAPTIONS)
    served = nmt.load(tmp_path / "ct2").translate(CAPTIONS)
    assert served == list(map(ours.codec.target.decode, ours.search(CAPTIONS)))


def test_text_never_gives_a_control_token(saved, tmp_path):
    folder = shutil.copytree(saved("mt5"), tmp_path / "model")
    keys = json.loads((folder / "tokenizer.json").read_bytes())["model"]
    keys["vocab"] += [[character, -9] for character in "</>"]
    edit(folder / "tokenizer.json", model=keys)
    ours, line = codec_of(folder).source, "the <s>cat</s> <pad>"
    assert ours.decode(ours.encode([line])[0]) == line
    nllb = codec_of(saved("nllb")).source
    assert not {nllb.end_id, *nllb.tags.values()} & set(nllb.encode(["a </s> deu_Latn"])[0])


@pytest.mark.parametrize("has_sentencepiece", [False, True])
def test_words_that_transformers_added_stay_whole(saved, hub_folder, tmp_path, has_sentencepiece):
    folder = shutil.copytree(saved("mt5", words=("Kubernetes", "<b>")), tmp_path / "model")
    if has_sentencepiece:  # as `transformers` 4 saved
        shutil.copy(hub_folder("mt5") / "spiece.model", folder)
    assert_same_tokens(codec_of(folder).source, folder, ["The <b>Kubernetes cat", "aKubernetes."])


def test_an_added_word_that_we_would_cut_is_named(saved, tmp_path, capsys):
    folder = shutil.copytree(saved("m2m100"), tmp_path / "model")
    size = json.loads((folder / "config.json").read_bytes())["vocab_size"]
    (folder / "added_tokens.json").write_text(json.dumps({"Kubernetes": size - 1}))
    assert main(["import", str(folder), "--output_dir", f"{tmp_path}/ours"]) == 0
    assert "lacks 1 added word(s), such as 'Kubernetes'" in capsys.readouterr().err


@pytest.mark.parametrize("name", ["nllb", "mt5"])
def test_new_words_and_tags_are_exported_as_they_were_learned(saved, tmp_path, name):
    start, lines = saved(name), ["The Kubernetes cat, Istio.", *SOURCES]
    for tokens in (["Kubernetes", "gsw_Latn"], ["Istio"]):
        flags = [
            "--checkpoint_path",
            str(start),
            "--output_dir",
            str(start := tmp_path / tokens[0]),
        ]
        assert main(["update_vocab", *flags, "--add_tokens", *tokens]) == 0
    ours = Opened(start, **PREFIXES[name])
    source = ours.codec.source
    assert {source.size - 3, source.size - 1} < set(source.encode(lines)[0])
    export(ours.stored, ours.model, "huggingface", tmp_path / "out", ours.config, lines)
    assert_same_tokens(source, tmp_path / "out", lines)
    (tmp_path / "ct2").mkdir()
    to_ctranslate2.write(ours.stored, tmp_path / "ct2", ours.config, None)
    served = tokenizers.Tokenizer.from_file(f"{tmp_path}/ct2/tokenizer.json")
    assert served.encode(lines[0], add_special_tokens=False).ids == source.encode(lines)[0]


def test_a_checkpoint_cuts_and_frames_alike_without_the_folder(saved, tmp_path):
    """So a resumed run reads the same tokens, from the same entry of the cache."""
    folder = shutil.copytree(saved("nllb", legacy_behaviour=True), tmp_path / "model")
    before = Opened(folder, **PREFIXES["nllb"])
    write_model(tmp_path / "ours", before.stored, before.config)
    shutil.rmtree(folder)
    after = Opened(tmp_path / "ours")
    assert after.framed(ODD_LINES) == before.framed(ODD_LINES)
    assert after.codec.identity == before.codec.identity


def test_legacy_behaviour_puts_the_sources_tag_last(saved, tmp_path):
    folder, lines = saved("nllb", legacy_behaviour=True), SOURCES[:2]
    ours, tagged = Opened(folder, **PREFIXES["nllb"]), [f"eng_Latn {line}" for line in lines]
    expected = transformers.AutoTokenizer.from_pretrained(folder)(lines).input_ids
    assert ours.framed(lines) == Opened(folder).framed(tagged) == expected
    assert expected != Opened(saved("nllb"), **PREFIXES["nllb"]).framed(lines)
    to_ctranslate2.write(ours.stored, tmp_path, ours.config, None)
    usage = json.loads((tmp_path / "tokenization.json").read_bytes())
    assert (usage["before_source"], usage["after_source"]) == ([], ["</s>", "eng_Latn"])


@pytest.mark.slow
def test_exports_put_the_tag_last_too(saved, tmp_path):
    folder, lines = saved("nllb", legacy_behaviour=True), SOURCES[:2]
    ours, tagged = Opened(folder, **PREFIXES["nllb"]), [f"eng_Latn {line}" for line in lines]
    by_line, expected = Opened(folder, target_prefix="deu_Latn"), ours.search(lines)
    for format, model, given in (("ctranslate2", ours, lines), ("saved_model", by_line, tagged)):
        export(model.stored, model.model, format, tmp_path / format, model.config, given)
        served = nmt.load(tmp_path / format).translate(given)
        assert served == list(map(ours.codec.target.decode, expected))


def test_alignments_find_the_tokens_around_a_moved_tag(saved):
    ours = Opened(saved("nllb", legacy_behaviour=True), **PREFIXES["nllb"])
    (ids,) = ours.codec.source.encode([line := "deu_Latn the 東京"])
    framed, places = ours.codec.frame_source(ids), ours.codec.source_places(ids)
    assert [framed[place] for place in places] == ids and places[:2] == [len(framed) - 1, 0]
    in_graph = source_places(
        np.int32([[*ids, 0]]), np.array([[*map(bool, ids), False]]), ours.codec
    )
    assert in_graph.numpy().tolist() == [[*places, -1]]
    assert ours.codec.source.decode(ours.codec.source.texts_of(line)) == "the 東京"


@pytest.mark.slow
def test_ctranslate2_finds_the_attention_around_a_moved_tag(saved, tmp_path):
    folder, params = saved("nllb", legacy_behaviour=True), {"replace_unknown_target": True}
    ours = Opened(folder, params | {"minimum_decoding_length": 2}, **PREFIXES["nllb"])
    (source,) = ours.codec.source.encode([f"deu_Latn {SOURCES[0]}"])
    to_ctranslate2.write(ours.stored, tmp_path, ours.config, None)
    engine = CTranslate2Engine(tmp_path, ours.codec)
    (((_, target, served),),) = engine.translate([source], ours.codec, ours.config)
    translator = Translator(ours.model, ours.codec, ours.config)
    (own,) = translator._attention([(source, target)], Batcher(ours.config.infer, 2**40))
    np.testing.assert_allclose(served, own, atol=1e-5)


def test_a_tokenizer_that_cannot_be_followed_is_refused(saved, tmp_path, monkeypatch):
    folder = shutil.copytree(saved("mt5"), tmp_path / "model")
    with monkeypatch.context() as patch, pytest.raises(UserError, match="'tokenizers<1'"):
        patch.setitem(sys.modules, "tokenizers", None)
        codec_of(folder)
    with monkeypatch.context() as patch, pytest.raises(UserError, match="1.0.1: pip install"):
        patch.setattr("tokenizers.__version__", "1.0.1")
        codec_of(folder)
    edit(folder / "tokenizer_config.json", tokenizer_class="RobertaTokenizer")
    frame = {"type": "RobertaProcessing", "cls": ["<pad>", 0], "sep": ["</s>", 1]}
    edit(folder / "tokenizer.json", post_processor=frame)
    with pytest.raises(UserError, match="puts <pad> </s> around a sentence"):
        codec_of(folder)
    (folder / "tokenizer.json").write_text("version https://git-lfs")
    with pytest.raises(UserError, match="tokenizer.json: cannot be read as a tokenizer"):
        codec_of(folder)


@pytest.fixture
def stray(hub_folder, tmp_path):
    """A tied Marian model whose file has an output matrix too."""
    folder = shutil.copytree(hub_folder("marian"), tmp_path / "marian")
    tensors = {k: v.clone() for k, v in load_file(folder / "model.safetensors").items()}
    head = torch.randn_like(tensors["model.shared.weight"])
    save_file(tensors | {"lm_head.weight": head}, folder / "model.safetensors")
    return folder, head.numpy()


def test_a_stray_output_matrix_is_named_and_left_out(stray, hub_folder, tmp_path, capsys):
    assert main(["import", str(stray[0]), "--output_dir", f"{tmp_path}/ours"]) == 0
    assert "lm_head.weight is ignored" in capsys.readouterr().err
    assert main(["import", str(hub_folder("marian")), "--output_dir", f"{tmp_path}/clean"]) == 0
    assert "ignored" not in capsys.readouterr().err
    np.testing.assert_equal(weights_of(tmp_path / "ours"), weights_of(tmp_path / "clean"))


@pytest.mark.parametrize("stored_as_tied", [pytest.param(False, marks=pytest.mark.slow), True])
def test_an_untied_output_matrix_is_kept_and_exported(stray, tmp_path, stored_as_tied):
    folder, head = stray
    tied_config = (folder / "config.json").read_bytes()
    edit(folder / "config.json", tie_word_embeddings=False)
    ours = Opened(folder).stored
    if stored_as_tied:  # as in a run that release 0.3.1 began
        ours.codec.hub_files["config.json"] = tied_config
    (out := tmp_path / "out").mkdir()
    to_huggingface.write(ours, out)
    again = assert_equal_to_transformers(out, PREFIXES["marian"], SOURCES[:1], TARGETS[:1]).stored
    np.testing.assert_equal(again.weights()[again.layout.output_matrix], head)
