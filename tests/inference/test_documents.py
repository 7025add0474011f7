import shutil
import subprocess
from pathlib import Path

import polib
import pytest
from lxml import etree

from nmt.errors import UserError
from nmt.inference.catalogs import open_document
from nmt.inference.catalogs.entries import translate_by_line
from nmt.inference.pipeline import Translation
from tests.corpus.formats import read, xliff_1, xliff_2

CASES = Path(__file__).parents[1] / "cases"
CATALOG = r"""# A comment that stays.
msgid ""
msgstr ""
"Language: ru\n"
"Content-Type: text/plain; charset=KOI8-R\n"
"Plural-Forms: nplurals=3; plural=(n%10==1 && n%100!=11 ? 0 : n%10>=2 && n%10<=4 && "
"(n%100<10 || n%100>=20) ? 1 : 2);\n"

msgid   "Done\a"
msgstr ""
"Гото"
"во\a"

#: a.c:1
#, c-format
msgid ""
"  Open \"%s\", which is\n"
"wrapped.\n"
"Name:\tvalue\n"
msgstr ""
msgctxt "menu"
msgid "One file"
msgid_plural "%d files"
msgstr[0] ""
msgstr[1] ""

#, fuzzy
msgid "Guess"
msgstr "Догадка"

#~ msgid "Old"
#~ msgstr ""
"""


def shout(lines):
    return [f"{line}!é" for line in lines]


def filled(tmp_path, name, content, translate=shout):
    """Each line's confidence is the number of its source's characters, in percent."""

    def results(lines):
        texts = zip(lines, translate(lines), strict=True)
        return [Translation(text, 0, min(len(line) / 100, 1)) for line, text in texts]

    (tmp_path / name).write_bytes(content)
    document = open_document(str(tmp_path / name))
    translators = dict.fromkeys(document.directions, results)
    (path := tmp_path / f"out-{name}").write_bytes(document.translated(translators))
    return path


@pytest.mark.parametrize("end", ["\n", "\r\n"])
def test_a_catalog_changes_only_where_it_was_untranslated(tmp_path, end):
    path = filled(tmp_path, "ru.po", CATALOG.replace("\n", end).encode("koi8-r"))
    text = path.read_bytes().decode().replace(end, "\n")
    assert text.startswith(CATALOG[: CATALOG.index("#: a.c:1")].replace("KOI8-R", "UTF-8"))
    assert text.endswith(CATALOG[CATALOG.index("\n#, fuzzy") :])
    _, opened, plural, *_ = polib.pofile(str(path))
    assert opened.msgstr == '  Open "%s", which is wrapped.!é\nName:!é\tvalue!é\n'
    assert opened.flags == ["fuzzy", "c-format"] and plural.fuzzy
    assert (opened.tcomment, plural.tcomment) == ("nmt confidence: 0.05", "nmt confidence: 0.08")
    assert plural.msgstr_plural == dict.fromkeys(range(3), "%d files!é")  # 21 takes the first
    if shutil.which("msgfmt"):
        subprocess.run(
            ["msgfmt", "--check", "--use-fuzzy", "-o", tmp_path / "mo", path], check=True
        )


def test_a_large_catalog_is_filled_in_the_right_places(tmp_path):
    def entry(number, flag, text):
        return f'#: a.c:{number}\n{flag}msgid "{"word " * 200}{number}"\nmsgstr "{text}"\n\n'

    before = "".join(entry(n, "", "" if n % 3 else "done") for n in range(500))
    note = "# nmt confidence: 1.00\n"
    after = "".join(
        note + entry(n, "#, fuzzy\n", n) if n % 3 else entry(n, "", "done") for n in range(500)
    )
    path = filled(tmp_path, "a.po", before.encode(), lambda lines: [s.split()[-1] for s in lines])
    assert path.read_text() == after


def test_an_entry_that_ends_before_its_msgstr_gets_one(tmp_path):
    path = filled(tmp_path, "a.po", b'msgid "a"')
    assert path.read_text() == '# nmt confidence: 0.01\n#, fuzzy\nmsgid "a"\nmsgstr "a!é"\n'


def test_an_entry_that_is_filled_again_has_its_own_comments_and_one_confidence(tmp_path):
    entry = '\ufeff# nmt confidence: 0.99\n# Keep it short.\n#. A verb\nmsgid "ab"\nmsgstr ""\n'
    text = filled(tmp_path, "a.po", entry.encode()).read_text()
    assert text.startswith("# Keep it short.\n# nmt confidence: 0.02\n#. A verb\n#, fuzzy\n")


