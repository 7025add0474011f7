"""No text is lost: paragraphs, long lines, codes and ICU messages, with no key set."""

import math
import re
import shutil
import subprocess
import warnings
from dataclasses import replace
from pathlib import Path

import polib
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from lxml import etree

import nmt
from nmt.config.schema import RunConfig
from nmt.corpus.placeholder_syntax import is_intact
from nmt.inference.pipeline import Pipeline
from nmt.tokens.codec import Codec
from nmt.tokens.markup.markup import Markup
from nmt.tokens.splitters import Splitter
from nmt.tokens.subwords import Subwords, learn_subwords
from nmt.tokens.words import SPECIAL, Words
from tools.demo_corpus import sentence_pairs
from tools.rewriter import Rewriter

CASES = Path(__file__).parents[1] / "cases"
ALPHABET = " ".join([*map(chr, range(33, 127)), *"äöüé你好。，"])


@pytest.fixture(scope="module")
def codec():
    lines = [line for pair in sentence_pairs(200) for line in pair] + [ALPHABET] * 20
    pieces = Subwords(learn_subwords(lines, 600))
    return Codec(pieces, pieces)


def pipeline_of(codec, rewrite=lambda text: text, **sections):
    return Pipeline(Rewriter(rewrite), codec, RunConfig.parse(sections))


def translated(codec, line, rewrite=lambda text: text, **sections):
    """The translation, and what the model was shown."""
    pipeline = pipeline_of(codec, rewrite, **sections)
    with warnings.catch_warnings(action="error"):
        return pipeline.best_texts([line])[0], pipeline.engine.seen


@pytest.mark.parametrize(
    ("line", "seen"),
    [
        ("Mr. Li left.  Dogs run! Why?", ["Mr. Li left.", "Dogs run!", "Why?"]),
        (
            '"Stop it. Go," he said. "Why?" she asked.',
            ['"Stop it.', 'Go," he said.', '"Why?" she asked.'],
        ),
        ("a dog runs . a cat sits .", ["a dog runs .", "a cat sits ."]),
        (
            'Open <a title="One. Two">it</a>. Close %s. %s ends.',
            ["Open it.", "Close X.", "X ends."],
        ),
        ("<b>Read this. It is</b> new. <i>Sign.</i>", ["Read this.", "It is new.", "Sign."]),
        ("<ul><li>Red dogs</li><li>Old cats</li></ul>", ["Red dogs", "Old cats"]),
        ("Upload complete ✅ Thank you", ["Upload complete", "Thank you"]),
        ("Great job! 🎉", ["Great job!"]),
        ("I see dogs 🐕, and cats", ["I see dogs, and cats"]),
        ("Ask Bjørn or 王 for ≤ 3", ["Ask X or Y for Z 3"]),
        ("1. Open it. 2. Go.", ["Open it.", "Go."]),
        ("Go <b>home</b>.%n", ["Go home."]),
        ("Go home!{0}Then sit", ["Go home!", "Then sit"]),
        ("no key user.%s", ["no key user.X"]),
        ("Set user.%s now", ["Set user.X now"]),
        ("Name\tThe size", ["Name", "The size"]),
        ("%s 🎉 <br/>", []),
        ("Go.\\nSee C:\\new, or\\nstop", ["Go.", "See X, or stop"]),
        pytest.param("<b>" * 2000 + "Go" + "</b>" * 2000, ["Go"], id="deep"),
    ],
)
def test_a_line_is_shown_as_plain_sentences_and_comes_back_whole(codec, line, seen):
    assert translated(codec, line) == (line, seen)


def test_a_language_tag_that_is_typed_goes_before_each_sentence(codec):
    for tag in ("<2de>", "<de>", ">>de<<", "__de__"):
        text, seen = translated(codec, f"{tag} Go. Stop.", lambda text: text.split()[1])
        assert (text, seen) == ("Go. Stop.", [f"{tag} Go.", f"{tag} Stop."])


