"""Finding a line's codes, hiding them from the model, and mending whatever it writes."""

import re
from collections import Counter
from xml.etree import ElementTree

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nmt.corpus.placeholder_syntax import is_intact
from nmt.errors import UserError
from nmt.inference.projection import Projection
from nmt.tokens.markup.codes import coded
from nmt.tokens.markup.line_format import LineFormat
from nmt.tokens.markup.markup import Markup
from nmt.tokens.markup.masking import MARKERS, Masked
from nmt.tokens.markup.symbols import carried_pattern
from nmt.tokens.markup.terms import Glossary
from tests.support import load_config

A, B, C = MARKERS[:3]
KINDS = (
    "%s %5.2f %-10ld %(name)s %2$s %% %<PRIu64> %1 %@ {} {0} {name!r:>8} {a.b[0]} ${x} {{x}} $HOME "
    "<br/> &amp; &#160; https://example.org/a?b=1&c=2 www.example.org --dry-run %1$,d %,.2f %(d "
    "%1$tY %TH %<d %I64d %Id %'d %*.*f %2$*1$d %<name>s %{x} #{x} %PATH% %#@name@ %1$#@name@ $1 "
    "{0:>{width}} {:{a}.{b}f} {0,-8:C} {0,number,#.##} {{{x}}} $(CC) $t(key) $USER$ <1> <file> "
    "%.f %ws %[1]s %L1 %arg {user-name} C:\\new\\a.txt \\n ann@example.org \x1b[1;31m \a"
).split() + ["% d", "% 5.1f", '<a href="x>y">', "{{ user.name }}", "{ $name }", "`rm -r a`"]
KINDS += ["%(file name)s", "<!-- a note -->", "[X12X]", "<%= name %>", "<% end %>"]
KINDS += ["https://a.org/b_(c)", "/etc/apt/sources.list.d/", "~/.config/a-b", "../run.sh"]
KINDS += ["/api/{id}/a", "/proc/%d/a", "/a/Open-Office/b", "$HOME/a", "~/<name>/*.log"]
KINDS += ["https://a.org/?b[]=1&c[]"]
KINDS += [r"C:\Program Files (x86)\Common Files\a", r"\\host\share", r"%APPDATA%\a\b.ini"]
KINDS += ["{n, plural, offset:1 =0 {none} other {# of {m, select, a {b} other {c}}}}"]


def shown(line, patterns=(), carried=None, letters=False):
    return Masked(LineFormat(line, patterns, carried).text, letters).text


def restored(line, output, carried=None, letters=False):
    """With no model to place the codes that `output` lacks."""
    format = LineFormat(line, (), carried)
    masked = Masked(format.text, letters)
    text = format.written(masked, Projection(masked, format.read(masked, output)).placed({}))
    return line if text is None else format.with_access_key(text)


@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_is_found_whole(kind):
    assert coded(f"Open ({kind}), then stop.", ()).codes == (kind,)


@pytest.mark.parametrize(
    "text",
    [
        *("So--and -- on", "a < b > c", "R & D; more", "{ a b }", "%50", "the <unk> word"),
        *("50% done", "100%ige Wolle", "5 % d. h. wenig", "50% e.g. here", "a % of it"),
        *("20%-off", "50 %-ige Lösung", "100 %ige Wolle", "Don &apos;t", "HOME\\name"),
        *("input/output/error", "km/h on 1/2/2020", "yes /no", "wait.../then", "a / b / c"),
        *("5 $ or $50", "$5.99", "$3 million", "use `a' and `b'", "don &apos;t &quot; go &quot;"),
    ],
)
def test_plain_text_is_left_alone(text):
    assert shown(text) == text


@pytest.mark.parametrize(
    ("line", "text"),
    [
        ("Click <b>Save</b> for %s.", "Click Save for X."),
        ("Press X or y for %s, {a}", "Press X or y for Z, Q"),
        ("%d/%d in %dms", "X in Y ms"),
        ("<a>One</a><a>Two</a> <b>W</b>ord<br/>next", "One Two Word next"),
        (r"Copy C:\a to D:\b or C:\c Now", "Copy X to Y or Z Now"),
        ("Die /etc/passwd-Datei, 打开/etc/hosts文件", "Die X-Datei, 打开Y文件"),
        ("Use <file> or <x1/>", "Use X or Y"),
        ("%s<i>class</i> in <file>.local</file>", "X class in .local"),
        ("It&#39;s a caf&eacute; &amp; it&apos;s <a b='c&#39;d'/>", "It's a café X it's Y"),
    ],
)
def test_the_model_sees_a_plain_sentence(line, text):
    assert shown(line, letters=True) == text


