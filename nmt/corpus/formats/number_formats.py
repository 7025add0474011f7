"""A workbook's numbers and dates as its cells show them (ECMA-376, part 1, 18.8.31)."""

import re
from datetime import datetime, time
from decimal import ROUND_HALF_UP, Decimal, localcontext

# The first two stand for the reader's own order, which the file does not know.
_ISO_DATES = {"mm-dd-yy", "m/d/yy h:mm", "yyyy-mm-dd h:mm:ss"}
_FOREIGN_NAMES = re.compile(r"(?i)\[\$-(?!\w*09\]|en).*(mmm|ddd|am/pm)")  # 09 is any English
_DIRECTIVES = {"yyyy": "%Y", "yy": "%y", "mmmm": "%B", "mmm": "%b", "mm": "%m", "m": "%-m"}
_DIRECTIVES |= {"dddd": "%A", "ddd": "%a", "dd": "%d", "d": "%-d", "hh": "%H", "h": "%-H"}
_DIRECTIVES |= {"ss": "%S", "s": "%-S", "am/pm": "%p"}
_DIGITS = re.compile(r"\.?[#0?][#0?,.]*")
_TOKEN = re.compile(rf'(?i)"[^"]*"|\[[^\]]*\]|[\\_*].|am/pm|([ymdhs])\1*|{_DIGITS.pattern}|.')


def shown_number(value: float, code: str) -> str:
    """A format with conditions, fractions, exponents or several runs of digits gives the value."""
    sections: list[list[str]] = [[]]  # for positive numbers, negative ones and zero
    for token in _tokens(code):
        if token == ";":
            sections.append([])
        else:
            sections[-1].append(token)
    index = 1 if value < 0 else 2 if value == 0 else 0
    tokens = sections[index if index < len(sections) else 0]
    patterns = list(filter(_DIGITS.fullmatch, tokens))
    if len(patterns) != 1 or re.search(r"\[[<>=]", code):
        return f"{value:.15g}" if isinstance(value, float) else str(value)
    digits = _digits(abs(Decimal(f"{value:.15g}")) * 100 ** tokens.count("%"), patterns[0])
    sign = "-" if value < 0 and len(sections) == 1 else ""
    return sign + "".join(digits if token in patterns else _literal(token) for token in tokens)


def shown_date(value: datetime | time, code: str) -> str:
    """A format with names in another language than English, or with an era, gives ISO's order."""
    tokens = _tokens(code.partition(";")[0])
    fields = [token.lower() for token in tokens if re.match("[A-Za-z]", token)]
    if code in _ISO_DATES or _FOREIGN_NAMES.match(code) or set(fields) - set(_DIRECTIVES):
        return str(value).removesuffix(" 00:00:00")
    shown = []
    for before, field, after in zip(["", *fields], fields, [*fields[1:], ""], strict=False):
        is_minute = before.startswith("h") or after.startswith("s")
        directive = _DIRECTIVES[field].replace("m", "M") if is_minute else _DIRECTIVES[field]
        directive = directive.replace("H", "I") if "am/pm" in fields else directive
        shown.append(value.strftime(directive))
    return "".join(shown.pop(0) if own.lower() in fields else _literal(own) for own in tokens)


def _tokens(code: str) -> list[str]:
    return [found[0] for found in _TOKEN.finditer(code)]


def _digits(number: Decimal, pattern: str) -> str:
    """`pattern` is a run such as `#,##0.00`. Each comma at its end divides by a thousand."""
    number /= 1000 ** (len(pattern) - len(pattern.rstrip(",")))
    whole, point, decimals = pattern.rstrip(",").partition(".")
    with localcontext(rounding=ROUND_HALF_UP):
        text = format(number, f"{',' if ',' in whole else ''}.{len(decimals)}f")
    before, _, after = text.partition(".")
    before = before.lstrip("0").zfill(whole.count("0"))
    return before + point + after.rstrip("0").ljust(decimals.count("0"), "0")


def _literal(token: str) -> str:
    """Colours and padding show nothing. `[$€-407]` is a currency with its locale."""
    if token[0] == "[":
        return token[2:-1].partition("-")[0] if token.startswith("[$") else ""
    return "" if token[0] in "_*" else token.strip('"').removeprefix("\\")
