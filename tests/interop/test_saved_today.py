"""Folders as `transformers` 5 saves them."""

import json
import shutil
import sys

import numpy as np
import pytest
import tokenizers
from safetensors.numpy import load_file, save_file

import nmt
from nmt.checkpoints.checkpoint import write_model
from nmt.cli import main
from nmt.config.schema import RunConfig
from nmt.errors import UserError
from nmt.inference.engines.ctranslate2 import CTranslate2Engine
from nmt.inference.exporting import export
from nmt.interop import to_ctranslate2, to_huggingface
from nmt.interop.sources import open_model
from nmt.interop.to_saved_model import source_places
from nmt.tokens.storage import codec_identity
from tests.interop.helpers import Opened
from tests.interop.hub_models import LINES_WITH_WORDS, ODD_LINES, PREFIXES, SOURCES, recorded
from tests.support import weights_of


def codec_of(folder):
    return open_model(str(folder), RunConfig()).codec


def assert_same_tokens(ours, lines, theirs):
    assert ours.encode(lines) == theirs["ids"]
    assert list(map(ours.decode, theirs["ids"])) == theirs["texts"]


def edit(path, **keys):
    path.write_text(json.dumps(json.loads(path.read_bytes()) | keys))


@pytest.mark.parametrize("name", ["nllb", "mt5"])
def test_tokenizer_json_alone_agrees_with_transformers(hub_folder, name):
    folder = hub_folder(f"{name}-saved")
    assert not list(folder.glob("*.model"))
    assert json.loads((folder / "tokenizer.json").read_bytes())["truncation"]
    ours, before = (Opened(f, **PREFIXES[name]) for f in (folder, hub_folder(name)))
    assert_same_tokens(ours.codec.source, ODD_LINES, recorded("tokens", f"{name}-saved"))
    assert ours.framed(SOURCES) == before.framed(SOURCES)
    assert ours.codec.source.texts_of("the ☃☃")[-1] == "☃☃"
    assert ours.codec.target.tokens() == before.codec.target.tokens()
    assert ours.stored.architecture == before.stored.architecture
    np.testing.assert_equal(ours.stored.weights(), before.stored.weights())


@pytest.mark.parametrize("name", ["marian", "marian-apart", "m2m100"])
def test_the_other_families_read_as_before(hub_folder, name):
    assert Opened(hub_folder(f"{name}-saved")).framed(SOURCES) == Opened(hub_folder(name)).framed(
        SOURCES
    )


def test_text_never_gives_a_control_token(hub_folder, tmp_path):
    folder = shutil.copytree(hub_folder("mt5-saved"), tmp_path / "model")
    keys = json.loads((folder / "tokenizer.json").read_bytes())["model"]
    keys["vocab"] += [[character, -9] for character in "</>"]
    edit(folder / "tokenizer.json", model=keys)
    ours, line = codec_of(folder).source, "the <s>cat</s> <pad>"
    assert ours.decode(ours.encode([line])[0]) == line
    nllb = codec_of(hub_folder("nllb-saved")).source
    assert not {nllb.end_id, *nllb.tags.values()} & set(nllb.encode(["a </s> deu_Latn"])[0])


@pytest.mark.parametrize("has_sentencepiece", [False, True])
def test_words_that_transformers_added_stay_whole(hub_folder, tmp_path, has_sentencepiece):
    folder = shutil.copytree(hub_folder("mt5-words"), tmp_path / "model")
    if has_sentencepiece:  # as `transformers` 4 saved
        shutil.copy(hub_folder("mt5") / "spiece.model", folder)
    assert_same_tokens(codec_of(folder).source, LINES_WITH_WORDS, recorded("tokens", "mt5-words"))


def test_a_word_that_sentencepiece_lacks_stays_whole(hub_folder, tmp_path):
    folder = shutil.copytree(hub_folder("m2m100-saved"), tmp_path / "model")
    size = json.loads((folder / "config.json").read_bytes())["vocab_size"]
    (folder / "added_tokens.json").write_text(json.dumps({"Kubernetes": size - 1}))
    assert main(["import", str(folder), "--output_dir", f"{tmp_path}/ours"]) == 0
    ours = open_model(f"{tmp_path}/ours", RunConfig()).codec.target
    before, after, ids = ours.encode(["A dog", "runs", "A dog Kubernetes runs"])
    assert ids == [*before, size - 1, *after] and ours.decode(ids) == "A dog Kubernetes runs"


