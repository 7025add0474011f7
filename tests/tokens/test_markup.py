import re

import pytest

from nmt.config.data import DataConfig
from nmt.corpus.pairs import ParallelText
from nmt.errors import UserError
from nmt.tokens.markup.line_format import LineFormat
from nmt.tokens.markup.markup import Markup
from nmt.tokens.markup.masking import Masked
from nmt.tokens.markup.settings import read_glossary
from nmt.tokens.markup.terms import BEGIN, END, Glossary, linked_words, uses
from tools.demo_corpus import sentence_pairs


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
    assert markup.with_terms(markup.masked("F_iles in boxes", "")[0]) == given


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


@pytest.mark.parametrize(
    ("term", "using", "lacking"),
    [
        ("ملف", ["افتح الملف", "وبالملف", "للملفات", "ملفًا", "المِلَفّ"], ["الملعب"]),
        ("بت", ["البت"], ["ثابت", "بتاريخ"]),
        ("نظام ملفات", ["نظام الملفات"], ["نظام كل الملفات"]),
        ("דף", ["בדף", "והדפים"], ["מרדף", "דפדפנים"]),
        ("파일", ["파일을", "첨부파일입니다"], ["파이"]),
        ("文件", ["打开文件夹"], ["文本"]),
        ("ไฟล์", ["เปิดไฟล์นี้"], ["ไฟ"]),
        ("キー", ["ショートカットキーを"], ["キス"]),
        ("ID", ["ユーザーIDを", "用户ID", "ID를", "الـID", "รหัสIDนี้"], ["Video", "idée"]),
    ],
)
def test_a_short_term_is_found_as_its_script_joins_words(term, using, lacking):
    assert [text for text in using + lacking if uses(text, term)] == using


def test_a_long_vowel_in_japanese_does_not_join_the_next_word():
    glossary = Glossary([("ユーザー", "user"), ("ID", "ID")])
    assert [hit.preferred for hit in glossary.hits("ユーザーID")] == ["user", "ID"]


@pytest.mark.parametrize(
    ("line", "seen"),
    [
        ("It&#39;s a caf&eacute;", "It's a café"),
        ('<a title="caf&eacute;">Caf&eacute;</a> &amp; %s', "Café X Y"),
    ],
)
def test_training_and_translating_see_an_entity_as_its_character(line, seen):
    markup = Markup((), Glossary([("café", "Café")]), uses_letters=True)
    assert Masked(LineFormat(line, ()).text, uses_letters=True).text == seen
    assert markup.masked(line, line) == (seen, seen)
    assert len(markup.terms(line)) == 1
    assert Markup().masked(line, line) == (line, line)
