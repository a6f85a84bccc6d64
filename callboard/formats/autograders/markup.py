"""An autograder's messages as safe HTML or plain text. A student's code may have written them.

The converters are loaded when first used, since a hand-in may be waiting for its process to start.
"""

import re

from markupsafe import Markup as Html

from callboard.common import limits
from callboard.common.text import storable
from callboard.formats.autograders.grades import Markup

_CONTROLS = re.compile(
    r"\x1b\[[0-?]*[ -/]*[@-~]|\x1b\][^\x07\x1b\n]*(?:\x07|\x1b\\)?|[\x00-\x08\x0b-\x1f\x7f-\x9f]"
)
_COLOUR = re.compile(r"\x1b\[(?:\d{0,3};){0,20}\d{0,3}m")
_EMBEDDED_IMAGE = re.compile(r"data:image/(?:png|jpeg|gif|webp);base64,")
_TAGS = {
    *("a", "b", "blockquote", "br", "caption", "code", "dd", "del", "details", "div", "dl", "dt"),
    *("em", "h1", "h2", "h3", "h4", "h5", "h6", "hr", "i", "img", "ins", "kbd", "li", "mark", "ol"),
    *(
        "p",
        "pre",
        "s",
        "samp",
        "small",
        "span",
        "strong",
        "sub",
        "summary",
        "sup",
        "table",
        "tbody",
    ),
    *("td", "tfoot", "th", "thead", "tr", "tt", "u", "ul"),
}
_ATTRIBUTES = {
    "a": {"href"},
    "img": {"src", "alt"},
    "ol": {"start"},
    "td": {"colspan", "rowspan"},
    "th": {"colspan", "rowspan"},
}
_COLOURS = {f"ansi{code}" for code in (1, 3, 4, *range(31, 37), *range(91, 97))}


def without_controls(text: str) -> str:
    """Without a terminal's escape sequences, or any control character but tab and newline."""
    return _CONTROLS.sub("", text)


def as_html(text: str, markup: str) -> Html:
    if markup == Markup.TEXT or _is_too_intricate(text):
        return Html("<pre>{}</pre>").format(without_controls(text))
    return Html(_sanitised(_converted(storable(text), markup)))


def as_plain_text(text: str, markup: str) -> str:
    """HTML becomes Markdown, which keeps its lists and tables readable."""
    if markup in (Markup.HTML, Markup.SIMPLE) and not _is_too_intricate(text):
        from markdownify import markdownify

        html = as_html(text, markup)
        try:
            text = markdownify(
                html, strip=["img"], escape_asterisks=False, escape_underscores=False
            )
        except RecursionError:
            text = html.striptags()
    return without_controls(text)


def as_bare_text(text: str, markup: str) -> str:
    """Only the words, as for a test's name."""
    if markup in (Markup.TEXT, Markup.ANSI):
        return text
    return as_html(text[: limits.TEXT_LENGTH], markup).striptags()


def _is_too_intricate(text: str) -> bool:
    """Parsers take time by the square of some nestings."""
    return sum(map(text.count, "<[*_`|\n")) > limits.RENDERED_MARKS


def _converted(text: str, markup: str) -> str:
    if markup == Markup.ANSI:
        from ansi2html import Ansi2HTMLConverter

        coloured = _CONTROLS.sub(lambda it: it[0] if _COLOUR.fullmatch(it[0]) else "", text)
        return f"<pre>{Ansi2HTMLConverter().convert(coloured, full=False)}</pre>"
    text = without_controls(text)
    if markup == Markup.MARKDOWN:
        from markdown_it import MarkdownIt

        return str(MarkdownIt().enable(["table", "strikethrough"]).render(text))
    return text.replace("\n", "<br>") if markup == Markup.SIMPLE else text


def _sanitised(html: str) -> str:
    import nh3

    return nh3.clean(
        html,
        tags=_TAGS,
        attributes=_ATTRIBUTES,
        attribute_filter=_checked_address,
        allowed_classes={"span": _COLOURS},
        url_schemes={"http", "https", "mailto", "data"},
    )


def _checked_address(tag: str, attribute: str, value: str) -> str | None:
    """Opening a page fetches nothing, and no link leads into the dashboard by a relative path."""
    if attribute == "src" and not _EMBEDDED_IMAGE.match(value):
        return None
    if attribute == "href" and not value.startswith(("http://", "https://", "mailto:")):
        return None
    return value
