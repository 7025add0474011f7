"""Edits Markdown in its source: each paragraph, heading, table cell and block of HTML."""

import re
from collections.abc import Callable, Iterator
from functools import partial
from itertools import pairwise

from markdown_it import MarkdownIt, helpers, rules_inline
from markdown_it.common.utils import unescapeAll
from markdown_it.rules_block import StateBlock
from markdown_it.rules_inline import StateInline
from markdown_it.token import Token
from mdit_py_plugins.admon import admon_plugin
from mdit_py_plugins.footnote import footnote_plugin

from nmt.inference.documents import html, prose
from nmt.inference.documents.prose import Kind, Markup, Piece, TranslateLine, written

_LINE_BREAK, _EMPHASES = "  \n", ("*", "_", "**", "__", "~~")
_FRONT_MATTER = re.compile(r"(?s)\A(---|\+\+\+) *\n(?!\n).*?\n(\1|\.\.\.) *(\n|\Z)")
_CODE = re.compile(  # Jekyll's and Hugo's code blocks, and MDX's statements
    r"""\{ (%-?|\{<) [ ]* highlight [ ] (?s: (?! [%<][-/ ]* (end)?highlight ) . )*+
        [%<][- ]* (end|/[ ]*) highlight .*
      | import [ ] ( (\w+,?[ ])? (\{[^{}]*\}[ ] | \*[ ]as[ ]\w+[ ])? from[ ] )?
        ( '[^\s']+';? | "[^\s"]+"; | "[@.][^\s"]+" ) [ ]* $
      | export [ ] const [ ] \w+ [ ] = .* (\n.+)*""",
    re.VERBOSE | re.MULTILINE,
)
_NOT_IN_URL = r"""\s<>"`\[\]«»\u2010-\U0010ffff"""  # for a bare one, whose `_` is no emphasis
_SIGNS = ".,:;!?*_~')"  # those that follow a URL are no part of it
_VERBATIM = re.compile(  # what other dialects add; each group is named for a kind of markup
    rf"""(?P<block> {html.STATEMENT}
       | \A \[[ xX]\] \s                              # a task's box
       | \{{ :? [ ]* [#.] [^{{}}]* \}} \Z             # a heading's id
       | (\n[ ]*|^) :[ ]+                             # the start of a definition
       | (\n[ ]*|^) ( \[(![A-Z]+|TOC)\]$ | :::       # a line such as [!NOTE]
                    | ===[+!]?[ ]" | --8<-- | \(\S+\)=$ ) .*\n?[ ]* )  # MkDocs' and MyST's
    | (?P<point> \[\^[^\]\s]+\]                       # a footnote's mark
       | (?<![\w:]) :[a-z0-9_+-]+: (?![\w:]) )        # an emoji
    | (?P<word> {html.VARIABLE}
       | < ([A-Za-z][\w+.-]+:|[^ \n<>@\\]+@) [^ \n<>]* >  # an autolink
       | [a-z]+:// ( [{_SIGNS}]*+ ( \( [^{_NOT_IN_URL}()]*+ \) | [^{_NOT_IN_URL}{_SIGNS}] ) )++
       | \\\$ | \$\$[^$]+\$\$                         # an escaped dollar, or a $$formula$$
       | \$ [^\s$`] ([^$`]*[^\s$`])? \$ (?!\w) )      # a $formula$""",
    re.VERBOSE | re.MULTILINE,
)
_SYNTAX = re.compile(
    r"""[\\`*\[\]<~#]
      | _(?![^\W_]) | (?<![^\W_])_         # an underscore, unless it is within a word
      | &(?=\#?\w+;) | !\Z                 # the start of an entity or an image
      | (?<!\S)[>+=-] | (?<=\d)[.)](?!\S)  # the marker of a quotation, a list or a heading""",
    re.VERBOSE,
)
_QUOTED = r""""(\\.|[^"\\])*"|'(\\.|[^'\\])*'|\([^()]*\)"""
_TITLE = re.compile(rf"(?<=[ \n])({_QUOTED})(?=\s*\)\Z)")


