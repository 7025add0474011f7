import re
from collections import Counter
from xml.etree import ElementTree

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nmt.config.data import DataConfig
from nmt.corpus.pairs import ParallelText
from nmt.corpus.placeholder_syntax import is_intact
from nmt.errors import UserError
from nmt.tokens.markup.markup import Markup
from nmt.tokens.markup.placeholders import CLOSING, MARKERS, OPENING, SINGLE, Protected
from nmt.tokens.markup.settings import read_glossary
from nmt.tokens.markup.symbols import carried_pattern
from nmt.tokens.markup.terms import BEGIN, END, Glossary, linked_words, uses
from tests.support import load_config
from tools.demo_corpus import sentence_pairs

A, B, C = SINGLE[:3]
KINDS = (
    "%s %5.2f %-10ld %(name)s %2$s %% %<PRIu64> %1 %@ {} {0} {name!r:>8} {a.b[0]} ${x} {{x}} $HOME "
    "<br/> &amp; &#160; https://example.org/a?b=1&c=2 www.example.org --dry-run"
).split() + ['<a href="x y">', "{{ user.name }}"]


@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_is_found_whole(kind):
    assert Protected(f"Open ({kind}), then stop.").placeholders == [kind]


@pytest.mark.parametrize(
    "text",
    [
        "So--and -- on",
        "50% done",
        "100%ige Wolle",
        "a < b > c",
        "R & D; more",
        "5 $ or $5",
        "{ a b }",
        "%50",
    ],
)
def test_plain_text_is_left_alone(text):
    assert Protected(text).masked == text


@pytest.mark.parametrize(
    ("source", "output", "restored"),
    [
        ("%(a)s likes %(b)s", f"{B} gefällt {A}", "%(b)s gefällt %(a)s"),
        ("%s has %d", f"{B} hat {A}", "%s hat %d"),  # swapped, they would crash
        ("{} of {} by {x}", f"{C}: {B} von {A}", "{x}: {} von {}"),
        ("Open %s", f"{A} öffnen {A} {B}", "%s öffnen"),
        ("Open %s", "%d öffnen 100 %", "öffnen 100 %s"),
        ("Open %(name)s now", "Jetzt %(Namen)s öffnen", "Jetzt %(name)s öffnen"),
        ("Cannot open “%s”.", "Kann nicht öffnen „“.", "Kann nicht öffnen „%s“."),
        ("%s: no such file", ": keine Datei", "%s: keine Datei"),
        ("<b>Save</b>", "Speichern", "<b>Speichern</b>"),
        ("<b>a</b> b", f"{CLOSING[0]}x{OPENING[0]} y", "<b>x</b> y"),
        (
            "<b>a</b> <i>b</i>",
            "{1}y{3} {0}x{2}".format(*OPENING[:2], *CLOSING),
            "<i>y</i> <b>x</b>",
        ),
        ("See http://a.org now", f"Siehe {A}jetzt", "Siehe http://a.org jetzt"),
        ("5% off", "%5 indirim", "%5 indirim"),
        ("No codes", f"Keine {A} Codes", "Keine Codes"),
        (f"A {B} b", f"X {A} y", f"X {B} y"),  # the user's own character of private use
    ],
)
def test_what_the_model_wrote_is_mended(source, output, restored):
    assert Protected(source).restored(output) == restored


words = st.sampled_from(["a", "Datei", "öffnen", ".", ":", "„", " "])
nested = st.recursive(
    words | st.sampled_from(["%s ", "%d ", "%(n)s", "{}", "{x}", "&amp;", "<br/>"]),
    lambda inner: st.tuples(st.sampled_from("bi"), st.lists(inner).map("".join)).map(
        lambda tag: f"<{tag[0]}>{tag[1]}</{tag[0]}>"
    ),
)
noise = words | st.sampled_from([*MARKERS, *"%{}<>&", "%s", "</b>", "<u>", "{y}", "%(m)s"])


@pytest.mark.parametrize("examples", [120, pytest.param(1000, marks=pytest.mark.slow)])
def test_any_output_keeps_every_placeholder(examples):
    check = given(st.lists(nested, min_size=1).map("".join), st.lists(noise).map("".join))
    settings(max_examples=examples)(check(assert_keeps_every_placeholder))()
    assert_keeps_every_placeholder("%s " * 40, "x")


def assert_keeps_every_placeholder(source, output):
    result = Protected(source).restored(output)
    pattern = r"%[sd]|%\(\w\)s|\{\w?\}|&amp;|</?\w+/?>"
    wanted, found = re.findall(pattern, source), re.findall(pattern, result)
    assert Counter(wanted) == Counter(found)
    by_position = [[p for p in side if p in ("%s", "%d", "{}")] for side in (wanted, found)]
    assert by_position[0] == by_position[1]
    if "<" in source:
        ElementTree.fromstring(f"<r>{result}</r>")
    assert not set(result) & set(MARKERS)