def export_with_new_words(start, name, folder):
    """Adds words and a tag in two steps, and exports to `folder`/out."""
    for tokens in (["Kubernetes", "gsw_Latn"], ["Istio"]):
        flags = ["--checkpoint_path", str(start), "--output_dir", str(folder / tokens[0])]
        assert main(["update_vocab", *flags, "--add_tokens", *tokens]) == 0
        start = folder / tokens[0]
    ours, lines = Opened(start, **PREFIXES[name]), ["The Kubernetes cat, Istio.", *SOURCES]
    export(ours.stored, ours.model, "huggingface", folder / "out", ours.config, lines)
    return ours, lines


@pytest.mark.parametrize("name", ["nllb", "mt5"])
def test_new_words_and_tags_are_exported_as_they_were_learned(hub_folder, tmp_path, name):
    ours, lines = export_with_new_words(hub_folder(f"{name}-saved"), name, tmp_path)
    source = ours.codec.source
    assert {source.size - 3, source.size - 1} < set(source.encode(lines)[0])
    (tmp_path / "ct2").mkdir()
    to_ctranslate2.write(ours.stored, tmp_path / "ct2", ours.config, None)
    for export_name in ("out", "ct2"):
        theirs = tokenizers.Tokenizer.from_file(f"{tmp_path}/{export_name}/tokenizer.json")
        found = theirs.encode_batch(lines, add_special_tokens=False)
        assert [encoding.ids for encoding in found] == source.encode(lines)


def test_a_checkpoint_cuts_and_frames_alike_without_the_folder(hub_folder, tmp_path):
    """So a resumed run reads the same tokens, from the same entry of the cache."""
    folder = shutil.copytree(hub_folder("nllb-legacy"), tmp_path / "model")
    before = Opened(folder, **PREFIXES["nllb"])
    write_model(tmp_path / "ours", before.stored, before.config)
    shutil.rmtree(folder)
    after = Opened(tmp_path / "ours")
    assert after.framed(ODD_LINES) == before.framed(ODD_LINES)
    assert codec_identity(after.codec) == codec_identity(before.codec)


def test_legacy_behaviour_puts_the_sources_tag_last(hub_folder, tmp_path):
    folder, lines = hub_folder("nllb-legacy"), SOURCES[:2]
    ours, tagged = Opened(folder, **PREFIXES["nllb"]), [f"eng_Latn {line}" for line in lines]
    expected = recorded("tokens", "nllb-legacy")["framed"][:2]
    assert ours.framed(lines) == Opened(folder).framed(tagged) == expected
    assert expected != Opened(hub_folder("nllb-saved"), **PREFIXES["nllb"]).framed(lines)
    to_ctranslate2.write(ours.stored, tmp_path, ours.config, None)
    usage = json.loads((tmp_path / "tokenization.json").read_bytes())
    assert (usage["before_source"], usage["after_source"]) == ([], ["</s>", "eng_Latn"])


@pytest.mark.slow
def test_exports_put_the_tag_last_too(hub_folder, tmp_path):
    folder, lines = hub_folder("nllb-legacy"), SOURCES[:2]
    ours, tagged = Opened(folder, **PREFIXES["nllb"]), [f"eng_Latn {line}" for line in lines]
    by_line, expected = Opened(folder, target_prefix="deu_Latn"), ours.search(lines)
    for format, model, given in (("ctranslate2", ours, lines), ("saved_model", by_line, tagged)):
        export(model.stored, model.model, format, tmp_path / format, model.config, given)
        served = nmt.load(tmp_path / format).translate(given)
        assert served == list(map(ours.codec.target.decode, expected))