def test_a_plural_entry_gets_the_forms_that_it_lacks(tmp_path):
    entry = 'msgid "A file"\nmsgid_plural "Files"\nmsgstr[0] "Datei"\nmsgstr[1] ""\n'
    (found,) = polib.pofile(str(filled(tmp_path, "a.po", entry.encode())))
    assert found.fuzzy and found.msgstr_plural == {0: "Datei", 1: "Files!é"}
    unknown_forms = entry + 'msgstr[2] "Dateien"\n'  # filling two forms would lose the third
    assert filled(tmp_path, "b.po", unknown_forms.encode()).read_text() == unknown_forms


def test_a_template_gets_two_forms(tmp_path):
    template = b'msgid "A file"\nmsgid_plural "Files"\nmsgstr[0] ""\nmsgstr[1] ""'
    (entry,) = polib.pofile(str(filled(tmp_path, "a.pot", template)))
    assert entry.msgstr_plural == {0: "A file!é", 1: "Files!é"}


VERSION_1 = b"""<?xml version="1.0"?><!-- stays -->
<xliff xmlns="urn:oasis:names:tc:xliff:document:1.2" xmlns:t="urn:tool" version="1.2">
<file source-language="en" target-language="de"><body>
<trans-unit id="1" t:x="y"><source>a <g id="1">b <x id="2"/></g> <ph id="3">&lt;q</ph></source>
<note>n</note></trans-unit>
<trans-unit id="2"><source>Done</source><target state="final">Fertig</target></trans-unit>
<group translate="no"><trans-unit id="3"><source>Code</source></trans-unit></group>
<trans-unit id="4"><source>Copy</source><target state="new">Copy</target></trans-unit>
<trans-unit id="5"><source>A. B.</source>
<seg-source><mrk mtype="seg" mid="1">A.</mrk> <mrk mtype="seg" mid="2">B.</mrk></seg-source>
</trans-unit></body></file></xliff>"""
VERSION_2 = b"""<xliff xmlns="urn:oasis:names:tc:xliff:document:2.0" version="2.0" srcLang="en"
trgLang="de"><file id="f"><unit id="1">
<segment><source><pc id="1">a</pc> &amp; <sc id="2"/>b<ec startRef="2"/></source></segment>
<segment state="final"><source>Done</source><target>Fertig</target></segment>
</unit></file></xliff>"""


def test_xliff_1_gets_its_codes_back(tmp_path):
    path = filled(tmp_path, "a.xlf", VERSION_1)
    text, targets = path.read_text(), list(etree.parse(path).iter("{*}target"))
    assert "<!-- stays -->" in text and 't:x="y"' in text and "</target>\n<note>" in text
    assert [target.get("state")[:5] for target in targets] == ["needs", "final", "needs", "needs"]
    assert [code.get("id") for code in targets[0].iterdescendants()] == ["1", "2", "3"]
    assert targets[0][0][0].get("id") == "2" and targets[0][1].text == "<q"
    assert ["".join(target.itertext()) for target in targets[1:]] == [
        "Fertig",
        "Copy!é",
        "A.!é B.!é",
    ]
    assert read(path) == [("Done", "Fertig")]  # nothing learns from what nobody has reviewed
    assert filled(tmp_path, "again.xlf", path.read_bytes()).read_text() == text


def test_xliff_2_follows_the_models_order(tmp_path):
    def swap(lines):
        return [" <&> ".join(reversed(line.split(" & "))) for line in lines]

    path = filled(tmp_path, "a.xlf", VERSION_2, swap)
    moved = '<sc id="2"/>b<ec startRef="2"/> &lt;&amp;&gt; <pc id="1">a</pc>'
    assert f"<target>{moved}</target>" in path.read_text()
    assert read(path) == [("Done", "Fertig")]


def notes_of(path):
    return [note.text for note in etree.parse(path).iter("{*}note")]


def test_xliff_1_has_a_note_for_each_filled_target_or_sentence(tmp_path):
    path = filled(tmp_path, "a.xlf", VERSION_1)
    sentences = [f"segment {mid}, nmt confidence: 0.02" for mid in (1, 2)]
    assert notes_of(path) == ["n", "nmt confidence: 0.36", "nmt confidence: 0.04", *sentences]
    assert '</target><note from="nmt" annotates="target">nmt' in path.read_text()
    emptied = path.read_text().replace("Copy!é", "").replace(">Copy<", ">Copy it<")
    again = notes_of(filled(tmp_path, "b.xlf", emptied.encode()))
    assert again[2:] == ["nmt confidence: 0.07", *sentences]