@pytest.mark.parametrize(
    "broken", ["%d in %s <b>x</b>", "%s %d </b>x<b>", "%s %d x", "%s %d %d <b>x</b>"]
)
def test_a_broken_translation_is_not_intact(broken):
    assert is_intact("%s %d <b>x</b>", "<b>%s</b> hat %d")
    assert not is_intact("%s %d <b>x</b>", broken)


def pattern_of(source, target, unlearned, tags=()):
    return carried_pattern(frozenset(source), frozenset(target), unlearned, frozenset(tags))


CARRIED = pattern_of("A,()/='éжуке字ก\u0e4d\u0e32\\å", "öÄµ…×", "\\åÄ<", [">>de<<"])


@pytest.mark.parametrize(
    ("line", "carried"),
    [
        ("Café Öl öl µTP… Bjørn, ‰ 2x3", ["Öl", "µ", "Bjørn", "‰"]),
        (">>de<< _By Håkon, a \\ and x^2", ["Håkon", "\\", "^"]),
        ("жук жуй, Tiếng Việt or محمد علي", ["жуй", "Tiếng Việt", "محمد علي"]),
        ("字 中文字 in ไทย \ue001", ["中文", "ไทย", "\ue001"]),
        ("%sø {0}中 \uff76 a\u0328", ["%s", "ø", "{0}", "中", "\uff76", "a\u0328"]),
        ("Café \u1ffd or \u0384", ["\u1ffd", "\u0384"]),  # accents that stand alone
        ("ax\u0301, e\u0302", ["ax\u0301", "e\u0302"]),  # they make no known letter
        ("Open \u2068A\u2069, \x92", ["\u2068", "\u2069", "\x92"]),
        ("👩\u200d💻 or می\u200cرود", ["👩\u200d💻", "می\u200cرود"]),
        ("Cafe\u0301 字\uff0c\uff21 ก\u0e33\u00a0a\u200bb", []),  # a tokenizer respells these
    ],
)
def test_what_a_model_would_spoil_is_carried_but_not_a_sources_own_letters(line, carried):
    protected = Protected(line, carried=CARRIED)
    assert protected.placeholders == carried
    assert all(text in protected.restored("nichts") for text in carried)


@settings(max_examples=200)
@given(
    st.lists(noise | st.sampled_from("ø中\\"), min_size=1).map("".join),
    st.lists(noise).map("".join),
)
def test_any_output_keeps_what_is_carried(source, output):
    result = Markup((), carried=CARRIED).restored(output, source)
    assert is_intact(source, result) and all(result.count(c) >= source.count(c) for c in "ø中\\")


@pytest.mark.parametrize("carried", [None, pattern_of(">:", "", "<")])
def test_words_in_angle_brackets_may_become_one_word(carried):
    markup, source = Markup((), carried=carried), "Usage: cmd <some file>"
    output = markup.source(source).replace("Usage", "Aufruf").replace("some file", "Datei")
    assert markup.restored(output, source) == "Aufruf: cmd <Datei>"
    assert is_intact(source, "Aufruf: cmd <Datei>") and not is_intact("A file", "Eine <Datei>")


def test_a_model_may_write_more_of_what_is_carried():
    assert Protected("Change 2x3", carried=CARRIED).restored("Ändere 2×3") == "Ändere 2×3"


def test_a_term_that_the_model_cannot_write_is_carried():
    terms = {"(C)": "©", "Malmo": "Malmø", "Århus": "Aarhus", "file": "Datei"}
    markup = Markup((), Glossary(terms.items()), CARRIED)
    line = markup.with_carried_terms("File (C) Malmo, Århus <a b='Malmo'>")
    assert line == "File © Malmø, Aarhus <a b='Malmo'>"
    assert markup.restored(f"Datei {A} {B}, Aarhus", line) == "Datei © Malmø, Aarhus <a b='Malmo'>"


def test_a_letter_that_the_model_takes_for_a_marker_is_not_lost():
    markup = Markup(())
    assert markup.source("Press X to close %s") == f"Press X to close {B}"
    assert markup.restored(f"{A} schließt {B}", "Press X to close %s") == "X schließt %s"
    assert markup.restored(f"Die {A}-Achse", "The X axis") == "Die X-Achse"
    assert markup.restored(f"Die Achse {B}", "The X axis") == "Die Achse"
    assert markup.restored(f"{B} und {A}-Wert", "y and x value") == "y und x-Wert"
    crowded = "XYZQWKVJHGFD %s %d"
    assert markup.restored(markup.source(crowded), crowded) == crowded


