"""A run lists its corpus's words, and every engine prefers the hypothesis that uses them."""

import warnings
from dataclasses import replace

import pytest

import nmt
from nmt.checkpoints.checkpoint import Checkpoint
from nmt.cli import main
from nmt.config.data import DataConfig
from nmt.config.schema import ParamsConfig, RunConfig
from nmt.inference.exporting import export
from nmt.inference.lines import Line
from nmt.inference.searching import Output, Searcher
from nmt.tokens.directions import directed
from nmt.tokens.lexicons import lexicon_of
from nmt.tokens.markup.markup import Markup
from nmt.tokens.markup.terms import Glossary
from nmt.tokens.storage import codec_identity, restore_codec, store_codec
from tests.corpus.test_corpora import SHORT_FORM
from tests.interop.helpers import Opened
from tests.support import make_plan, plan_of, train_eagerly, write_config, write_lines

BEAM = {"beam_width": 4, "length_penalty": 1, "lexicon_weight": 1}
WORDS = [("folder", "ordner"), ("folder", "mappe"), ("open", "öffnen")]
FOUND = [
    ("Akte zeigen", -1),
    ("Verzeichnis öffnen", -1.5),
    ("Unterordner öffnen", -2.25),
    ("Mappe öffnen", -9),
]
MEMORY = ["The folder\tDer Ordner", "A folder\tEin Ordner", "A window\tEin Fenster"]


@pytest.fixture(scope="module")
def codec(run):
    return replace(Checkpoint(run / "ckpt-120").codec, lexicons={"": Glossary(WORDS)})


def terms_of(codec):
    return lexicon_of(codec).glossary.terms


def ranked(codec, line="Open folders", **keys):
    config = RunConfig(params=ParamsConfig(**BEAM | keys))
    (sentence,) = Line(1, line, codec, config)
    outputs = [Output(sentence, [], text, score, None) for text, score in FOUND]
    found = Searcher(None, codec, config).reranked(outputs)
    return [(one.score, one.text.split()[0]) for one in found]


def test_each_word_without_one_of_its_translations_costs_the_weight(codec):
    wanted = [(-2.25, "Unterordner"), (-2.5, "Verzeichnis"), (-3, "Akte"), (-9, "Mappe")]
    assert ranked(codec) == wanted
    assert ranked(codec, lexicon_weight=0.25)[0] == (-1.5, "Akte")


def test_the_glossary_overrules_the_corpus(codec):
    codec = replace(codec, markup=Markup(glossary=Glossary([("Folder", "Verzeichnis")])))
    assert ranked(codec)[:3] == [(-1.5, "Verzeichnis"), (-3, "Akte"), (-3.25, "Unterordner")]


def test_a_word_in_a_placeholder_or_a_name_is_not_asked_for(codec):
    codec = replace(codec, markup=Markup(()))
    assert ranked(codec, "{folder} open_folder") == ranked(codec, lexicon_weight=0)


def test_a_model_without_a_lexicon_says_so_if_one_is_wanted(codec):
    bare = replace(codec, lexicons={})
    with warnings.catch_warnings(action="error"):
        plain = ranked(bare, lexicon_weight=0)
        assert ranked(codec, beam_width=1) == ranked(codec, sampling_topk=2) == plain
    with pytest.warns(UserWarning, match="lexicon_weight has no effect.*not trained with that key"):
        assert ranked(bare) == plain


def test_a_stored_lexicon_leaves_the_codecs_identity_alone(codec):
    description, files = store_codec(codec)
    assert terms_of(restore_codec(description, files.__getitem__)) == WORDS
    assert codec_identity(codec) == codec_identity(replace(codec, lexicons={}))


def planned(tmp_path, corpus, corpora, stages=(), **data):
    for name, keys in corpora.items():
        keys["file"] = write_lines(tmp_path / f"{name}.tsv", keys["file"])
    data |= SHORT_FORM | {"corpora": corpora, "subwords": None, "vocabulary_size": 99}
    return plan_of(tmp_path, corpus, data=data, params=BEAM, train={"stages": list(stages)})


def test_a_lexicon_has_no_word_of_a_held_out_pair(tmp_path, corpus):
    pairs = [(f"word{letter}", f"wort{letter}") for letter in "abcdefgh"]
    plan = planned(tmp_path, corpus, {"a": {"file": map("\t".join, pairs)}}, hold_out=3)
    held_out = {pair[:2] for pairs in plan.eval_sets.values() for pair in pairs}
    assert len(held_out) == 3 and set(terms_of(plan.codec)) == set(pairs) - held_out