def translated(source: str, translate: TranslateLine, language: str | None) -> str:
    """Returns the document with its prose translated."""
    reader, starts = html.Reader(translate, language), html.line_starts(source)
    body = _FRONT_MATTER.sub(lambda found: "\n" * found[0].count("\n"), source)
    env: dict[str, object] = {}  # the parser puts the link definitions here
    output, done = list[str](), 0
    for parent, token in pairwise([Token("root", "", 0), *_PARSER.parse(body, env)]):
        text = content = token.content.strip(" \t\n")
        if token.type not in ("inline", "html_block") or not token.map or not content:
            continue
        is_cell, line = parent.tag in ("th", "td"), token.map[0]
        if content.startswith("<?") and token.type == "html_block":
            continue  # it ends at `?>` here, and at the first `>` in HTML
        is_title = parent.type == "admonition_title_open"
        if is_title and f'"{content}"' not in source[starts[line] : starts[line + 1]]:
            continue  # without quotes, it is the admonition's type
        if token.type == "html_block":
            text = written(prose.translated(reader.pieces(content), translate), html.escape)
        elif any(map(str.isalpha, content)) and not reader.is_kept:
            pieces = prose.translated(_pieces(token, reader), translate)
            text = _plainest(pieces, is_cell or "#" in parent.markup, env)
        if is_cell:
            content, text = content.replace("|", r"\|"), text.replace("|", r"\|")
            start = source.index(content, max(done, starts[line]))
            stop = start + len(content)
        else:
            start, stop = _span(content, source, starts, line)
            indent, _, _ = token.content.partition(content)
            margin = source[starts[line] : start].removesuffix(indent)
            text = text.replace("\n", "\n" + re.sub(r"[^>\t]", " ", margin))  # without bullets
        output += source[done:start], text
        done = stop
    return "".join(output) + source[done:]


def _span(content: str, source: str, starts: list[int], first: int) -> tuple[int, int]:
    """Returns a block's offsets. Its content's lines are the source's, without their margins."""
    lines = [line.strip(" \t") for line in content.split("\n")]
    last = first + len(lines) - 1
    start = source.rindex(lines[0], starts[first], starts[first + 1])
    return start, source.rindex(lines[-1], starts[last], starts[last + 1]) + len(lines[-1])


def _pieces(inline: Token, reader: html.Reader) -> Iterator[Piece]:
    """Yields the text and the markup. Titles and images' texts are already translated."""
    depth, translate = len(reader.open_elements), reader.translate
    for token in inline.children or ():
        source = token.meta.get("source", "")
        if token.type == "text" and token.content:
            yield Markup(Kind.WORD, _escape(token.content)) if reader.is_kept else token.content
        elif token.type in ("softbreak", "hardbreak"):
            yield "\n" if token.type == "softbreak" else Markup(Kind.BR, _LINE_BREAK)
        elif token.type == "html_inline":
            yield from reader.pieces(token.content)
        elif token.type in ("code_inline", "verbatim"):
            yield Markup(token.meta.get("kind", Kind.WORD), source)
        elif token.type == "image":
            alt = written(prose.translated(_pieces(token, reader), translate), _escape)
            yield Markup(Kind.POINT, f"![{alt}{_link_end(source[1:], translate)}")
        elif token.nesting > 0:  # emphasis or a link
            yield Markup(Kind.OPEN, token.markup or "[", token.tag)
        elif token.nesting < 0:
            yield Markup(Kind.CLOSE, token.markup or _link_end(source, translate), token.tag)
    del reader.open_elements[depth:]  # a tag that a paragraph leaves open ends with it