@pytest.mark.parametrize(
    "sentences",
    [
        ["<BT> Tom &amp; Al <sep> $num cats &#91; a &#93; ."],
        ["a 3 @.@ 5 Mile run"],
        ["The￨C cat￨L .￨N Go￨C"],
        ["｟mrk_case_modifier_C｠ go ￭.", "｟mrk_case_modifier_C｠ stop ￭."],
        ["｟ph_1｠ runs .", "Go ."],
    ],
)
def test_a_word_vocabulary_gets_the_tokens_that_it_was_trained_on(sentences):
    line = " ".join(sentences)
    words = Words(Splitter(None, None), [*SPECIAL, *dict.fromkeys(line.split())])
    assert translated(Codec(words, words), line) == (line, sentences)


def test_a_word_vocabulary_keeps_formats_tags_and_unknown_placeholders():
    words = Words(Splitter(None, None), [*SPECIAL, "a", "%s", "<b>", "</b>"])
    line = "a %s <b>a</b> ｟ph：a. B｠"
    assert translated(Codec(words, words), line) == (line, ["a <unk> a <unk>"])


def test_a_chinese_quotation_mark_opens_its_sentence():
    words = Words(Splitter(None, None), [*SPECIAL, "好吗？", "“好。”"])
    assert translated(Codec(words, words), "好吗？“好。”")[1] == ["好吗？", "“好。”"]


def test_the_sources_language_decides_what_ends_a_sentence(codec):
    _, seen = translated(codec, "Am 3. Mai kam er. Gut.", data={"source_language": "deu_Latn"})
    assert seen == ["Am 3. Mai kam er.", "Gut."]


def test_sentences_are_joined_as_the_targets_script_does(codec):
    assert translated(codec, "<b>Hi.</b> Hi.", lambda _: "你好。")[0] == "<b>你好。</b>你好。"
    assert translated(codec, "你好。你好。", lambda _: "Hi.")[0] == "Hi. Hi."


@pytest.mark.parametrize(
    ("key", "knows_paragraphs", "count"),
    [("auto", False, 2), ("auto", True, 1), (True, True, 2), (False, False, 1)],
)
def test_a_model_of_paragraphs_gets_whole_lines(codec, key, knows_paragraphs, count):
    codec = replace(codec, knows_paragraphs=knows_paragraphs)
    assert len(translated(codec, "Go. Stop.", infer={"split_sentences": key})[1]) == count


@pytest.mark.parametrize("line", ["the dog sees the cat, " * 30 + "so", "你好" * 90, "ab" * 200])
def test_a_long_sentence_is_translated_in_parts(codec, line):
    keys = {"maximum_features_length": 24, "split_sentences": False}
    text, seen = translated(codec, line, infer=keys)
    assert text == line and max(map(len, codec.source.encode(seen))) <= 24
    assert "," not in line or all(part.endswith((",", "so")) for part in seen)


LONG = "the old dog sees the small cat, and the young man loves the grey horse"


@pytest.mark.parametrize(
    ("line", "fault", "message"),
    [
        (LONG, "", "is empty"),
        (LONG, "the dog", "is far too short"),
        (LONG, "the dog " * 200, "stops at params.maximum_decoding_length"),
        ("Dogs.", "", "is empty"),
        ("Dogs.", LONG, "is far too long"),
    ],
)
def test_a_faulty_output_is_tried_again_and_else_reported(codec, line, fault, message):
    assert translated(codec, line, lambda text: fault if text == line else text)[0] == line
    pipeline = pipeline_of(codec, lambda text: {"a cat": text, line: fault}.get(text, ""))
    with pytest.warns(UserWarning, match=f"^lines 8, 10: the translation of a sentence {message}"):
        pipeline.best_texts(["a cat", line, "", line], first_line=7)


def test_every_faulty_line_is_named(codec):
    with pytest.warns(UserWarning, match=f"^lines {', '.join(map(str, range(1, 31)))}: "):
        pipeline_of(codec, lambda _: "").best_texts(["Go."] * 30)


def test_each_sentence_has_its_own_seed_and_the_scores_add_up(codec):
    pipeline = pipeline_of(codec, params={"beam_width": 2}, infer={"n_best": 2})
    ((best, missing),) = pipeline.translate(["Go. Go. Go."], first_line=5)
    assert (best.score, missing.text, missing.score) == (-3, "", -math.inf)
    assert pipeline.engine.seeds[0] == 5 and len(set(pipeline.engine.seeds)) == 3