def test_xliff_2_has_its_notes_where_the_schema_wants_them(tmp_path):
    units = b"""<unit id="2"><m:metadata xmlns:m="urn:m"/><originalData/>
    <segment id="s"><source>a</source></segment><segment><source>bc</source></segment></unit>
    <unit id="3"><notes><note>n</note></notes><segment><source>def</source></segment></unit>"""
    path = filled(tmp_path, "a.xlf", VERSION_2.replace(b"</file>", units + b"</file>"))
    _, second, third = etree.parse(path).iter("{urn:oasis:names:tc:xliff:document:2.0}unit")
    names = [etree.QName(child).localname for child in second]
    assert names == ["metadata", "notes", "originalData", "segment", "segment"]
    assert [note.text for note in (*second[1], *third[0])] == [
        "segment s, nmt confidence: 0.01",
        "segment 2, nmt confidence: 0.02",
        "n",
        "nmt confidence: 0.03",
    ]
    assert '<notes><note category="nmt" appliesTo="target">' in path.read_text()


def test_plain_text_is_no_document_and_a_broken_one_is_refused(tmp_path):
    (tmp_path / "a.txt").write_text("<b>Bold</b> text\n")
    assert open_document(str(tmp_path / "a.txt")) is None
    for name, content in (("a.xlf", VERSION_2[:-9]), ("a.po", b'msgid "a\nmsgstr ""\n')):
        with pytest.raises(UserError, match="broken"):
            filled(tmp_path, name, content)


def targets_of(path):
    return ["".join(target.itertext()) for target in etree.parse(path).iter("{*}target")]


def test_a_sentence_that_wraps_onto_an_indented_line_is_one(tmp_path):
    path = filled(tmp_path, "a.xlf", (CASES / "angular.xlf").read_bytes())
    assert targets_of(path)[2:] == ["Please switch the kettle off before you clean it.!é"] * 2


@pytest.mark.parametrize(
    ("source", "where_default", "where_preserved"),
    [
        ("Ask\n    John <x/>\n\ttoday", "Ask John  today*", "Ask*\n    John *\n\ttoday*"),
        ("Switch it\n    off", "Switch it off*", None),
        ("Name\nAddress", "Name*\nAddress*", None),
        ("\n  One\n\n  two\n", "\n  One*\n\n  two*\n", None),
        ("Pick:\n  red\n  green", "Pick: red green*", "Pick:*\n  red*\n  green*"),
        ("Use a\n  or: b\n   c  see", "Use a or: b c  see*", "Use a*\n  or: b*\n   c  see*"),
        (
            "Hi!\n{n, plural,\n\tone {A cup}\n=2\t{Two\nCups}\n}",
            "Hi!*\n{n, plural, one {A cup} =2 {Two Cups} }*",
            None,
        ),
    ],
)
def test_line_breaks_follow_xml_space(tmp_path, source, where_default, where_preserved):
    unit = f"<trans-unit><source>{source}</source></trans-unit>"
    undone = unit.replace("<source>", '<source xml:space="default">')
    job = xliff_1(body=f'{unit}<group xml:space="preserve">{unit}{undone}</group>')
    path = filled(tmp_path, "a.xlf", job.encode(), lambda lines: [f"{line}*" for line in lines])
    assert targets_of(path) == [where_default, where_preserved or where_default, where_default]


@pytest.mark.parametrize(
    ("text", "count"),
    [
        ("milk\neggs\nbread", 3),
        ("Commands:\nstart it\nstop it", 3),
        ("Name: %s\nsize: %d", 2),
        ("Pick one\na) tea\nb) milk", 3),
        ("a - take this file and all the later files\nd - drop it", 2),
        ("status    - show the paths that have changed\nquit      - stop", 2),
        ("it is off,\nand cold", 1),
        ("it is now\nswitched off.", 1),
        ("Switch it\noff before\nyou go", 1),
        ("the kettle could not be switched off in the\nroom: %s", 1),
    ],
)
def test_a_list_in_lower_case_is_no_wrapped_sentence(text, count):
    ((found, _),) = translate_by_line([text], lambda lines: [Translation(s, 0, 1) for s in lines])
    assert found == (text if count > 1 else text.replace("\n", " "))


