import shutil

import numpy as np
import pytest

from nmt.cache import Cache
from nmt.corpus.audit import audit
from nmt.corpus.leaks import leaks
from nmt.errors import UserError
from nmt.text import read_lines
from nmt.tokens.characters import round_trip_findings
from tests.support import plan_of, train_eagerly, write_lines

WORDS = {"subwords": None, "vocabulary_size": 1000}


def plan_for(folder, pairs, data=None, **sections):
    for side, language in enumerate(("en", "de")):
        write_lines(folder / f"train.{language}", [pair[side] for pair in pairs])
    return plan_of(folder, folder, data=WORDS | (data or {}), **sections)


def kept(plan):
    (corpus,), codec = plan.stream.mixture.corpora, plan.codec
    examples = corpus.sample(len(corpus)).examples()
    return [(codec.source.decode(e.source), codec.target.decode(e.target[1:-1])) for e in examples]


def test_bad_pairs_are_dropped_whole_and_counted(tmp_path):
    pairs = [
        ("a b", "x y z"),
        (" ", "x"),
        ("a b c", "x"),
        ("a", "w x y z"),
        ("a b", "x y z"),
        ("a b", "x"),
    ]
    limits = {"maximum_features_length": 2, "maximum_labels_length": 3}
    with pytest.warns(UserWarning, match="50% of the pairs are dropped.*maximum_features_length"):
        plan = plan_for(tmp_path, pairs, {"deduplicate": True}, train=limits)
    assert kept(plan) == [("a b", "x y z"), ("a b", "x")]
    assert list(plan.stream.mixture.corpora[0].stats.dropped.values()) == [1, 1, 1, 1]


def test_dropping_everything_is_refused_with_the_setting(tmp_path):
    with pytest.raises(UserError, match="no pair is left.*train.maximum_labels_length"):
        plan_for(tmp_path, [("a", "x y")], train={"maximum_labels_length": 1})


def test_repeats_are_found_across_blocks(tmp_path, monkeypatch):
    monkeypatch.setattr("nmt.batching.tokenized_corpus._BLOCK_CHARACTERS", 300)
    monkeypatch.setattr("nmt.batching.tokenized_corpus._INDEX_BLOCK", 16)
    pairs = [(f"s{n % 23}", f"t{n % 5}") for n in np.random.default_rng(0).integers(0, 999, 300)]
    assert kept(plan_for(tmp_path, pairs, {"deduplicate": True})) == list(dict.fromkeys(pairs))


def test_held_out_sentences_are_never_trained_on(tmp_path):
    pairs = [(f"s{n % 40}", f"t{n}") for n in range(80)]
    plan = plan_for(tmp_path, pairs, {"hold_out": 5})
    held = {pair.source for pair in plan.eval_sets["held_out"]}
    assert len(held) == 5 and kept(plan) == [pair for pair in pairs if pair[0] not in held]
    reordered = plan_for(tmp_path, pairs[::-1], {"hold_out": 5})
    assert {pair.source for pair in reordered.eval_sets["held_out"]} == held
    with pytest.raises(UserError, match="hold_out: 40 would leave nothing"):
        plan_for(tmp_path, pairs, {"hold_out": 40})


def test_the_cache_is_keyed_by_content_and_settings(tmp_path, corpus, monkeypatch):
    def entry(folder, **sections):
        plan = plan_of(tmp_path, folder, data={"cache_dir": str(tmp_path / "cache")}, **sections)
        return plan.stream.mixture.corpora[0].identity

    first, copy = entry(corpus), shutil.copytree(corpus, tmp_path / "copy")
    with monkeypatch.context() as patch:
        patch.setattr("nmt.corpus.pairs.ParallelText.__iter__", None)  # reading would fail
        assert entry(copy) == first
    assert entry(corpus, train={"maximum_labels_length": 99}) != first
    (copy / "train.de").write_text((corpus / "train.de").read_text().replace("Hund", "Mund"))
    assert entry(copy) != first

    tokens = tmp_path / "cache" / first / "tokens.bin"
    whole = tokens.read_bytes()
    tokens.write_bytes(whole[:100])
    with pytest.warns(UserWarning, match="is damaged"):
        assert entry(corpus) == first and tokens.read_bytes() == whole