def test_a_users_pattern_is_protected_too():
    data = load_config([], {"data.placeholders": [r"\[\[\w+\]\]", "(?i)acme"]}).data
    markup = Markup(data.placeholder_patterns)
    assert markup.source("Acme [[x]] %s") == f"{A} {B} {C}"
    with pytest.raises(UserError, match=r"data.placeholders: '\(' is not a regular"):
        load_config([], {"data.placeholders": "("})


def test_training_masks_only_what_both_sides_have():
    teach = Markup(()).pair_rewriter([])
    assert teach("%(a)s in {b} <file>", "{b} hat %(a)s <Datei>") == (
        f"{A} in {B} <file>",
        f"{B} hat {A} <Datei>",
    )


@pytest.mark.parametrize(
    ("source", "seen", "output", "restored"),
    [
        ("Du_plicate", "Duplicate", "Duplizieren", "Du_plizieren"),
        ("Save _As...", "Save As...", "Daten anders sichern", "Daten _anders sichern"),
        ("&Open", "Open", "Ö&ffnen", "&Öffnen"),
        ("_Open...", "Open...", "打开...", "打开(_O)..."),
        ("_Open www.a.org", f"Open {A}", f"打开 {A}", "打开 www.a.org (_O)"),
        ("_Open", "Open", "Открыть", "_Открыть"),
        ("Call _exit", "Call exit", "Ein Aufruf von exit", "Ein Aufruf von _exit"),
        ("&Find && %(a)s", f"Find && {A}", f"{A} && Suchen", "%(a)s && &Suchen"),
        ("_Send %s", f"Send {A}", f"{A} mailen", "%s _mailen"),
        ("&Stop it", "Stop it", "Stopp; es", "Stopp; &es"),  # `&Stopp;` would be an entity
        ("<b>_Bold</b>", f"{OPENING[0]}Bold{CLOSING[0]}", "Fett", "<b>_Fett</b>"),
    ],
)
def test_an_access_key_is_hidden_from_the_model_and_comes_back(source, seen, output, restored):
    markup = Markup(())
    assert markup.source(source) == seen and markup.restored(output, source) == restored
    assert markup.pair_rewriter([])(source, restored) == (seen, markup.target(source, restored))
    assert not set("_&") & set(markup.target(source, restored).replace("&&", ""))


@pytest.mark.parametrize(
    "text",
    ["Bad size_t", "Set GTK_THEME", "R&D", "Page_Up", "An _odd_ one", "See __init__", "_exit died"],
)
def test_a_name_has_no_access_key(text):
    assert Markup(()).source(text) == Markup(()).restored(text, text) == text


@settings(max_examples=200)
@given(st.lists(noise | st.sampled_from(["_", "&", ";", "$", "s"])).map("".join))
def test_any_output_gets_one_access_key_beside_its_placeholders(output):
    for source in ("_Send %s to {x}", "<b>&Send</b> $HOME"):
        result = Markup(()).restored(output, source)
        sign = "_" if "_" in source else "&"
        assert is_intact(source, result)
        _, key_and_rest = result.replace(sign * 2, "").split(sign)
        assert key_and_rest[0].isalnum()


def read(tmp_path, name, text, **keys):
    (tmp_path / name).write_text(text)
    keys |= {"train_file": str(tmp_path / name), "source_language": "en", "target_language": "de"}
    data = DataConfig.parse(keys)
    return ParallelText(data.train_texts[0], data)


def test_inline_codes_are_kept_only_when_they_are_protected(tmp_path):
    tmx = """<tmx><body><tu>
    <tuv xml:lang="en"><seg><bpt i="1" x="1">{\\b </bpt>Save<ept i="1">}</ept> <ph x="2">%s</ph><ph x="3"/></seg></tuv>
    <tuv xml:lang="de"><seg><ph x="2">%s</ph><ph x="3"/> <bpt i="7" x="1">{\\b </bpt>sichern<ept i="7">}</ept></seg></tuv>
    </tu></body></tmx>"""  # noqa: E501
    plain, kept = read(tmp_path, "a.tmx", tmx), read(tmp_path, "a.tmx", tmx, placeholders=True)
    assert next(iter(plain))[:2] == ("Save", "sichern") and plain.identity != kept.identity
    assert next(iter(kept))[:2] == ("<g1>Save</g1> %s<x3/>", "%s<x3/> <g1>sichern</g1>")
    xliff = """<xliff version="2.0" srcLang="en" trgLang="de"><file><unit>
    <originalData><data id="d">{n}</data></originalData><segment>
    <source><pc id="1">Go</pc> <ph id="2" dataRef="d"/></source>
    <target><ph id="2" dataRef="d"/> <pc id="1">los</pc></target></segment></unit></file></xliff>"""
    (pair,) = read(tmp_path, "a.xlf", xliff, placeholders=True)
    assert pair[:2] == ("<g1>Go</g1> {n}", "{n} <g1>los</g1>")