@pytest.mark.parametrize(
    ("source", "output", "wanted"),
    [
        ("%(a)s likes %(b)s", f"{B} gefällt {A}", "%(b)s gefällt %(a)s"),
        ("%s has %d", f"{B} hat {A}", "%s hat %d"),  # swapped, they would crash
        ("{} of {} by {x}", f"{C}: {B} von {A}", "{x}: {} von {}"),
        ("Open %s", f"{A} öffnen {A} {B}", "%s öffnen"),
        ("Open %s", "%d öffnen 100 %", "%s öffnen 100 \uff05"),
        ("Open %(name)s now", "Jetzt %(Namen)s öffnen", "Jetzt %(name)s öffnen"),
        ("Open %s now", "Jetzt <unk> öffnen <unk>", "Jetzt %s öffnen <unk>"),
        ("Cannot open “%s”.", "Kann nicht öffnen „“.", "Kann nicht öffnen „%s“."),
        ("%s: no such file", ": keine Datei", "%s: keine Datei"),
        ("<b>Save</b>", "Speichern", "<b>Speichern</b>"),
        ("<b>Save</b>.", "Speichern.", "<b>Speichern</b>."),
        ("<b>Ann</b> likes <i>Bo</i>", "Bo gefällt Ann", "<i>Bo</i> gefällt <b>Ann</b>"),
        ("Ask <b>Ann</b>", "请问Ann吧", "请问<b>Ann</b>吧"),
        ("See http://a.org now", f"Siehe {A}jetzt", "Siehe http://a.org jetzt"),
        ("5% off", "%5 indirim", "%5 indirim"),
        ("100% wool", "100 %Wolle", "100 %Wolle"),
        ("five dollars", "$5", "$5"),
        ("5 percent", "%5", "%5"),
        ("So -- and on", "Also --und weiter", "Also --und weiter"),
        ("A &amp; B", f"l&apos; A {A} B", "l&apos; A &amp; B"),
        ("And %(a)s has %(b)s", f"Y {A} tiene {B}", "Y %(a)s tiene %(b)s"),
        ("See %s, then go.", f"Siehe {A} , dann {A} .", "Siehe %s, dann."),
        ("see %s .", f"siehe {A} .", "siehe %s ."),
        ("Save && Exit", "Sichern & Enden", "Sichern && Enden"),
        ("Open /a/%s", f"{A} 100 %", "/a/%s 100 \uff05"),
        ("Ask <i></i> Ann", "Frag Ann", "Frag <i></i> Ann"),
        ("a/b/c", "x /y/z", "x /y/z"),
        ("No codes", f"Keine {A} Codes", "Keine Codes"),
        (f"A {B} b", f"E {A} i", f"E {B} i"),  # the user's own character of private use
    ],
)
def test_what_the_model_wrote_is_mended(source, output, wanted):
    assert restored(source, output) == wanted


@pytest.mark.parametrize(
    ("source", "output", "wanted"),
    [
        ("%s takes %dms", "X braucht Y ms", "%s braucht %dms"),
        ("Open %s", "X im Xylophon X", "%s im Xylophon"),
        ("Press X for %s", "Y mit X", "%s mit X"),
        ("Pay $%d in {%s}", "Zahle $X in {Y}", "Zahle $%d in {%s}"),
        ("Ask root@%s.org", "Frag root@X.org", "Frag root@%s.org"),
        ("And {a} has {b}", "Y X tiene Y", "Y {a} tiene {b}"),
        ("{a} likes {b}", "Y gefällt X", "{b} gefällt {a}"),
        ("Open {a}", "打开X文件", "打开{a}文件"),
    ],
)
def test_a_letter_stands_in_only_where_it_stands_alone(source, output, wanted):
    assert restored(source, output, letters=True) == wanted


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
    result = restored(source, output)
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


def test_a_message_is_intact_with_other_branches_but_not_another_frame():
    source = "{n, plural, one {a file in {dir}} other {# files in {dir}}}"
    assert is_intact(source, "{n, plural, few {# pliki w {dir}} other {# plików w {dir}}}")
    assert not is_intact(source, "{n, plural, other {# Dateien}}")
    assert not is_intact(source, "{n, Plural, other {# Dateien in {dir}}}")


def pattern_of(source, target, unlearned):
    return carried_pattern(frozenset(source), frozenset(target), unlearned)


CARRIED = pattern_of("A,()/='éжуке字ก\u0e4d\u0e32\\å", "öÄµ…×", "\\åÄ<")


@pytest.mark.parametrize(
    ("line", "carried"),
    [
        ("Café Öl öl µTP… Bjørn, ‰ 2x3", ["Öl", "µ", "Bjørn", "‰"]),
        ("_By Håkon, a \\ and x^2", ["Håkon", "\\", "^"]),
        ("жук жуй, Tiếng Việt or محمد علي", ["жуй", "Tiếng Việt", "محمد علي"]),
        ("字 中文字 in ไทย \ue001", ["中文", "ไทย", "\ue001"]),
        ("%sø {0}中 \uff76 a\u0328", ["%sø", "{0}中", "\uff76", "ą"]),
        ("Café \u1ffd or \u0384", ["\xb4", "\u0384"]),  # accents that stand alone
        ("ax\u0301, e\u0302", ["ax\u0301", "ê"]),  # they make no known letter
        ("Open \u2068A\u2069, \x92", ["\u2068", "\u2069", "\x92"]),
        ("Go 👍🏽 1\ufe0f\u20e3 🇩🇪 now", ["👍🏽", "1\ufe0f\u20e3", "🇩🇪"]),
        ("👩\u200d💻 or می\u200cرود", ["👩\u200d💻", "می\u200cرود"]),
        ("Cafe\u0301 字\uff0c\uff21 ก\u0e33\u00a0a\u200bb", []),  # a tokenizer respells these
    ],
)
def test_what_a_model_would_spoil_is_carried_but_not_a_sources_own_letters(line, carried):
    assert list(coded(line, (), CARRIED).codes) == carried
    assert all(text in restored(line, "nichts", CARRIED) for text in carried)


