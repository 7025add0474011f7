"""The steps around the search, with an engine that only looks its answers up."""

import math
from dataclasses import replace
from pathlib import Path

import numpy as np
import polib
import pytest

import nmt
from nmt.config.resolver import resolve, users_layers
from nmt.config.schema import RunConfig
from nmt.errors import UserError
from nmt.inference.engines.base import Engine, Hypothesis
from nmt.inference.opening import OpenedModel
from nmt.inference.pipeline import Pipeline, Translation
from nmt.tokens.codec import Codec
from nmt.tokens.markup.markup import Markup
from nmt.tokens.markup.terms import Glossary
from nmt.tokens.subwords import Subwords, learn_subwords
from tests.support import write_lines
from tools.demo_corpus import sentence_pairs

GLOSSARY = Glossary([("dog", "Hund"), ("cat", "Katze"), ("cow", "Kuh")])
UNAIDED = {"a dog": "ein Hund", "a cat": "eine Mieze", "a cow": "ein Rind", "a hen": "ein Huhn"}
AIDED = {"Katze": "eine Katze", "Kuh": "ein Ochse"}
CATALOG = (
    'msgid ""\nmsgstr "Language: de\\n"\n\nmsgid "a dog"\nmsgstr ""\n\nmsgid "a hen"\nmsgstr ""\n'
)


class Lookup(Engine):
    """Gives one hypothesis, and copies a source that it does not know. It notes the line numbers
    of each search."""

    def __init__(self):
        self.searches = []

    def search(self, sources, seeds, codec, config):
        self.searches.append(list(seeds))
        texts = [self.answer(codec.source.decode(ids)) for ids in sources]
        return [[Hypothesis(-1.0, ids)] for ids in codec.target.encode(texts)]

    def answer(self, source):
        aided = (text for term, text in AIDED.items() if term in source)
        return next(aided, UNAIDED.get(source, source))

    def token_losses(self, pairs, codec, batching):
        return [np.full(len(target) + 1, batching.batch_size or 1.0) for _, target in pairs]

    def attention(self, pairs, codec, batching):
        return [np.eye(len(target), len(source)) for source, target in pairs]


@pytest.fixture(scope="module")
def codec():
    pieces = Subwords(learn_subwords([line for pair in sentence_pairs(40) for line in pair], 400))
    return Codec(pieces, pieces)


def model_of(codec, keys=None):
    engine, request = Lookup(), resolve(users_layers([], keys))
    described = Path("lookup"), 1, {"data": {}}, codec
    return nmt.Model(OpenedModel(*described, request, request.config, set(), lambda: engine))


@pytest.fixture
def model(codec):
    return model_of(codec)


def followed(codec, lines, glossary=GLOSSARY):
    pipeline = Pipeline(Lookup(), replace(codec, markup=Markup(None, glossary)), RunConfig())
    return pipeline.best_texts(lines, first_line=11), pipeline.engine.searches


def test_only_a_line_that_misses_a_term_is_given_it_and_only_a_gain_is_kept(codec):
    texts, searches = followed(codec, list(UNAIDED))
    assert texts == ["ein Hund", "eine Katze", "ein Rind", "ein Huhn"]
    assert searches == [[11, 12, 13, 14], [12, 13]]


def test_nothing_is_translated_twice_without_need(codec):
    assert followed(codec, ["a dog", "", "a hen"]) == (["ein Hund", "", "ein Huhn"], [[11, 13]])
    assert followed(codec, ["a cat"], None) == (["eine Mieze"], [[11]])