@pytest.mark.parametrize(
    ("source", "seen"),
    [
        ('<x id="START_LINK_1"/>a<x id="CLOSE_LINK"/>', "<nmt:0>a</nmt:0>"),
        ('<x id="1" equiv-text="&lt;b>"/>a<ph id="2">&lt;/b></ph>', "<nmt:0>a</nmt:0>"),
        (
            '<x id="START_A"/>a<x id="START_A"/>b<x id="CLOSE_A"/><x id="CLOSE_A"/>',
            "<nmt:0>a<nmt:1>b</nmt:1></nmt:0>",
        ),
        ('<x id="START_LINK"/>a<x id="INTERPOLATION"/>', "<nmt:0/>a<nmt:1/>"),
        ('a <x id="START_I"/><x id="CLOSE_I"/>', "a <nmt:0/><nmt:1/>"),
        ('a<x id="1" ctype="lb"/>b<ph id="2">&amp;nbsp;</ph>c', "a<nmt:br0/>b<nmt:point1/>c"),
    ],
)
def test_a_lone_code_is_taken_for_the_markup_that_it_stands_for(tmp_path, source, seen):
    job, lines = xliff_1(body=f"<trans-unit><source>{source}</source></trans-unit>"), []
    path = filled(tmp_path, "a.xlf", job.encode(), lambda own: lines.extend(own) or own)
    sides = etree.parse(path).iter("{*}source", "{*}target")
    before, after = ([etree.tostring(code) for code in side] for side in sides)
    assert lines == [seen] and before == after


def test_xliff_2_says_in_its_unit_what_a_code_stands_for(tmp_path):
    data = '<originalData><data id="d">&lt;br/></data></originalData>'
    unit = f'<unit>{data}<segment><source>a<ph id="1" dataRef="d"/>b</source></segment></unit>'
    lines = []
    filled(tmp_path, "a.xlf", xliff_2(body=unit).encode(), lambda own: lines.extend(own) or own)
    assert lines == ["a<nmt:br0/>b"]


def test_a_locked_trados_segment_is_left_alone(tmp_path):
    path = filled(tmp_path, "a.sdlxliff", (CASES / "locked.sdlxliff").read_bytes())
    before, after = (etree.tostring(etree.parse(own)) for own in (CASES / "locked.sdlxliff", path))
    assert before == after


def test_only_open_segments_are_filled_and_each_tool_sees_them_as_drafts(tmp_path):
    body = """<group xmlns:mq="MQXliff" xmlns:m="http://www.memsource.com/mxlf/2.0"
      xmlns:sdl="http://sdl.com/FileTypes/SdlXliff/1.0">
    <trans-unit mq:locked="locked"><source>a</source><target/></trans-unit>
    <trans-unit m:locked="true"><source>b</source><target/></trans-unit>
    <trans-unit approved="yes"><source>c</source><target/></trans-unit>
    <trans-unit><source>d</source><target state="final"/></trans-unit>
    <trans-unit mq:status="ManuallyConfirmed"><source>e</source><target/></trans-unit>
    <trans-unit m:locked="false" m:confirmed="1"><source>f</source><target/></trans-unit>
    <trans-unit><source>ghi</source><seg-source><mrk mtype="seg" mid="1_x0020_a">g</mrk>
      <mrk mtype="seg" mid="2">h</mrk><mrk mtype="seg" mid="3">i</mrk></seg-source>
      <target><mrk mtype="seg" mid="1_x0020_a"/><mrk mtype="seg" mid="2"/><mrk mtype="seg"
      mid="3">I</mrk></target><sdl:seg-defs><sdl:seg id="1 a" locked="true"/><sdl:seg id="2"/>
      <sdl:seg id="3" conf="Translated"/></sdl:seg-defs></trans-unit></group>"""
    path = filled(tmp_path, "a.xlf", xliff_1(body=body).encode())
    assert targets_of(path) == ["", "", "", "", "e!é", "f!é", "h!éI"]
    assert '<sdl:seg id="2" conf="Draft" origin="mt"/>' in path.read_text()
    assert read(path) == [("i", "I")]


def test_octal_and_hexadecimal_escapes_are_characters(tmp_path):
    msgid = r'"\033[1mCaf\303"' + "\n" + r'"\251\x21\a \\033 \42x\42\012End"'
    seen = []
    catalog = f'msgid {msgid}\nmsgstr ""\n\nmsgid "b"\nmsgstr "\\xc3\\xa4"\n'
    path = filled(tmp_path, "a.po", catalog.encode(), lambda lines: seen.extend(lines) or lines)
    assert seen == ['\x1b[1mCafé!\a \\033 "x"', "End"]
    assert r'msgstr "\033[1mCafé!\a \\033 \"x\"\nEnd"' in path.read_text()
    assert read(path) == [("b", "ä")]


def test_a_character_that_xml_forbids_stays_and_is_translated_as_a_space(tmp_path):
    done = '<trans-unit id="a&#x1;"><source>a&#xB;b</source><target>c&#x1F;d</target></trans-unit>'
    job = xliff_1(body=f"{done}<trans-unit><source>Open the&#11;lid</source></trans-unit>")
    text = filled(tmp_path, "a.xlf", job.encode()).read_text()
    assert done in text and "Open the&#xB;lid</source>" in text and ">Open the lid!é<" in text
