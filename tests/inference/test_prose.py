"""Markdown, HTML and subtitles go through the real text pipeline, and only their prose changes."""

import re
import shutil
import warnings
from pathlib import Path

import lxml.html
import pysubs2
import pytest
from markdown_it import MarkdownIt

import nmt
from nmt.errors import UserError
from nmt.inference.catalogs import open_document
from nmt.inference.documents import translate_documents
from tests.inference.test_text import codec, pipeline_of  # noqa: F401

ROOT = Path(__file__).parents[2]
MARKDOWN = MarkdownIt("commonmark").enable(["table", "strikethrough"])


@pytest.fixture
def translate(codec):  # noqa: F811
    """Translates into capitals by default, and notes the sentences that the model was shown."""

    def translate(kind, source, rewrite=str.upper, language="de", **sections):
        pipeline = pipeline_of(codec, rewrite, **sections)
        with warnings.catch_warnings(action="error"):
            (text,) = translate_documents([source], kind, pipeline.best, language)
        translate.seen = pipeline.engine.seen
        return text

    return translate


def structure(page):
    """The elements and the text, as another parser reads them."""
    root = lxml.html.fromstring(f"<div>{page}</div>")
    elements = [(own.tag, own.getparent().tag, dict(own.attrib)) for own in root.iterdescendants()]
    return elements, root.text_content().split()


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("---\ntitle: Dogs\n---\n# Dogs #\n", "---\ntitle: Dogs\n---\n# DOGS #\n"),
        ("Dogs\n====\n\n    code\n\n~~~\ncode\n~~~", "DOGS\n====\n\n    code\n\n~~~\ncode\n~~~"),
        ("> 1. A dog\n>    runs.\n>\n>\tIt sits.", "> 1. A DOG RUNS.\n>\n>\tIT SITS."),
        ("> - Red  \n> blue", "> - RED  \n>   BLUE"),
        ("Use `a*b` or **red** _dogs_ ~~now~~.", "USE `a*b` OR **RED** _DOGS_ ~~NOW~~."),
        ("See [dogs](<a b> 'Old \"dogs\"').", 'SEE [DOGS](<a b> "OLD \\"DOGS\\"").'),
        (
            "See [dogs], [it][c].\n\n[dogs]: a\n[c]: b",
            "SEE [DOGS][dogs], [IT][c].\n\n[dogs]: a\n[c]: b",
        ),
        ("[![a dog](a.png)](b)\n![cats](c.png)", "[![A DOG](a.png)](b)\n![CATS](c.png)"),
        ("See <http://a.b/c> or http://a.b/c_d", "SEE <http://a.b/c> OR http://a.b/c_d"),
        ("| a | a \\| b |\n|-|:-:|\n| `c\\|d` | e", "| A | A \\| B |\n|-|:-:|\n| `c\\|d` | E"),
        ("See [dogs](file:///a) or <a'b@c.d>", "SEE [DOGS](file:///a) OR <a'b@c.d>"),
        ("<?php $a->b; ?>\n\nGo", "<?php $a->b; ?>\n\nGO"),
        ("See *https://a.b/__c__.py*. Go", "SEE *https://a.b/__c__.py*. GO"),
        ("Go (https://a.b/_c_/größe) now", "GO (https://a.b/_c_/größe) NOW"),
        ("- [ ] run\n- [x] sit", "- [ ] RUN\n- [x] SIT"),
        ("Run.[^a] Sit\n\n[^a]: A dog\n[^b]: A cat", "RUN.[^a] SIT\n\n[^a]: A DOG\n[^b]: A CAT"),
        ("[^a]: Dogs\n\n    Cats  \n    sit", "[^a]: DOGS\n\n    CATS  \n    SIT"),
        (
            "!!! note\n    Go:\n    ```\n    a\n    ```",
            "!!! note\n    GO:\n    ```\n    a\n    ```",
        ),
        ('??? tip "a tip"\n\n    Go\n\n    Sit', '??? tip "A TIP"\n\n    GO\n\n    SIT'),
        ('=== "a"\n\n--8<-- "b.md"\n\nGo', '=== "a"\n\n--8<-- "b.md"\n\nGO'),
        ("import A from 'a';\n\nimport it", "import A from 'a';\n\nIMPORT IT"),
        (
            "Go\n{% highlight c %}\na\n\nb\n{% endhighlight %}\nSit",
            "GO\n{% highlight c %}\na\n\nb\n{% endhighlight %}\nSIT",
        ),
        ("<script>\nimport a from 'a';\n</script>", "<script>\nimport a from 'a';\n</script>"),
        (
            "- {{< highlight c >}}\n  a\n  {{< /highlight >}}\n- b",
            "- {{< highlight c >}}\n  a\n  {{< /highlight >}}\n- B",
        ),
        (
            "import {\n  a\n} from '@b';\nexport const c = 'd';",
            "import {\n  a\n} from '@b';\nexport const c = 'd';",
        ),
        ('- import cats from "Home"', '- IMPORT CATS FROM "HOME"'),
        ("(a-label)=\n# Go", "(a-label)=\n# GO"),
        ("{% highlight c %}\n\nGo", "{% highlight c %}\n\nGO"),
        ("See (https://a.b/c_(d)).", "SEE (https://a.b/c_(d))."),
        ("> [!NOTE]\n> Dogs\n> run", "> [!NOTE]\n> DOGS RUN"),
        (":::tip\nDogs run\n:::", ":::tip\nDOGS RUN\n:::"),
        ("## Dogs :dog: {#dogs}", "## DOGS :dog: {#dogs}"),
        ("Pay $5 if $a_b$ is {{ c }}", "PAY $5 IF $a_b$ IS {{ c }}"),
        ("Call \\_\\_len\\_\\_ now", "CALL \\_\\_len\\_\\_ NOW"),
        ("Set _config and max_size", "SET _config AND max_size"),
        (
            "Press <kbd>Esc</kbd> <b title=now>twice</b>",
            'PRESS <kbd>Esc</kbd> <b title="NOW">TWICE</b>',
        ),
        ("- <p>\n  Dogs\n  run\n  </p>", "- <p>\n  DOGS RUN\n  </p>"),
        ("<div translate=no>\n\n# a\n\n</div>\n\nb", "<div translate=no>\n\n# a\n\n</div>\n\nB"),
        ("Type <code> first\n\nThen go", "TYPE <code> first\n\nTHEN GO"),
        ("\xa0\nDogs\n\n&nbsp;\n\n<!-- cats -->", "&nbsp;\nDOGS\n\n&nbsp;\n\n<!-- cats -->"),
    ],
)
def test_markdown_changes_only_in_its_prose(translate, source, expected):
    assert translate("md", source) == expected