def test_alignments_find_the_tokens_around_a_moved_tag(hub_folder):
    ours = Opened(hub_folder("nllb-legacy"), **PREFIXES["nllb"])
    (ids,) = ours.codec.source.encode([line := "deu_Latn the 東京"])
    framed, places = ours.codec.frame_source(ids), ours.codec.source_places(ids)
    assert [framed[place] for place in places] == ids and places[:2] == [len(framed) - 1, 0]
    in_graph = source_places(
        np.int32([[*ids, 0]]), np.array([[*map(bool, ids), False]]), ours.codec
    )
    assert in_graph.numpy().tolist() == [[*places, -1]]
    assert ours.codec.source.decode(ours.codec.source.texts_of(line)) == "the 東京"


@pytest.mark.slow
def test_ctranslate2_finds_the_attention_around_a_moved_tag(hub_folder, tmp_path):
    folder, params = hub_folder("nllb-legacy"), {"replace_unknown_target": True}
    ours = Opened(folder, params | {"minimum_decoding_length": 2}, **PREFIXES["nllb"])
    (source,) = ours.codec.source.encode([f"deu_Latn {SOURCES[0]}"])
    to_ctranslate2.write(ours.stored, tmp_path, ours.config, None)
    engine = CTranslate2Engine(tmp_path, ours.codec)
    (((_, target, served),),) = engine.search([source], [1], ours.codec, ours.config)
    (own,) = ours.engine.attention([(source, target)], ours.codec, ours.config.infer)
    np.testing.assert_allclose(served, own, atol=1e-5)


def test_a_tokenizer_that_cannot_be_followed_is_refused(hub_folder, tmp_path, monkeypatch):
    folder = shutil.copytree(hub_folder("mt5-saved"), tmp_path / "model")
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


def with_stray_output_matrix(marian, folder):
    """Copies a tied Marian model, and gives its file an output matrix too, which it returns."""
    tensors = load_file(shutil.copytree(marian, folder) / "model.safetensors")
    shape = tensors["model.shared.weight"].shape
    head = np.random.default_rng(0).standard_normal(shape, np.float32)
    save_file(tensors | {"lm_head.weight": head}, folder / "model.safetensors")
    return head


def test_a_stray_output_matrix_is_named_and_left_out(hub_folder, tmp_path, capsys):
    with_stray_output_matrix(hub_folder("marian"), tmp_path / "stray")
    assert main(["import", f"{tmp_path}/stray", "--output_dir", f"{tmp_path}/ours"]) == 0
    assert "lm_head.weight is ignored" in capsys.readouterr().err
    assert main(["import", str(hub_folder("marian")), "--output_dir", f"{tmp_path}/clean"]) == 0
    assert "ignored" not in capsys.readouterr().err
    np.testing.assert_equal(weights_of(tmp_path / "ours"), weights_of(tmp_path / "clean"))


def export_untied(marian, folder, stored_as_tied):
    """Exports to `folder`/out a model with an output matrix of its own, which it returns."""
    head = with_stray_output_matrix(marian, folder / "untied")
    edit(folder / "untied/config.json", tie_word_embeddings=False)
    ours = open_model(str(folder / "untied"), RunConfig())
    if stored_as_tied:  # as in a run that release 0.3.1 began
        ours.codec.hub_files["config.json"] = (marian / "config.json").read_bytes()
    (folder / "out").mkdir()
    to_huggingface.write(ours, folder / "out", RunConfig())
    return head


@pytest.mark.parametrize("stored_as_tied", [False, True])
def test_an_untied_output_matrix_is_kept_and_exported(hub_folder, tmp_path, stored_as_tied):
    head = export_untied(hub_folder("marian"), tmp_path, stored_as_tied)
    again = open_model(str(tmp_path / "out"), RunConfig())
    np.testing.assert_equal(again.weights()[again.layout.output_matrix], head)
    # Told to tie nothing, `transformers` needs each copy of the embeddings.
    assert json.loads((tmp_path / "out/config.json").read_bytes())["tie_word_embeddings"] is False
    tensors = weights_of(tmp_path / "out")
    for side in ("encoder", "decoder"):
        np.testing.assert_equal(
            tensors[f"model.{side}.embed_tokens.weight"], tensors["model.shared.weight"]
        )
