"""What each of HTML's elements and attributes means to a translation."""

import re

from nmt.inference.documents.prose import Kind

_CODE = "code kbd samp var tt svg math pre script style textarea".split()
INLINE = """a abbr acronym b bdi bdo big cite code data del dfn em font i ins kbd mark math nobr
    output q s samp small span strike strong sub sup svg time tt u var""".split()
_PREVIEWS = "description og:title og:description twitter:title twitter:description".split()
VOID = dict.fromkeys("area base col embed hr input link meta source track".split(), Kind.BLOCK)
VOID |= {"img": Kind.POINT, "wbr": Kind.POINT, "br": Kind.BR}
ENDED_BY = {  # an element whose end tag may be left out, and the start tags that then end it
    "p": "p div section ul ol dl li dt dd h1 h2 h3 h4 h5 h6 pre table tr td th".split(),
    **dict.fromkeys(["td", "th"], ["tr", "td", "th"]),
    **dict.fromkeys(["dt", "dd"], ["dt", "dd"]),
    "option": ["option", "optgroup"],
    **{name: [name] for name in ("li", "tr")},
}
_ICON_FONT = re.compile(r"material-(icons|symbols)(-(outlined|round|rounded|sharp|two-tone))?")


def holds_code(name: str, attributes: dict[str, str]) -> bool:
    """True if the element's text is for a program, as is the name of an icon."""
    classes = attributes.get("class", "").split()
    return name in _CODE or name.endswith("-icon") or any(map(_ICON_FONT.fullmatch, classes))


def may_be_inline(name: str) -> bool:
    """True for a control or a custom element, which may stand alone or within a sentence."""
    return name in ("button", "label") or "-" in name


def sends_its_text(name: str, attributes: dict[str, str]) -> bool:
    """True for an option with no value, not even a template's `:value` or `[ngValue]`."""
    keys = (key for key in attributes if not key.startswith("data-"))
    return name == "option" and not any("value" in key for key in keys)


def is_prose(key: str, element: str, attributes: dict[str, str]) -> bool:
    """True if a reader sees that attribute's value, and no program relies on it."""
    if key == "content":
        return any(attributes.get(own, "").lower() in _PREVIEWS for own in ("name", "property"))
    if key == "value":  # a form sends the value of a button that has a name
        is_button = attributes.get("type", "").lower() in ("submit", "reset", "button")
        return element == "input" and is_button and "name" not in attributes
    if key == "label":
        return element in ("option", "optgroup", "track")
    return key in ("alt", "title", "placeholder", "aria-label")