def test_terms_are_found_by_whole_words_and_the_longest_wins():
    terms = {"file": "Datei", "file system": "Dateisystem", "IT": "EDV", "文件": "file"}
    glossary, line = Glossary(terms.items()), "It profiles _Files, IT, a File system; 打开文件夹"
    found = [line[hit.start : hit.stop] for hit in glossary.hits(line)]
    assert found == ["Files", "IT", "File system", "文件"]
    assert not list(glossary.hits("--all-files, file_name, MAX_FILE, file.txt"))
    assert len(list(glossary.hits("A file.Files, file-based, file/IT"))) == 5
    assert uses("Zwei Te_xtdateien", "Datei") and uses("die großen Häuser", "große Häuser")
    assert not uses("Kabel", "ab") and uses("Ab hier", "ab") and not uses("Daten", "Datei")


def test_a_term_may_be_a_name_but_no_part_of_one():
    glossary = Glossary([("Node.js", "Node.js"), ("file_name", "Dateiname"), ("js", "JS")])
    line = "Node.js takes file_name, not my_file_name or app.js"
    assert [line[hit.start : hit.stop] for hit in glossary.hits(line)] == ["Node.js", "file_name"]


def test_a_term_gives_way_to_its_translation_and_keeps_its_number():
    markup = Markup((), Glossary([("box", "Kiste"), ("files", "Dateien")]))
    given = f"{BEGIN} Dateien{END} in {BEGIN} Kiste{END}s"
    assert markup.source("F_iles in boxes") == given


def test_a_whole_document_in_one_pair_leaves_room_for_the_terms_of_the_rest():
    pairs, document = sentence_pairs(200), " ".join(f"word{n}" for n in range(1100))
    assert list(linked_words([(document, document), *pairs])) == list(linked_words(pairs))


@pytest.mark.parametrize(("copies", "least", "most"), [(False, 0.3, 0.6), (True, 0.015, 0.045)])
def test_training_gives_only_terms_that_the_translator_used(copies, least, most):
    pairs = sentence_pairs(1200)
    assert ("teachers", "Lehrer") in linked_words(pairs)
    teach = Markup(None, Glossary([("dog", "Hund"), ("cat", "Mieze")])).pair_rewriter(pairs, copies)
    taught = [teach(*pair) for pair in pairs]
    hints = [re.findall(f"{BEGIN} (.*?){END}", source) for source, _ in taught]
    assert least < sum(map(bool, hints)) / len(pairs) < most
    assert all(
        h.lower() in t.lower() for own, (_, t) in zip(hints, pairs, strict=True) for h in own
    )
    assert {"Hund"} < {hint for own in hints for hint in own}
    assert [target for _, target in taught] == [target for _, target in pairs]


TBX = {
    "2": """<?xml version="1.0"?><martif type="TBX" xml:lang="en-US"><text><body><termEntry>
    <langSet xml:lang="en-US"><tig><term>folder</term></tig></langSet>
    <langSet xml:lang="de-DE"><ntig><termGrp><term>Mappe</term>
    <termNote type="administrativeStatus">deprecatedTerm-admn-sts</termNote></termGrp></ntig>
    <tig><term>Verzeichnis</term></tig>
    <tig><term>Ordner</term><termNote type="administrativeStatus">preferredTerm-admn-sts</termNote>
    </tig></langSet></termEntry></body></text></martif>""",
    "3": """<tbx xmlns="urn:iso:std:iso:30042:ed-2" xml:lang="en"><text><body><conceptEntry>
    <langSec xml:lang="de"><termSec><term>Ordner</term></termSec>
    <termSec><term>Verzeichnis</term></termSec></langSec>
    <langSec xml:lang="en"><termSec><term>folder</term></termSec></langSec>
    </conceptEntry></body></text></tbx>""",
}


@pytest.mark.parametrize("text", [*TBX.values(), "de;en\nOrdner;folder\nVerzeichnis;folder\n"])
def test_a_glossary_is_read_from_tbx_or_a_table(tmp_path, text):
    (path := tmp_path / ("terms.tbx" if "<" in text else "terms.csv")).write_text(text)
    keys = {"glossary": str(path), "source_language": "en", "target_language": "de"}
    terms = read_glossary(DataConfig.parse(keys)).terms
    assert terms == [("folder", "Ordner"), ("folder", "Verzeichnis")]
    with pytest.raises(UserError, match="source_language and data.target_language"):
        read_glossary(DataConfig.parse(keys | {"target_language": "fr"}))