def test_a_word_that_is_only_copied_is_not_listed(tmp_path, corpus):
    copied = ["Hunter2x\tHunter2x", "By Kowalczyk\tKowalczyks", "Nowaks\tVon Nowak"]
    either = ["A server\tEin Server", "The server\tDer Dienst"]
    plan = planned(tmp_path, corpus, {"a": {"file": copied + either}})
    assert terms_of(plan.codec) == [("server", "dienst"), ("server", "server")]


def test_a_corpus_counts_if_any_stage_trains_on_it(tmp_path, corpus):
    corpora = {
        "a": {"file": MEMORY},
        "late": {"file": ["mouse\tMaus"], "weight": 0},
        "never": {"file": ["house\tHaus"], "weight": 0},
    }
    stages = [{"steps": 2}, {"steps": 2, "weights": {"late": 1}}]
    terms = terms_of(planned(tmp_path, corpus, corpora, stages).codec)
    assert terms == [("folder", "ordner"), ("mouse", "maus"), ("window", "fenster")]


def test_each_direction_has_its_own(tmp_path, corpus):
    both = {"both_directions": True, "source_language": "en", "target_language": "de"}
    codec = planned(tmp_path, corpus, {"a": {"file": MEMORY, **both}}).codec
    into = (directed(codec, DataConfig(target_language=name)) for name in ("de", "en"))
    assert [terms_of(own) for own in into] == [
        [("folder", "ordner"), ("window", "fenster")],
        [("fenster", "window"), ("ordner", "folder")],
    ]


def test_it_outlasts_a_new_vocabulary_but_not_a_new_corpus(tmp_path, corpus):
    with pytest.warns(UserWarning, match="lexicon_weight has no effect without a beam"):
        plan_of(tmp_path, corpus, params={"lexicon_weight": 1})
    assert train_eagerly(tmp_path, corpus, params=BEAM, train={"max_step": 1}) == 0
    flags = ["--add_tokens", "Podman", "--output_dir", str(start := tmp_path / "start")]
    assert main(["update_vocab", "--model_dir", f"{tmp_path}/run", *flags]) == 0
    assert ("book", "buch") in terms_of(Checkpoint(start).codec)
    data = {"train_file": write_lines(tmp_path / "a.tsv", MEMORY), "placeholders": True}
    config = {"model_dir": tmp_path / "new", "data": data, "train": {"init_from": start}}
    assert lexicon_of(make_plan(config).codec) is None  # it is off unless asked for
    tuned = terms_of(make_plan(config, overrides={"params.lexicon_weight": 1}).codec)
    assert tuned == [("folder", "ordner"), ("window", "fenster")]


def test_a_stored_run_gains_one_only_when_asked(run):
    config, stored = str(run.parent / "run.yml"), Checkpoint(run / "ckpt-120")
    assert lexicon_of(make_plan(config, stored).codec) is None
    keys = {f"params.{key}": value for key, value in BEAM.items()}
    assert ("book", "buch") in terms_of(make_plan(config, stored, keys).codec)


@pytest.mark.parametrize(
    "format", ["ctranslate2", pytest.param("saved_model", marks=pytest.mark.slow)]
)
def test_an_export_ranks_as_its_checkpoint(run, corpus, tmp_path, format):
    ours, lines = Opened(run, BEAM), (corpus / "val.en").read_text().splitlines()
    lexicons = make_plan(write_config(tmp_path, corpus, params=BEAM)).codec.lexicons
    ours.codec = ours.stored.codec = replace(ours.codec, lexicons=lexicons)

    def translated(n_best, **keys):
        pipeline = ours.pipeline().updated("params", **keys).updated("infer", n_best=n_best)
        return pipeline.translate(lines)

    own, plain = translated(4), translated(4, lexicon_weight=0)
    assert all(best == sorted(best, key=lambda found: -found.score) for best in own)
    assert [{t.text for t in best} for best in own] == [{t.text for t in best} for best in plain]
    texts = [best[0].text for best in own]
    assert texts == [best.text for (best,) in translated(1)] != [best[0].text for best in plain]
    export(ours.stored, ours.model, format, tmp_path / "served", ours.config, lines)
    assert nmt.load(tmp_path / "served").translate(lines) == texts