GERMAN = {"sees": "sieht", "dog": "Hund", "cat": "Katze", "old": "alte", "the": "die"}


def backwards(text):
    return " ".join(GERMAN.get(word, word) for word in reversed(text.split()))


@pytest.mark.parametrize(
    ("line", "wanted"),
    [
        ("<b>dog</b> sees the old cat", "Katze alte die sieht <b>Hund</b>"),
        ("dog <i>sees</i> the <b>old cat</b>", "<b>Katze alte</b> die <i>sieht</i> Hund"),
        ("dog sees <a>the <b>old</b> cat</a>", "<a>Katze <b>alte</b> die</a> sieht Hund"),
    ],
)
def test_tags_wrap_the_translation_of_their_words(codec, line, wanted):
    assert translated(codec, line, backwards)[0] == wanted


@pytest.mark.parametrize(
    ("line", "wanted"),
    [
        ("{n, plural, =0 {no dog} other { # dogs }}", "{n, plural, =0 {NO DOG} other { # DOGS }}"),
        (
            "See {g, select, f {her {n, plural, one {dog} other {# of {x}}}} other {it}}. Go.",
            "SEE {g, select, f {HER {n, plural, one {DOG} other {# OF {x}}}} other {IT}}. GO.",
        ),
        ("{n, plural, other {a '{' dog}}", "{n, plural, other {A '{' DOG}}"),
        ("{n, plural, other {dogs}} of {{x}}", "{n, plural, other {DOGS}} OF {{x}}"),
    ],
)
def test_only_the_branches_of_a_message_are_translated(codec, line, wanted):
    assert translated(codec, line, str.upper)[0] == wanted


def test_an_emoji_is_not_spaced_from_a_comma_that_the_model_adds(codec):
    text, _ = translated(codec, "the dog 🎉 sees", lambda _: "the dog, sees")
    assert text in ("the dog 🎉, sees", "the dog, 🎉 sees")
    assert translated(codec, "dog 🎉 cat", lambda _: "dog.")[0] in ("dog 🎉.", "dog. 🎉")


def test_a_translation_cannot_break_a_messages_frame(codec):
    text, _ = translated(codec, "{n, plural, other {of # dogs}}", lambda _: "d'X {chiens #")
    assert text == "{n, plural, other {d’# chiens}}"


PARTS = "dog|the cat|. |, | | |Go|%s|%d|{a}|<b>|</b>|<i>|</i>|<br/>|<p>|🎉|ø|`a. B`|&amp;|\t|_"


@pytest.mark.filterwarnings("ignore:.*the translation of a sentence")
@settings(max_examples=150)
@given(
    st.lists(st.sampled_from([*PARTS.split("|"), "www.a.org", "{n, plural, other {# dogs}}"])).map(
        "".join
    ),
    st.lists(st.sampled_from([*"XY%{<&. ", "Hund", "%s", "</b>", "{b}"])).map("".join),
)
def test_whatever_the_model_writes_every_code_comes_back(codec, line, output):
    line += " {z}"
    ((found,),) = pipeline_of(codec, lambda _: output, infer={"with_alignments": "hard"}).translate(
        [line]
    )
    assert is_intact(line, found.text) and all(found.text.count(c) == line.count(c) for c in "🎉ø")


def test_the_work_for_a_line_grows_as_its_codes_do(codec):
    def work(count):
        pipeline, line = pipeline_of(codec, backwards), "<b>dog</b> %s cat {a} " * count
        assert is_intact(line, pipeline.best_texts([line])[0])
        return pipeline.engine.scored_tokens

    assert 0 < work(128) <= 4.2 * work(32)


def test_links_count_the_words_of_the_whole_line(codec):
    line = "<b>the dog</b> 🎉 sees %s. A cat"
    for own in (codec, replace(codec, markup=Markup((), uses_letters=True))):
        pipeline = pipeline_of(own, infer={"with_alignments": "hard"})
        assert pipeline.translate([line])[0][0].alignment == [(n, n) for n in (0, 1, 3, 4, 5, 6)]