@pytest.mark.parametrize("source", ["Go", "# Go", "- Go", "| Go |\n|-|", "[Go](a)", "![Go](a)"])
@pytest.mark.parametrize("text", ["1. a", "- a", "# a #", "*a* _b_", "a|b", "a]", "> a", "a\\"])
def test_a_translation_that_looks_like_markdown_is_text(translate, source, text):
    page = MARKDOWN.render(translate("md", source, lambda _: text))
    assert page == MARKDOWN.render(source).replace("Go", text.replace(">", "&gt;"))


def test_emphasis_that_asterisks_cannot_mark_becomes_html(translate):
    assert translate("md", "**Go:** 好", lambda _: "你好，好") == "<strong>你好，</strong>好"


@pytest.mark.parametrize("name", ["README.md", "CONTRIBUTING.md"])
def test_a_copied_document_has_the_same_structure_and_text(translate, name):
    source = (ROOT / name).read_text()
    page = MARKDOWN.render(source)
    assert structure(MARKDOWN.render(translate("md", source, str))) == structure(page)
    assert structure(translate("html", page, str)) == structure(page)


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("<P>\n  A <B>red</B>\n  dog\n<P>a &lt; b", "<P>\n  A <B>RED</B> DOG\n<P>A &lt; B"),
        ("<a href='ä b' title='a \"b\"'>c</a>", "<a href='ä b' title=\"A &quot;B&quot;\">C</a>"),
        ('<img data-a=" alt=b" alt=dog>', '<img data-a=" alt=b" alt="DOG">'),
        ("<meta name=description content=dogs>", '<meta name=description content="DOGS">'),
        ("<script>a<b</script><style>a{}</style><pre>a  <b>b</b></pre><!-- a --><![if a]>", None),
        ("<p class='a notranslate' title=b>dogs</p>", None),
        ("<p translate=no>a<button>b</button>c<p>d", "<p translate=no>a<button>b</button>c<p>D"),
        ("<tr><td translate=no>a<tr><td>b", "<tr><td translate=no>a<tr><td>B"),
        ("<ul translate=no>a<li translate=yes>b", "<ul translate=no>a<li translate=yes>B"),
        ("Ask <i translate=no>Ann</i> now", "ASK <i translate=no>Ann</i> NOW"),
        ('<svg viewBox="0"><g>a</g></svg> go', '<svg viewBox="0"><g>a</g></svg> GO'),
        ("Take 10<sup>3</sup> or 5&nbsp;km", "TAKE 10<sup>3</sup> OR 5&nbsp;KM"),
        ("{% if a > b %}Write &lt;p&gt; now", "{% if a > b %}WRITE &lt;p&gt; NOW"),
        ("<% if a > b %>Take <%= c %><% end %>", "<% if a > b %>TAKE <%= c %><% end %>"),
        ("{% if a < b %}Take {{ c < d }}", "{% if a < b %}TAKE {{ c < d }}"),
        ("<textarea placeholder=go>a</textarea>", '<textarea placeholder="GO">a</textarea>'),
        ("<input type=submit value=go>", '<input type=submit value="GO">'),
        ("<input type=submit name=do value=go><input value=go><x-tab label=go>", None),
        ("<optgroup label=big><option value=a>a", '<optgroup label="BIG"><option value=a>A'),
        (
            '<option>\n a "b" &amp; c<option>2',
            '<option value="a &quot;b&quot; &amp; c">\n A "B" &amp; C<option>2',
        ),
        ("<option translate=no>a</option><option></option>", None),
        ('<option>{% t "a" %} b<option>c <b>d</b></option>', None),
        ("<option data-value=b>a", '<option data-value=b value="a">A'),
        ("<option <%= b %>>a", '<option <%= b %> value="a">A'),
        (
            '<img {% if a > b %}id="c"{% endif %} alt=d>',
            '<img {% if a > b %}id="c"{% endif %} alt="D">',
        ),
        ('<img alt="<%= t("a") %> b" <%= c %>><% if (a<b) { %><%= raw "<b>a</b>" %>', None),
        ("<b>{{</b> and <b>}}</b>", "<b>{{</b> AND <b>}}</b>"),
        ("Hit <mat-icon>home</mat-icon> now", "HIT <mat-icon>home</mat-icon> NOW"),
        (
            "<i class='a material-icons' title=go>home</i>",
            "<i class='a material-icons' title=\"GO\">home</i>",
        ),
        (
            "<meta name=a property=og:title content=go>",
            '<meta name=a property=og:title content="GO">',
        ),
        ("<p class=material-icons-loaded>a", "<p class=material-icons-loaded>A"),
        ("<option :value=a>a", "<option :value=a>A"),
        ("<meta property=og:title content=go>", '<meta property=og:title content="GO">'),
        ("<meta property=og:type content=article>", None),
        ("<code>a</code> or &lt;nmt:word0/&gt;", "<code>a</code> OR &lt;nmt:word0/&gt;"),
        ("See <a>it<img></a> now", "SEE <a>IT<img></a> NOW"),
        ("<b>a <i>b</b> c</i></div>", "<b>A <i>B</b> C</i></div>"),
        pytest.param(
            "<b>" * 2000 + "a" + "</b>" * 2000, "<b>" * 2000 + "A" + "</b>" * 2000, id="deep"
        ),
        ("Go <hr> R&D", "GO <hr> R&amp;D"),
        ("Go <a href='b", "GO <a href='b"),
        ("", ""),
    ],
)
@pytest.mark.parametrize("placeholders", ["auto", False])
def test_html_changes_only_in_its_prose(translate, source, expected, placeholders):
    assert translate("html", source, data={"placeholders": placeholders}) == (expected or source)