def test_details_have_n_best_results_for_every_source(model):
    missing = Translation("", -math.inf, 0)
    found = model.translate(["a dog", " "], details=True, n_best=2, beam_width=2)
    dog, empty = Translation("ein Hund", -1, found[0][0].confidence), Translation("", 0, 1)
    assert found == [[dog, missing], [empty, missing]] and 0 < dog.confidence < 1
    ((hard,),) = model.translate(["the man"], details=True, with_alignments="hard")
    ((soft,),) = model.translate(["the man"], details=True, with_alignments="soft")
    assert hard.alignment == [(0, 0), (1, 1)] and soft.alignment.tolist() == [[1, 0], [0, 1]]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"n_best": 2, "beam_width": 2}, "need details=True"),
        ({"with_alignments": "hard"}, "need details=True"),
        ({"n_best": 2, "details": True}, "infer.n_best: exceeds params.beam_width"),
        ({"with_alignments": "firm", "details": True}, "'hard' or 'soft'"),
        ({"with_scores": True, "details": True}, "with_scores: is not a decoding key"),
    ],
)
def test_what_translate_cannot_return_is_refused(model, keys, message):
    with pytest.raises(UserError, match=message):
        model.translate(["a dog"], **keys)


def test_a_configs_n_best_and_alignments_leave_plain_translating_alone(codec):
    keys = {"infer.n_best": 2, "infer.with_alignments": "hard", "params.beam_width": 2}
    model = model_of(codec, keys)
    assert model.translate(["a dog"]) == ["ein Hund"]
    assert len(model.translate(["a dog"], details=True)[0]) == 2


def test_keys_without_effect_are_named(model):
    with pytest.warns(UserWarning, match="length_normalization has no effect"):
        model.translate([], length_normalization=True)


def test_the_batch_size_reaches_scoring_and_evaluating(model):
    assert model.score(["a"], [""], batch_size=7) == [7]
    assert model.evaluate(["a"], ["b"], batch_size=5)["loss"] == 5


def test_seeds_go_on_from_block_to_block(model, tmp_path):
    lines = ["a hen" + " " * 2**17] * 3 + ["the man " * 9]  # a block holds at most two of these
    model.translate_file(write_lines(tmp_path / "in", lines), tmp_path / "out")
    (tmp_path / "de.po").write_text("".join(f'msgid "a {n}"\nmsgstr ""\n' for n in range(4100)))
    model.translate_file(tmp_path / "de.po", tmp_path / "out")
    searches = model.opened.engine().searches
    assert len(searches) == 4 and sum(searches, []) == [1, 2, 3, 4, *range(1, 4101)]


def test_the_library_translates_text_files_and_fills_catalogs(model, tmp_path):
    source, output = write_lines(tmp_path / "in", ["a dog", ""]), tmp_path / "out"
    model.translate_file(source, output, with_scores=True)
    assert output.read_text() == "-1.000000 ||| ein Hund\n0.000000 ||| \n"
    (tmp_path / "de.po").write_text(CATALOG)
    model.translate_file(tmp_path / "de.po", output)
    entries = [(entry.msgstr, entry.fuzzy) for entry in polib.pofile(str(output))]
    assert entries == [("ein Hund", True), ("ein Huhn", True)]


@pytest.mark.filterwarnings("ignore:the glossary only counts", "ignore:the model does not record")
@pytest.mark.parametrize(
    ("source", "output", "keys", "message"),
    [
        ("in", "in", {}, "is the input too"),
        ("de.po", "de.po", {}, "is the input too"),
        ("in", "terms.tsv", {"glossary": "terms.tsv"}, "is the input too"),
        ("absent", "out", {}, "No such file"),
        (None, "out", {}, "source_path: expected a file's path"),
        ("de.po", "out", {"with_scores": True}, "takes one plain translation"),
        ("de.po", "out", {"target_language": "fr"}, "is for de, and the model translates into fr"),
    ],
)
def test_a_refused_file_erases_nothing(model, tmp_path, monkeypatch, source, output, keys, message):
    monkeypatch.chdir(tmp_path)
    before = {"in": "a dog\n", "de.po": CATALOG, "terms.tsv": "dog\tHund\n", "out": "earlier\n"}
    for name, text in before.items():
        Path(name).write_text(text)
    with pytest.raises(UserError, match=message):
        model.translate_file(source, output, **keys)
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == before