def test_any_damaged_file_in_the_cache_is_rebuilt(tmp_path):
    pairs, cache = [(f"s{n}", f"t{n}") for n in range(9)], tmp_path / "cache"
    data = {"cache_dir": str(cache), "hold_out": 2}
    expected = kept(plan_for(tmp_path, pairs, data))
    whole = {path: path.read_bytes() for path in cache.glob("*/*")}
    assert {"tokens.bin", "index.bin", "stats.json", "vocabulary", "held-out"} < {
        path.name for path in whole
    }
    for path, content in whole.items():
        path.write_bytes(bytes(len(content)))
        with pytest.warns(UserWarning, match=f"{path.parent.name} is damaged, so it is rebuilt"):
            assert kept(plan_for(tmp_path, pairs, data)) == expected
        assert path.read_bytes() == content


@pytest.mark.parametrize("fault", ["a missing file", "a file for a folder", "another's content"])
def test_a_broken_cache_entry_is_rebuilt(tmp_path, fault):
    cache = Cache(str(tmp_path))
    cache.value("kind", 1, lambda: b"right")
    (entry,) = tmp_path.glob("kind-*")
    (entry / "kind").unlink()
    if fault == "a file for a folder":
        shutil.rmtree(entry)
        entry.touch()
    elif fault == "another's content":
        other = cache.folder("kind", 2, lambda folder: (folder / "kind").write_bytes(b"wrong"))
        shutil.copytree(other, entry, dirs_exist_ok=True)
    with pytest.warns(UserWarning, match="is damaged"):
        assert cache.value("kind", 1, lambda: b"right") == b"right"


def findings(plan):
    found, sample = audit(plan.texts, plan.eval_sets)
    found += leaks(plan.texts, plan.given_eval_sets)
    return "\n".join([*found, *round_trip_findings(plan.codec, sample)])


def test_the_audit_finds_leaks_lost_characters_and_shifts(tmp_path, corpus):
    assert findings(plan_of(tmp_path, corpus, with_eval=True)) == ""
    sources, targets = (list(read_lines(corpus / f"train.{language}")) for language in ("en", "de"))
    write_lines(tmp_path / "val.en", ["new", sources[7]])
    write_lines(tmp_path / "val.de", ["neu", "m²"])
    shifted = zip(sources, targets[:200] + targets[201:] + ["Ende"], strict=True)
    text = findings(plan_for(tmp_path, list(shifted), with_eval=True))
    assert (
        "1 of the 2 sentences of the eval set are also in training (the first is on line 2)" in text
    )
    assert "lines 201 to 300, source lengths match the targets 1 line(s) earlier" in text
    assert "target tokenizer loses or alters" in text and "U+00B2" in text


@pytest.mark.parametrize(("leaked", "warns"), [(1, False), (2, True)])
def test_training_tells_when_it_validates_on_what_it_learns(
    tmp_path, corpus, capsys, leaked, warns
):
    lines = [*read_lines(corpus / "train.en")][:leaked] + ["new"] * (100 - leaked)
    path = write_lines(tmp_path / "val", lines)
    data = {"eval_sets": {"held_out_by_hand": {"features_file": path, "labels_file": path}}}
    sections = {"data": data, "train": {"max_step": 1}, "eval": {"scorers": []}}
    assert train_eagerly(tmp_path, corpus, **sections) == 0
    told = (
        f"warning: {leaked} of the 100 sentences of the held_out_by_hand set are also in training"
    )
    assert (told in capsys.readouterr().err) == warns


@pytest.mark.parametrize("odd", ["", "-", "word " * 200], ids=["blank", "short", "long"])
def test_one_odd_line_on_each_side_is_no_shift(tmp_path, corpus, odd):
    sources, targets = (list(read_lines(corpus / f"train.{language}")) for language in ("en", "de"))
    sources[50] = targets[53] = odd
    assert "shifted" not in findings(plan_for(tmp_path, list(zip(sources, targets, strict=True))))
    sources[250] = targets[250] = odd  # nor does it hide one
    shifted = zip(sources, targets[:200] + targets[201:] + ["Ende"], strict=True)
    assert "the targets 1 line(s) earlier" in findings(plan_for(tmp_path, list(shifted)))