@pytest.mark.parametrize(
    ("source", "seen"),
    [
        ("A <b>red</b>\ndog <img> runs<br>home.<br>Go", ["A red dog runs home.", "Go"]),
        ("Call <a><code>run()</code></a> now", ["Call X now"]),
        ("<a>Home</a> | <a>Old dogs</a>", ["Home", "Old dogs"]),
        ("The <strike>old</strike> <nobr>red dog</nobr> runs", ["The old red dog runs"]),
        ("Please <button>go</button>, or <label>sit</label>.", ["Please go, or sit."]),
        ("See <x-link>dogs</x-link> and <x-icon></x-icon> cats", ["See dogs and cats"]),
        ("<p>Two dogs <button>Go</button></p> Cats", ["Two dogs", "Go", "Cats"]),
        ("Dogs run. <button>Go</button> Cats sit.", ["Dogs run.", "Go", "Cats sit."]),
        ("<x-tab>Dogs</x-tab> <x-tab>Cats</x-tab>", ["Dogs", "Cats"]),
        ("Dogs <x-card><p>Go</p></x-card> cats", ["Dogs", "Go", "cats"]),
        ("Go <a href=/a/>home</a>\r\nnow", ["Go home now"]),
        ("<h1>Dogs<a>¶</a></h1>", ["Dogs"]),
        ("Dogs run.<sup><a>[1]</a></sup> Cats sit.&nbsp;Go.", ["Dogs run.", "Cats sit.", "Go."]),
    ],
)
def test_the_model_sees_whole_plain_sentences(translate, source, seen):
    translate("html", source)
    assert translate.seen == seen


