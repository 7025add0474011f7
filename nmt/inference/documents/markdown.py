"""Edits Markdown in its source: each paragraph, heading, table cell and block of HTML."""

import re
from collections.abc import Callable
from functools import partial
from itertools import accumulate, pairwise

from markdown_it import MarkdownIt, helpers, rules_inline
from markdown_it.common.utils import unescapeAll
from markdown_it.rules_inline import StateInline
from markdown_it.token import Token

from nmt.inference.documents import html
from nmt.inference.documents.prose import Prose, Translate

_FRONT_MATTER = re.compile(r"(?s)\A(---|\+\+\+) *\n(?!\n).*?\n(\1|\.\.\.) *(\n|\Z)")
_VERBATIM = re.compile(  # each group is named for a kind of markup
    r"(?m)(?P<block>\A\[[ xX]\]\s|\{:? *[#.][^{}]*\}\Z"  # a task, a heading's id
    rf"|{html.STATEMENT}"
    r"|(\n *|^)(\[\^[^\]\s]+\]:\s|: +|(\[(![A-Z]+|TOC)\]$|:::|!!!).*\n? *))"  # a note's start
    r"|(?P<point>\[\^[^\]\s]+\]|(?<![\w:]):[a-z0-9_+-]+:(?![\w:]))"  # a footnote, an emoji
    rf"|(?P<word>{html.VARIABLE}|<(?:[A-Za-z][\w+.-]+:|[\w.+-]+@)[^\s<>]*>"  # an autolink
    r"|\\\$|\$\$[^$]+\$\$|\$[^\s$`]([^$`]*[^\s$`])?\$(?!\w))"  # a formula
)
_SYNTAX = re.compile(
    r"[\\`*\[\]<~#]|_(?![^\W_])|(?<![^\W_])_|&(?=#?\w+;)|!\Z|(?<!\S)[>+=-]|(?<=\d)[.)](?!\S)"
)
_TITLE = re.compile(r"""(?<=[ \n])("(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|\([^()]*\))(?=\s*\)\Z)""")
_TAGS = {"*": "em", "_": "em", "**": "strong", "__": "strong", "~~": "s", "  \n": "br /"}


def translated(source: str, translate: Translate, language: str | None) -> str:
    reader, pieces, done = html.Reader(translate, language), list[str](), 0
    env: dict[str, object] = {}  # the parser puts the link definitions here
    body = _FRONT_MATTER.sub(lambda found: "\n" * found[0].count("\n"), source)
    lines = [0, *accumulate(len(line) + 1 for line in source.split("\n"))]
    for outer, token in pairwise([Token("", "", 0), *_PARSER.parse(body, env)]):
        is_cell, content = outer.tag in ("th", "td"), token.content.strip(" \t\n")
        if token.type not in ("inline", "html_block") or not token.map or not content:
            continue
        # The content's lines are the source's, without the margin of lists and quotations.
        pipe = "\\|" if is_cell else "|"
        own = [line.strip(" \t") for line in content.replace("|", pipe).split("\n")]
        first, last = token.map[0], token.map[0] + len(own) - 1
        find = source.index if is_cell else source.rindex
        start = find(own[0], max(done, lines[first]), lines[first + 1])
        margin = source[lines[first] : start].removesuffix(token.content.partition(content)[0])
        if token.type == "html_block":
            content = reader.read(content, Prose(translate)).translated(html.escape)
        elif any(map(str.isalpha, content)) and not reader.open[-1][1]:
            content = _plainest(_read(token, reader), "# " * (is_cell or "#" in outer.markup), env)
        content = content.replace("\n", "\n" + re.sub(r"[^>\t]", " ", margin))
        pieces += source[done:start], content.replace("|", pipe)
        done = find(own[-1], max(start, lines[last]), lines[last + 1]) + len(own[-1])
    return "".join(pieces) + source[done:]


def _read(inline: Token, reader: html.Reader) -> Prose:
    prose, depth = Prose(reader.translate), len(reader.open)
    for token in inline.children or ():
        text, source = token.content, token.meta.get("source", "  \n")
        if token.type == "text" and reader.open[-1][1]:
            prose.add("word", _escape(text))
        elif token.type in ("text", "softbreak"):
            prose.add_text(text if token.type == "text" else "\n")
        elif token.type == "html_inline":
            reader.read(text, prose)
        elif token.type == "image":
            alt = _read(token, reader).translated(_escape)
            prose.add("point", f"![{alt}{_link_end(source[1:], reader.translate)}")
        elif token.nesting:
            is_end = token.type == "link_close"
            markup = _link_end(source, reader.translate) if is_end else token.markup or "["
            prose.add("open" if token.nesting > 0 else "close", markup, token.tag)
        else:  # a line break, a code span, or what `_verbatim` found
            prose.add("br" if token.type == "hardbreak" else token.info or "word", source)
    del reader.open[depth:]  # a tag that a paragraph leaves open ends with it
    return prose


def _plainest(prose: Prose, context: str, env: dict[str, object]) -> str:
    """Escapes signs, or writes emphasis as HTML, only where the parser would otherwise misread."""
    forms = [prose.translated(lambda t: t.replace("\xa0", "&nbsp;")), prose.translated(_escape)]
    for code, markup in prose.markup.items():
        if markup in _TAGS:
            prose.markup[code] = f"<{'/' * ('</' in code or 'close' in code)}{_TAGS[markup]}>"
    forms.append(prose.translated(_escape))
    pages = [_PARSER.render(context + form, dict(env)).replace("\n", "") for form in forms]
    return forms[pages.index(pages[-1])].strip()


def _link_end(link: str, translate: Translate) -> str:
    """What follows a link's text: its target with the title translated, or its label."""

    def title(found: re.Match[str]) -> str:
        text = Prose(translate).add_text(unescapeAll(found[0][1:-1])).translated(_escape)
        return '"' + text.replace('"', '\\"') + '"'

    cut = helpers.parseLinkLabel(StateInline(link, _PARSER, {}, []), 0)
    return f"][{link[1:cut]}]" if link[cut:] in ("]", "][]") else _TITLE.sub(title, link[cut:])


def _escape(text: str) -> str:
    return _SYNTAX.sub(r"\\\g<0>", text).replace("\xa0", "&nbsp;")


def _verbatim(state: StateInline, silent: bool) -> bool:
    if match := not silent and _VERBATIM.match(state.src, state.pos, state.posMax):
        token = state.push("verbatim", "", 0)
        token.info, token.meta["source"], state.pos = str(match.lastgroup), match[0], match.end()
    return bool(match)


def _with_source(rule: Callable[..., bool], state: StateInline, silent: bool) -> bool:
    """Runs one of the parser's rules, and notes in its last token what it has read."""
    start, is_read = state.pos, rule(state, silent)
    if is_read and not silent and not state.pending:
        state.tokens[-1].meta["source"] = state.src[start : state.pos]
    return is_read


_PARSER = MarkdownIt("js-default", {"html": True, "xhtmlOut": True})
_PARSER.inline.ruler.before("text", "verbatim", _verbatim)
_PARSER.inline.ruler.at("backticks", partial(_with_source, rules_inline.backtick))
_PARSER.inline.ruler.at("image", partial(_with_source, rules_inline.image))
_PARSER.inline.ruler.at("link", partial(_with_source, rules_inline.link))