def test_placeholders_false_shows_them_to_the_model_but_not_a_files_inline_codes(codec):
    line = "<nmt:0>Open</nmt:0> %s <b>"
    assert translated(codec, line, data={"placeholders": False}) == (line, ["Open %s <b>"])


@pytest.mark.parametrize("word", ["café", "cafe\u0301"])
def test_accents_are_shown_in_the_form_that_the_model_knows(word):
    words = Words(Splitter(None, None), [*SPECIAL, "a", word])
    for typed in ("a café", "a cafe\u0301"):
        assert translated(Codec(words, words), typed)[1] == [f"a {word}"]


@pytest.fixture(scope="module")
def t5():
    return nmt.load("google-t5/t5-small", {"data.source_prefix": "translate English to German:"})


def test_the_real_t5_loses_no_sentence_and_no_code(t5):
    lines = {
        "Save the file. Close the window. Restart the computer. Do not unplug it.": r"([^.]+\.){4}",
        "Click <b>Save</b> to keep your work.": r"Klicken Sie auf <b>Speichern</b>, .*",
        "This is <i>not</i> reversible": r".* <i>nicht</i> \w+\.?",
        "Upload complete ✅ Thank you": r"\w.* ✅ .*Dank.*",
        "Great job! 🎉": r"\w.*! 🎉",
        "See https://example.org/?lang=en for details.": r"\w.* https://example.org/\?lang=en\W*",
    }
    for pattern, text in zip(lines.values(), t5.translate(lines), strict=True):
        assert re.fullmatch(pattern, text)
    composed, decomposed = (CASES / "decomposed.txt").read_text().splitlines()
    assert composed != decomposed and len(set(t5.translate([composed, decomposed]))) == 1


def test_a_letter_that_the_real_t5_cannot_write_is_reported(t5):
    with pytest.warns(UserWarning, match="^line 2: .* lacks a character that the model cannot"):
        found = t5.translate(["Close the door.", "Open the door."], details=True)  # it has no Ö
    (whole,), (lacking,) = found
    assert whole.confidence > lacking.confidence == 0


def targets_of(model, name, folder):
    model.translate_file(CASES / name, folder / name)
    targets = etree.parse(folder / name).iter("{*}target")
    return [re.sub(r"</?target[^>]*>", "", etree.tounicode(t, with_tail=False)) for t in targets]


def test_a_catalogs_faulty_text_is_quoted(t5, codec, tmp_path, monkeypatch):
    silent = pipeline_of(codec, lambda text: "" if "cups" in text else text)
    monkeypatch.setattr(type(t5.opened), "pipeline", lambda _: silent)
    with pytest.warns(UserWarning, match="^the translation of 'You have .* cups' is empty"):
        t5.translate_file(CASES / "format-flags.po", tmp_path / "de.po")


def test_the_real_t5_keeps_the_formats_of_catalogs(t5, tmp_path):
    alone, inside, numbered = targets_of(t5, "xcode-plural.xliff", tmp_path)
    assert alone == "%#@kettles@" and alone in inside and "Korb" in inside
    assert is_intact("%1$@ %2$lld", numbered)

    with warnings.catch_warnings(action="ignore"):  # it makes up a sentence for "no kettles"
        plural, select, wrapped, one_line = targets_of(t5, "angular.xlf", tmp_path)
    frame = (
        r'\{VAR_PLURAL, plural, =0 \{.+\} =1 \{.+\} other \{<x id="INTERPOLATION"/> Wasser\w+\}\}'
    )
    assert re.fullmatch(frame, plural) and wrapped == one_line
    assert re.fullmatch(r"\{VAR_SELECT, select, open \{.+\} other \{[Gg]eschlossen\}\}", select)

    t5.translate_file(CASES / "format-flags.po", output := tmp_path / "de.po")
    water, cups = (entry.msgstr for entry in polib.pofile(str(output)))
    assert "% d Grad" in water and "{0:>{width}} Tassen" in cups
    if shutil.which("msgfmt"):
        subprocess.run(
            ["msgfmt", "--check-format", "--use-fuzzy", output, "-o", tmp_path / "mo"], check=True
        )