def test_tags_follow_their_words(translate):
    text = translate("html", "the <a href=b>red</a> dog runs", lambda _: "runs the dog red")
    assert text == "runs the dog <a href=b>red</a>"


def test_a_page_names_its_new_language(translate):
    assert translate("html", "<html lang=en>", language="pt_BR") == '<html lang="pt-BR">'
    assert translate("html", "<html lang=en>", language="ar") == '<html lang="ar" dir="rtl">'
    assert translate("html", "<html dir=rtl>") == '<html dir="ltr">'
    with pytest.raises(UserWarning, match="keeps its `lang`"):
        translate("html", "<html lang=en>", language=None)


SUBRIP = """7
00:00:01,000 --> 00:00:02,000  X1:40
{\\an8}<i>The old dog</i>
<i>runs to</i>

8
00:00:02,100 --> 00:00:03,000
<i>the cat.</i> It sits...

9
00:00:03,000 --> 00:00:04,000
...and 1 < 2

10
00:00:04,000 --> 00:00:05,000

11
00:00:09,000 --> 00:00:10,000
no stop
12
00:00:10,000 --> 00:00:11,000
- Who
- [a bell]
"""
WEBVTT = """WEBVTT - dogs

STYLE
::cue { color: red }

first cue
00:01.000 --> 00:02.000 align:start line:0
<v Ann>cats &amp; dogs</v>

NOTE this stays

00:02.000 --> 00:03.000
<v Ann>run <c.red>home</c> <00:02.500>now</v>

00:03.000 --> 00:04.000
<v Bob>why</v>"""


def test_a_sentence_is_whole_across_cues_until_a_pause_or_another_speaker(translate):
    assert translate("srt", SUBRIP, str) == SUBRIP
    sentences = ["The old dog runs to the cat.", "It sits and 1 < 2", "no stop", "Who", "a bell"]
    assert translate.seen == sentences


def test_webvtt_keeps_its_notes_styles_names_and_settings(translate):
    expected = re.sub(r"\b(cats|dogs(?=<)|run|home|now|why)\b", lambda m: m[0].upper(), WEBVTT)
    assert translate("vtt", WEBVTT) == expected
    assert translate.seen == ["cats & dogs run home now", "why"]


def subrip(cues):
    times = "00:00:{0:02},000 --> 00:00:{0:02},900".format
    return "".join(f"{n}\n{times(n)}\n{text}\n\n" for n, text in enumerate(cues))