@settings(max_examples=200)
@given(
    st.lists(noise | st.sampled_from("ø中\\"), min_size=1).map("".join),
    st.lists(noise).map("".join),
)
def test_any_output_keeps_what_is_carried(source, output):
    result = restored(source, output, CARRIED)
    assert is_intact(source, result) and all(result.count(c) >= source.count(c) for c in "ø中\\")


@pytest.mark.parametrize("carried", [None, pattern_of(">:", "", "<")])
def test_words_in_angle_brackets_may_become_one_word(carried):
    source = "Usage: cmd <some file>"
    output = shown(source, (), carried).replace("Usage", "Aufruf").replace("some file", "Datei")
    assert restored(source, output, carried) == "Aufruf: cmd <Datei>"
    assert is_intact(source, "Aufruf: cmd <Datei>") and not is_intact("A file", "Eine <Datei>")


def test_a_model_may_write_more_of_what_is_carried():
    assert restored("Change 2x3", "Ändere 2×3", CARRIED) == "Ändere 2×3"


def test_a_term_that_the_model_cannot_write_is_carried():
    terms = {"(C)": "©", "Malmo": "Malmø", "file": "Datei"}
    sentence = coded("File (C) Malmo <a b='Malmo'/>", ())
    carried = Markup((), Glossary(terms.items())).with_carried_terms(sentence, CARRIED)
    assert str(carried) == "File © Malmø <a b='Malmo'/>"
    assert Masked(carried, uses_letters=False).text == f"File {A} {B} {C}"


def test_a_letter_that_the_model_takes_for_a_marker_is_not_lost():
    assert shown("Press X to close %s") == f"Press X to close {B}"
    assert restored("Press X to close %s", f"{A} schließt {B}") == "X schließt %s"
    assert restored("The X axis", f"Die {A}-Achse") == "Die X-Achse"
    assert restored("The X axis", f"Die Achse {B}") == "Die Achse"
    assert restored("y and x value", f"{B} und {A}-Wert") == "y und x-Wert"
    for crowded in ("XYZQWKVJHGFD %s %d", "X Y Z Q W K V J H G F D %s %d"):
        assert restored(crowded, shown(crowded)) == crowded


def test_a_users_pattern_is_protected_too():
    data = load_config([], {"data.placeholders": [r"\[\[\w+\]\]", "(?i)acme"]}).data
    assert shown("Acme [[x]] %s", data.placeholder_patterns) == f"{A} {B} {C}"
    with pytest.raises(UserError, match=r"data.placeholders: '\(' is not a regular"):
        load_config([], {"data.placeholders": "("})


def test_training_masks_only_what_both_sides_have():
    teach = Markup(()).pair_rewriter([])
    assert teach("%(a)s in {b} <file>", "{b} hat %(a)s <Datei>") == (
        f"{A} in {B} <file>",
        f"{B} hat {A} <Datei>",
    )
    with_letters = Markup((), uses_letters=True).masked("<b>Axis</b> %s", "<b>X-Achse</b> %s")
    assert with_letters == ("Axis Y", "X-Achse Y")


@pytest.mark.parametrize(
    ("source", "seen", "output", "wanted"),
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
        ("<b>_Bold</b>", "Bold", "Fett", "<b>_Fett</b>"),
    ],
)
def test_an_access_key_is_hidden_from_the_model_and_comes_back(source, seen, output, wanted):
    assert shown(source) == seen and restored(source, output) == wanted
    in_training = Markup(()).masked(source, wanted)
    assert in_training[0] == seen and not set("_&") & set(in_training[1].replace("&&", ""))


@pytest.mark.parametrize(
    "text",
    ["Bad size_t", "Set GTK_THEME", "R&D", "Page_Up", "An _odd_ one", "See __init__", "_exit died"],
)
def test_a_name_has_no_access_key(text):
    assert shown(text) == restored(text, text) == text


@settings(max_examples=200)
@given(st.lists(noise | st.sampled_from(["_", "&", ";", "$", "s"])).map("".join))
def test_any_output_gets_one_access_key_beside_its_placeholders(output):
    for source in ("_Send %s to {x}", "<b>&Send</b> $HOME"):
        result = restored(source, output)
        sign = "_" if "_" in source else "&"
        assert is_intact(source, result)
        _, key_and_rest = result.replace(sign * 2, "").split(sign)
        assert key_and_rest[0].isalnum()
