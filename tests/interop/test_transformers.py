"""The installed `transformers` reads our exports, and we read what it saves.

The default tests hold imports to outputs that it gave once: see `hub_models.py`.
"""

import json

import pytest

import nmt
from nmt.inference.exporting import export
from nmt.inference.searching import Searcher
from nmt.interop.hub_tokenizers import read_codec
from tests.interop.helpers import Opened
from tests.interop.hub_models import (
    ADDED_WORDS,
    CAPTIONS,
    EXAMPLES,
    LINES_WITH_WORDS,
    ODD_LINES,
    PREFIXES,
    T5,
    T5_PREFIX,
)
from tests.interop.test_hub import assert_computes, export_with_new_tag
from tests.interop.test_new_tokens import export_with_new_characters
from tests.interop.test_saved_today import assert_same_tokens, export_untied, export_with_new_words

pytestmark = pytest.mark.slow


@pytest.fixture
def theirs():
    """Imported late, since collecting this file must not load PyTorch."""
    from tests.interop import make_hub_models

    return make_hub_models


@pytest.fixture
def assert_agrees(theirs):
    def check(source, prefixes, pairs):
        ours = Opened(source, **prefixes)
        assert_computes(ours, pairs, theirs.outputs(source, prefixes, pairs))
        return ours

    return check


@pytest.mark.parametrize("name", PREFIXES)
def test_a_family_agrees_as_it_is_saved_now(theirs, assert_agrees, tmp_path, name):
    first = theirs.build(name, tmp_path / "first")
    ours = assert_agrees(first, PREFIXES[name], EXAMPLES)
    again = Opened(theirs.save_again(first, tmp_path / "again"), **PREFIXES[name])
    assert again.framed(ODD_LINES[:5]) == ours.framed(ODD_LINES[:5])
    assert again.search(ODD_LINES[:5]) == ours.search(ODD_LINES[:5])
    if name in ("nllb", "mt5"):  # which now have only tokenizer.json
        expected = theirs.tokens(tmp_path / "again", ODD_LINES)
        assert_same_tokens(again.codec.source, ODD_LINES, expected)


def test_words_added_to_marian_give_transformers_tokens(theirs, tmp_path):
    from transformers import AutoTokenizer

    folder = theirs.build("marian", tmp_path / "model")
    tokenizer = AutoTokenizer.from_pretrained(folder)
    tokenizer.add_tokens(ADDED_WORDS)
    tokenizer.save_pretrained(folder)
    config = json.loads((folder / "config.json").read_bytes())
    ours = read_codec(folder, config | {"vocab_size": config["vocab_size"] + 2}).source
    wanted = [tokenizer.tokenize(line) for line in LINES_WITH_WORDS]
    assert list(map(ours.ids_to_tokens, ours.encode(LINES_WITH_WORDS))) == wanted


def test_the_real_flan_t5_agrees(assert_agrees):
    ours = assert_agrees("google/flan-t5-small", T5_PREFIX, CAPTIONS)
    (ids,) = ours.search(["Two dogs play in the snow!"])
    assert ours.codec.target.decode(ids).startswith("Beide")


def test_the_real_t5_saved_again_translates_and_exports_alike(
    theirs, assert_agrees, tmp_path, monkeypatch
):
    folder, lines = theirs.save_again(T5, tmp_path / "saved"), [line for line, _ in CAPTIONS]
    tokenizer = read_codec(folder, {"model_type": "t5", "vocab_size": 32128}).source
    assert_same_tokens(tokenizer, lines + ODD_LINES, theirs.tokens(folder, lines + ODD_LINES))
    ours = assert_agrees(folder, T5_PREFIX, CAPTIONS)
    export(ours.stored, ours.model, "ctranslate2", tmp_path / "ct2", ours.config, lines)
    # `search` stops at the length limit, where the pipeline would try the sentence again.
    monkeypatch.setattr(Searcher, "fault", lambda *_: None)
    served = nmt.load(tmp_path / "ct2").translate(lines)
    assert served == list(map(ours.codec.target.decode, ours.search(lines)))


@pytest.mark.parametrize("name", PREFIXES)
def test_it_reads_an_export_with_a_new_tag(theirs, assert_agrees, hub_folder, tmp_path, name):
    out, tag = export_with_new_tag(hub_folder(name), name, tmp_path)
    ours, lines = assert_agrees(out, PREFIXES[name], EXAMPLES[:2]), ODD_LINES[:5]
    assert ours.search(lines) == Opened(hub_folder(name), **PREFIXES[name]).search(lines)
    tokenizer = theirs.transformers.AutoTokenizer.from_pretrained(out)
    assert not tag or tokenizer.convert_tokens_to_ids(tag) == ours.codec.source.size - 1


@pytest.mark.parametrize("name", ["nllb", "mt5"])
def test_it_reads_an_export_with_new_words(theirs, hub_folder, tmp_path, name):
    ours, lines = export_with_new_words(hub_folder(f"{name}-saved"), name, tmp_path)
    assert_same_tokens(ours.codec.source, lines, theirs.tokens(tmp_path / "out", lines))


# Not M2M100, whose tokenizer numbers its tags on from its vocabulary's end.
@pytest.mark.parametrize(
    "name", ["marian", "marian-apart", "nllb", "nllb-saved", "mt5", "mt5-saved"]
)
def test_it_reads_an_export_with_new_characters(theirs, hub_folder, tmp_path, name):
    plan = export_with_new_characters(hub_folder(name), name, tmp_path)
    tokenizer = theirs.transformers.AutoTokenizer.from_pretrained(tmp_path / "out")
    ids = tokenizer(text_target="ÖrtÖ {a}", add_special_tokens=False).input_ids
    assert ids == plan.codec.target.encode(["ÖrtÖ {a}"])[0]


@pytest.mark.parametrize("stored_as_tied", [False, True])
def test_it_reads_an_untied_export(assert_agrees, hub_folder, tmp_path, stored_as_tied):
    export_untied(hub_folder("marian"), tmp_path, stored_as_tied)
    assert_agrees(tmp_path / "out", PREFIXES["marian"], EXAMPLES[:1])