@pytest.mark.parametrize("layout", ["{}", "<i>{}</i>"])
def test_no_cue_is_left_empty_by_a_shorter_translation(translate, layout):
    source = subrip(map(layout.format, ["Dogs.", "So\nnow", "do", "go."]))
    text = translate("srt", source, lambda own: "Hunde." if own == "Dogs." else "Verschwinde.")
    texts = [cue.plaintext.strip() for cue in pysubs2.SSAFile.from_string(text)]
    assert texts == ["Hunde.", *["Verschwinde."] * 3]


def test_copied_cues_stay_in_place_though_they_repeat_each_other(translate):
    source = subrip(["no no", "<i>no</i>", "no no no", "?", "no"] * 4)
    assert translate("srt", source, str) == source


def test_captions_without_punctuation_are_no_endless_sentence(translate):
    cue = "the old dog runs to the small red house"
    translate("srt", subrip([cue] * 13))
    assert translate.seen == [" ".join([cue] * 6), cue]
    translate("srt", subrip([f"{cue},"] * 7))
    assert translate.seen == [" ".join([f"{cue},"] * 7)]


@pytest.mark.parametrize(
    ("clean", "untidy"),
    [("\n1\n", "\n 1\t\n"), ("\n1\n", "\n\ufeff1\n"), ("0 --> ", "0\t-->\t"), ("-->", "->")],
)
def test_untidy_numbers_and_times_are_not_taken_for_text(translate, clean, untidy):
    source = subrip(["go", "5 --> 6 now"]).replace(clean, untidy)
    assert translate("srt", source) == source.upper()


@pytest.mark.parametrize(
    ("name", "source", "expected"),
    [
        ("a.MD", b"\xef\xbb\xbfGo\r\n\r\n`a`", "\ufeffé你\r\n\r\n`a`".encode()),
        ("a.md", "Go".encode("utf-16"), "\ufeffé你".encode()),
        ("a.htm", b"<meta charset=latin1>Go<hr>\x80", b"<meta charset=latin1>\xe9&#20320;<hr>\x80"),
        ("a.html", b"<meta charset='utf-8'>Go", "<meta charset='utf-8'>é你".encode()),
        ("a.html", b"<p>Go", b"<p>&#233;&#20320;"),
    ],
)
def test_a_file_keeps_its_encoding_and_line_ends(tmp_path, codec, name, source, expected):  # noqa: F811
    (tmp_path / name).write_bytes(source)
    document, pipeline = open_document(str(tmp_path / name)), pipeline_of(codec, lambda _: "é你")
    assert document.translated({document.directions[0]: pipeline.best}) == expected


@pytest.fixture(scope="module")
def export():
    return nmt.load(ROOT / "tests/checkpoints/release-0.4.0/export")


def test_a_model_translates_a_file_as_it_does_its_sentences(export, tmp_path):
    (tmp_path / "a.md").write_text("> A dog\n> runs.\n\n```\nA dog\n```\n")
    export.translate_file(tmp_path / "a.md", tmp_path / "out.md")
    (sentence,) = export.translate(["A dog runs."])
    assert (tmp_path / "out.md").read_text() == f"> {sentence}\n\n```\nA dog\n```\n"


@pytest.mark.parametrize(
    ("name", "content", "keys", "message"),
    [
        ("a.md", b"Go", {"n_best": 2, "beam_width": 2}, "remove infer.n_best$"),
        ("a.md", b"Go", {"with_confidence": True}, "remove infer.with_confidence$"),
        ("a.html", b"<meta charset=none>", {}, "unknown encoding: none"),
        ("a.srt", b"caf\xe9", {}, "a.srt:1: this is not UTF-8"),
        ("a.srt", b"Go", {}, "has no cue"),
        ("a.srt", b"1\n00:01 --> 00:02\nGo", {}, "'00:01 --> 00:02' is no start and end"),
    ],
)
def test_a_refusal_keeps_the_earlier_output(export, tmp_path, name, content, keys, message):
    (tmp_path / name).write_bytes(content)
    output = shutil.copy(tmp_path / name, tmp_path / "out")
    with pytest.raises(UserError, match=message):
        export.translate_file(tmp_path / name, output, **keys)
    assert output.read_bytes() == content
