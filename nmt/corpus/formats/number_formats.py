"""A workbook's numbers and dates as its cells show them (ECMA-376, part 1, 18.8.31)."""

import calendar
import re
from datetime import datetime, time
from decimal import ROUND_HALF_UP, Decimal, localcontext

# The first two stand for the reader's own order, which the file does not know.
_ISO_DATES = {"mm-dd-yy", "m/d/yy h:mm", "yyyy-mm-dd h:mm:ss", "General"}
_TOKEN = re.compile(r'(?i)"[^"]*"|\[[^\]]*\]|[\\_*].|am/pm|general|([ymdhs])\1*|[#0?][#0?,.]*|.')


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
    patterns = [token for token in tokens if token[0] in "#0?"]
    if len(patterns) != 1 or re.search(r"\[[<>=]", code):
        return f"{value:.15g}" if isinstance(value, float) else str(value)
    digits = _digits(abs(Decimal(f"{value:.15g}")) * 100 ** tokens.count("%"), patterns[0])
    sign = "-" if value < 0 and len(sections) == 1 else ""
    return sign + "".join(digits if token in patterns else _literal(token) for token in tokens)


def shown_date(value: datetime | time, code: str) -> str:
    """Months and days have their English names."""
    if code in _ISO_DATES or re.match(r"(?i)\[\$-(F[48]00|x-sys)", code):
        return str(value).removesuffix(" 00:00:00")
    if isinstance(value, time):
        value = datetime.combine(datetime(1900, 1, 1), value)
    tokens = _tokens(code.partition(";")[0])
    hour = (value.hour - 1) % 12 + 1 if "am/pm" in code.lower() else value.hour
    fields = {"y": value.year % 100, "m": value.month, "d": value.day, "h": hour, "s": value.second}
    names = {"am/pm": "AM" if value.hour < 12 else "PM", "yyyy": str(value.year)}
    month, day = calendar.month_name[value.month], calendar.day_name[value.weekday()]
    names |= {"mmmm": month, "mmm": month[:3], "dddd": day, "ddd": day[:3]}
    letters = [token[0].lower() if token[0].lower() in fields else "" for token in tokens]
    text = ""
    for index, (token, letter) in enumerate(zip(tokens, letters, strict=True)):
        before, after = "".join(letters[:index])[-1:], "".join(letters[index + 1 :])[:1]
        if token.lower() in names:
            text += names[token.lower()]
        elif letter == "m" and (before == "h" or after == "s"):
            text += str(value.minute).zfill(len(token))
        else:
            text += str(fields[letter]).zfill(len(token)) if letter else _literal(token)
    return text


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
