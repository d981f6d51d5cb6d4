"""Turns the HTML that models use for layout into Markdown. HTML that a reply is about stays as written."""

import re

_CODE = re.compile(r"(`++|~{3,}+).*?(?:\1|\Z)", re.S)
_LAYOUT = "details|summary|[uo]l|li|a|b|strong|i|em|s|del|code"
_IS_THE_SUBJECT = re.compile(rf"</(?!(?:{_LAYOUT})>)\w+>|(?<![./])\b(?:[hx]t?ml|tags?|elements?)\b", re.I)
_MARKS = {"b": "**", "strong": "**", "i": "*", "em": "*", "s": "~~", "del": "~~", "code": "`"}
_STYLED = re.compile(rf"(?<![A-Za-z0-9])<({'|'.join(_MARKS)})>( ?)([^\s<][^<\n]*?)( ?)</\1>(?![A-Za-z0-9])")
_LINK = re.compile(r'<a href="(https?://[^\s"<>]+)">([^<\n\[\]]+)</a>')
_FOLD = re.compile(r"^ *<details(?: open)?>\s*+<summary>\s*+([^<\n]*+)\s*+</summary>\s*", re.M)
_FOLD_END = re.compile(r"(?<!\s)\s*+</details>")
_LIST = re.compile(r"^ *<([uo])l>((?:\s*+<li>[^<]*+</li>)++)\s*+</\1l>", re.M)
_ITEM = re.compile(r"<li>([^<]*)</li>")
_BREAK = re.compile(r"""<br ?/?> *\n|(?<=[^\s("'])<br ?/?>""")
_IN_CODE = "<\0"


def tags_to_markdown(text: str) -> str:
    if "</" not in text and "<br" not in text:
        return text
    if _IS_THE_SUBJECT.search(_CODE.sub("", text)):
        return text
    text = _CODE.sub(lambda code: code[0].replace("<", _IN_CODE), text)
    for _depth in range(2):  # one style may stand in another
        text = _LINK.sub(r"[\2](\1)", _STYLED.sub(_styled, text))
    text, folds = _FOLD.subn(lambda fold: f"**{fold[1].strip('* ')}**\n\n" if fold[1] else "", text)
    if folds:
        text = _FOLD_END.sub("\n", text)
    lines = _LIST.sub(_list, text).splitlines(keepends=True)
    # A table's row must stay one line.
    return "".join(line if "|" in line else _BREAK.sub("\n", line) for line in lines).replace(_IN_CODE, "<")


def _styled(found: re.Match[str]) -> str:
    tag, before, words, after = found.groups()
    return f"{before}{_MARKS[tag]}{words}{_MARKS[tag]}{after}"


def _list(found: re.Match[str]) -> str:
    marker = "-" if found[1] == "u" else "1."
    return "".join(f"{marker} {item.strip()}\n" for item in _ITEM.findall(found[2]))
