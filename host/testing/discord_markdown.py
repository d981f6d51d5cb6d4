"""What a reader sees of a Discord message, by the client's rules. It shares no code with our writer."""

import re

_ANY = r"(?:\\.|[^\\])"
_RULES = {
    name: re.compile(pattern, re.S)
    for name, pattern in {
        "escape": r"\\([^0-9A-Za-z\s])",
        "block": r"```(?:[\w+#.-]+\n)?\n*([^\n].*?)\n*```",
        "code": r"(?P<ticks>`+)(.*?[^`])(?P=ticks)(?!`)",
        "autolink": r"<(https?://[^\s>]+)>",
        "url": r"(https?://[^\s<]+[^\s<.,:;\"')\]])",
        "link": r"\[([^\[\]\n]+)\]\(<?https?://[^\s)]+\)",
    }.items()
}
# The longest match wins, and the first of equals.
_EMPHASIS = [
    re.compile(pattern, re.S | re.A)
    for pattern in (
        r"\*(?=\S)((?:\*\*|\\.|\s+(?:\\.|[^\s*\\]|\*\*)|[^\s*\\])+?)\*(?!\*)",
        r"_((?:__|\\.|[^\\_])+?)_\b",
        rf"\*\*({_ANY}+?)\*\*(?!\*)",
        rf"__({_ANY}+?)__(?!_)",
        rf"~~({_ANY}+?)~~(?!_)",
        r"\|\|(.+?)\|\|",
    )
]
_QUOTE = re.compile(r" *>>> (?P<rest>(?s:.*))| *> .*(?:\n *> .*)*")
_HEADING = re.compile(r"(?:#{1,3}|-#) +(?=\S)")
_BULLET = re.compile(r"( *)[-*] +(?=\S)")
_ORDINARY = re.compile(r"[^\\`<h\[*_~|\n]+|.", re.S)


def visible(content: str) -> str:
    return _read(content.strip(), quoted=False).replace("\u200b", "")


def _read(source: str, *, quoted: bool) -> str:
    seen: list[str] = []
    at = 0
    while at < len(source):
        text, at = _next(source, at, quoted)
        seen.append(text)
    return "".join(seen)


def _next(source: str, at: int, quoted: bool) -> tuple[str, int]:
    if at == 0 or source[at - 1] == "\n":
        if not quoted and (found := _QUOTE.match(source, at)):
            return _read(found["rest"] or re.sub(r"(?m)^ *> ", "", found[0]), quoted=True), found.end()
        if found := _HEADING.match(source, at):
            return "", found.end()
        if found := _BULLET.match(source, at):
            return found[1] + "• ", found.end()
    for name, rule in _RULES.items():
        if found := rule.match(source, at):
            if name == "code":
                return re.sub(r"^ (?= *`)|(?<=`) $", "", found[2]), found.end()
            return _read(found[1], quoted=True) if name == "link" else found[1], found.end()
    if matches := [found for rule in _EMPHASIS if (found := rule.match(source, at))]:
        found = max(matches, key=lambda match: match.end())
        return _read(found[1], quoted=True), found.end()
    end = found.end() if (found := _ORDINARY.match(source, at)) else len(source)
    return source[at:end], end