def _link_end(link: str, translate: TranslateLine) -> str:
    """Returns what follows a link's text: its target with the title translated, or its label."""
    bracket = helpers.parseLinkLabel(StateInline(link, _PARSER, {}, []), 0)
    text, end = link[1:bracket], link[bracket:]
    if quoted := _TITLE.search(end):
        title = written(prose.translated([unescapeAll(quoted[0][1:-1])], translate), _escape)
        return end[: quoted.start()] + '"' + title.replace('"', '\\"') + '"' + end[quoted.end() :]
    return f"][{text}]" if end in ("]", "][]") else end


def _plainest(pieces: list[Piece], is_one_line: bool, env: dict[str, object]) -> str:
    """Returns Markdown with escapes, or with emphasis as HTML, only if it is otherwise misread."""
    plain = written(pieces, lambda text: text.replace("\xa0", "&nbsp;"))
    forms = [plain, written(pieces, _escape), written(map(_as_html, pieces), _escape)]
    context = "# " if is_one_line else ""  # in a cell or a heading, `- ` starts no list
    pages = [_PARSER.render(context + form, dict(env)).replace("\n", "") for form in forms]
    return forms[pages.index(pages[-1])].strip()  # the last is always read right


def _as_html(piece: Piece) -> Piece:
    if isinstance(piece, str) or piece.source not in (*_EMPHASES, _LINE_BREAK):
        return piece
    tags = {Kind.OPEN: f"<{piece.name}>", Kind.CLOSE: f"</{piece.name}>", Kind.BR: "<br />"}
    return Markup(piece.kind, tags[piece.kind])


def _escape(text: str) -> str:
    return _SYNTAX.sub(r"\\\g<0>", text).replace("\xa0", "&nbsp;")


def _code(state: StateBlock, first: int, end: int, silent: bool) -> bool:
    """A rule for the parser: returns True if another dialect's code begins on line `first`."""
    match = _CODE.match(state.src, state.bMarks[first] + state.tShift[first])
    if match and not silent:
        state.line = min(first + match[0].count("\n") + 1, end)
    return bool(match)


def _verbatim(state: StateInline, silent: bool) -> bool:
    """A rule for the parser: returns True if it has read a token. A `silent` call only looks."""
    is_in_url = state.src.startswith("://", state.pos)  # its scheme is already pending, as text
    scheme = re.split("[^a-z]", state.pending)[-1] if is_in_url else ""
    match = None if silent else _VERBATIM.match(state.src, state.pos - len(scheme), state.posMax)
    if match:
        state.pending = state.pending.removesuffix(scheme)
        token = state.push("verbatim", "", 0)
        token.meta = {"kind": Kind(str(match.lastgroup)), "source": match[0]}
        state.pos = match.end()
    return bool(match)


def _with_source(rule: Callable[..., bool], state: StateInline, silent: bool) -> bool:
    """Runs one of the parser's rules, and notes in its last token what it has read."""
    start, has_read = state.pos, rule(state, silent)
    if has_read and not silent and not state.pending:  # a lone backtick is pending text
        state.tokens[-1].meta["source"] = state.src[start : state.pos]
    return has_read


_PARSER = MarkdownIt("js-default", {"html": True, "xhtmlOut": True})
_PARSER.use(admon_plugin).use(footnote_plugin, inline=False, move_to_end=False)
_PARSER.disable("footnote_ref")  # `_VERBATIM` finds a mark, whether or not it is defined
_PARSER.validateLink = lambda url: True  # type: ignore[method-assign]  # `file:` is a link too
_PARSER.block.ruler.before("fence", "dialects", _code, {"alt": ["paragraph"]})
_PARSER.inline.ruler.before("text", "verbatim", _verbatim)
_PARSER.inline.ruler.at("backticks", partial(_with_source, rules_inline.backtick))
_PARSER.inline.ruler.at("image", partial(_with_source, rules_inline.image))
_PARSER.inline.ruler.at("link", partial(_with_source, rules_inline.link))
