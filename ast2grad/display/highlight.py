"""Colours for Python and SSA text. A regular expression serves both, and needs no further package."""

import html
import keyword
import re
from collections.abc import Callable

_TOKENS = re.compile(
    "|".join(
        [
            r"(?P<comment>#.*)",
            r"""(?P<string>\b[rbf]{1,2}(?=["'])|"{3}(?s:.*?)"{3}|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*')""",
            r"(?P<definition>(?:(?<=^def )|(?<=^function ))\w+)",
            rf"(?P<keyword>(?<![.%])\b(?:{'|'.join(keyword.kwlist)}|^function|block)\b)",
            r"(?P<derivative>%d_[\w.]+|\bd_\w+)",
            r"(?P<plain>%[\w.]+|[^\W\d]\w*)",
            r"(?P<number>\d+\.?\d*(?:e[-+]?\d+)?j?)",
        ]
    ),
    re.MULTILINE,
)
# An ANSI code, and a colour that reads on both light and dark pages.
_STYLES = {
    "comment": ("2", "#838b95"),
    "string": ("32", "#2f9e57"),
    "definition": ("1;34", "#3b82e0"),
    "keyword": ("35", "#a75fd6"),
    "derivative": ("33", "#d1701f"),
    "number": ("36", "#1b9aaa"),
}


def _painted(text: str, paint: Callable[[str, str], str], plain: Callable[[str], str]) -> str:
    parts, end = [], 0
    for match in _TOKENS.finditer(text):
        if match.lastgroup in _STYLES:
            parts += [plain(text[end : match.start()]), paint(match.lastgroup, plain(match.group()))]
            end = match.end()
    return "".join([*parts, plain(text[end:])])


def for_terminal(text: str) -> str:
    return _painted(text, lambda kind, token: f"\x1b[{_STYLES[kind][0]}m{token}\x1b[0m", str)


def as_html(text: str) -> str:
    body = _painted(text, lambda kind, token: f'<span style="color:{_STYLES[kind][1]}">{token}</span>', html.escape)
    return f'<pre style="margin:0;overflow-x:auto;white-space:pre;line-height:1.35">{body}</pre>'
