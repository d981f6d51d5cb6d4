"""Shields what a writer meant literally from a strict CommonMark parser, which would swallow it.

Marks are put in before parsing and taken out of everything parsed, so they need not know where code is.
They are Unicode noncharacters, which the parser treats as letters.
"""

import re

_GLUE = "\ufdd0"
_STAND_INS = {"*": "\ufdd1", "_": "\ufdd2", "~": "\ufdd3", "\\": "\ufdd4", "|": "\ufdd5"}
SPOILER_START, SPOILER_END = "\ufdd6\ufdd7"
FORMULA_START, FORMULA_END = "\ufdd8\ufdd9"
MARKS = re.compile("([\ufdd6-\ufdd9])")
_MARKS_AS_WRITTEN = str.maketrans(
    {SPOILER_START: "||", SPOILER_END: "||", FORMULA_START: "", FORMULA_END: ""}
)
_HIDE = str.maketrans(_STAND_INS)
_UNPRINTABLE = re.compile("[\0-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\ufdd0-\ufdd9]")
_LINE_BREAK = re.compile("\r\n?|[\x0b\x0c\x85]")

_DUNDERS = (
    "init|main|name|file|all|doc|dict|class|str|repr|call|new|del|len|eq|lt|hash|iter|next|enter|exit|slots"
    "|getattribute|del(?:attr|item)|bool|bytes|int|float|index|format|reversed|missing|ne|le|gt|ge|sub|mul"
    "|a(?:enter|exit|iter|next|wait)|[gs]etstate|get|set|module|qualname|annotations|mro|bases|builtins|author"
    "|add|future|pycache|version|proto|tests|mocks|contains|post_init|[gs]et(?:attr|item)|FILE|LINE"
)
_MAX_NESTING = 20
_SPARE_CELLS = 10_000

# Each pattern starts with a fixed character, because the regex engine can then skip to it.
_URL = re.compile(r"://[^\s<>`|*]*[^\s<>`|*_~.,;:!?)\]]")
_BACKSLASHED = re.compile(r"\\(?P<drive>(?<=\b[A-Za-z]:\\)|(?<=¯\\))?[^\s`|*]*+(?:(?<=\\)\*(?=\.))?")
_NOT_AN_ESCAPE = re.compile(r"\\[A-Za-z]")
_FORMULA = re.compile(
    r"""\\\( (?:[^\n`\\]|\\[^()\n])++ \\\)
      | \\\[ (?:[^`\\]|\\[^\[\]]){1,1000}+ \\\]
      | \$\$ [^$`]{1,1000}+ \$\$
      | \$(?!\s) [^$`\n]{1,300}+ (?<!\s)\$(?!\d)  # not two prices
    """,
    re.X,
)
_TEX = re.compile(r"\\[A-Za-z]{2}|[\w})]\^|_\{|\d\\%")
_ALGEBRA = re.compile(r"(?=[^A-Za-z]*+[A-Za-z])(?!.*[A-Za-z]{3})[\w =<>+*/().,'-]+(?<=[\w)'])", re.A)
_PROSE = re.compile(r"\$\d[^\\{]* [A-Za-z]{3}")
_SPOILER = re.compile(
    r"""\|\|(?<![A-Za-z0-9|)\]\\]\|\|)                       # not a||b
    (?: (?!\s) (?P<tight>(?:`[^`\n]++`|[^`|]){1,2000}+) (?<![\s\\])
      | (?:(?<![^\n]\|\|)|(?<=:\ \|\|)) \ (?P<spaced>[^`|\n]{1,2000}+) (?<=\S\ )(?=\|\|[.!]?$)
    ) \|\|(?!\|)""",
    re.X | re.M,
)
_TIGHT_ROW = re.compile(r"\|[^|\s]")
_IDENTIFIER = re.compile(
    rf"_(?<![\w\\]_)(?:_(?:{_DUNDERS})__(?!\w)"
    r"|_?[^\W_]\w{0,60}_(?=\.[a-z]|\(|/\w)"  # __about__.py, __or__()
    r"|(?<=[/.@]_)\w++(?<=_))"
)
_STARS = re.compile(
    r"""\*(?:
        (?<=[A-Za-z0-9)\]%]\*)(?:(?=[A-Za-z0-9(])|\*(?=\d))        # a*b, 2**8
      | (?<=(?<![\w*])[a-z0-9]\*)\*++(?=[a-z]++(?!\*)|\([\w-]{1,3}[-+*/)])  # x**y, 2**(n-1)
      | (?<![\w*\\)]\*)(?:(?=\.[\w*{])|\*?/\*+)                    # *.log, **/*
      | (?<=/\*)\*?(?=/)                                           # src/**/test
      | (?<=\s\*)(?=/\s|/$) | (?<=(?<!\S)/\*)\*?(?=\s)             # /* a comment */
      | (?<=[ (]\*)(?:args|\*kwargs)(?=[,):])                      # f(*args, **kwargs)
      | (?<=(?<![\w.)"])\.\*)(?!\*) | (?<=\.\*)(?=[a-z])           # .* in a pattern
      | (?<=\ [a-z]\.\*)(?=,|\ FROM)                              # SELECT a.*, b.*
      | (?<=["'(\[]\*)(?=["')\],]) | (?<=-\*)(?=-)                 # COUNT(*), -*-
      | (?<![^\n]\*)(?:\ \*){4}(?!\ \*)                            # a cron line
    )""",
    re.X,
)
_TILDE = re.compile(r"~(?<![~\\]~)(?!~)")
_HTML = re.compile(r"<(?<!\]\(<)(?=[A-Za-z/!?])(?!https?://[^\s<>]*+>)")
_STARRED = re.compile(
    r"(?P<stars>\*(?<![*\\]\*)(?P<strong>\*\*?+)?+)(?!\s)"
    r"(?P<words>(?:[^*\n]++|(?(strong)\*(?!\*)|(?!)))++)(?<!\s)(?P=stars)(?!\*)"
)
_SPACED_LABEL = re.compile(r"\*\*(?<!\S\*\*)\w[^*\n]{0,80}+(?<=: )(?=\*\*[^*\n]*+(?:$|(?<=\s)\*))", re.M)
_TABLE_ROW = re.compile(r"^ *\|.*`.*", re.M)
_CODE_SPAN = re.compile(r"`[^`]*`")
_BARE_PIPE = re.compile(r"(?<!\\)\|")
_NOT_A_QUOTE = re.compile(r">(?<![^\n]>)(?=>> |[=\d_.:])")
_TOO_DEEP = re.compile(rf"\n(?:[ \t]*+(?:>|[-+*][ \t]|\d{{1,9}}[.)][ \t])){{{_MAX_NESTING}}}")


def printable(text: str) -> str:
    """Unify line breaks, and replace what no platform takes or a terminal would obey."""
    text = text.removeprefix("\ufeff")
    if not _UNPRINTABLE.search(text):
        return text
    text = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    return _UNPRINTABLE.sub("\ufffd", _LINE_BREAK.sub("\n", text))


def shield(text: str) -> str:
    if "://" in text:
        text = _URL.sub(_hide, text)
    if "\\" in text or "$" in text:
        text = _FORMULA.sub(_mark_formula, text)
        text = _BACKSLASHED.sub(_hide_path_or_pattern, text)
    if "_" in text:
        text = _IDENTIFIER.sub(_hide, text)
    if "~" in text:
        text = _TILDE.sub(_hide, text)
    if "*" in text:
        text = _STARRED.sub(_glue_punctuation, _STARS.sub(_hide, text))
        text = _SPACED_LABEL.sub(rf"\g<0>{_GLUE}", text)  # as in "**Note: **text"
    if "<" in text:
        text = _HTML.sub("<" + _GLUE, text)
    if "||" in text:
        text = _SPOILER.sub(_mark_spoiler, text)
    if "|" in text:
        # The parser pads short rows, so one very wide row can make a table far larger than its text.
        lines = text.split("\n")
        if len(lines) * max(line.count("|") for line in lines) > 2 * len(text) + _SPARE_CELLS:
            text = text.replace("|", _STAND_INS["|"])
        text = _TABLE_ROW.sub(lambda row: _CODE_SPAN.sub(_hide_pipes, row[0]), text)
    if ">" in text:
        text = _NOT_A_QUOTE.sub(_GLUE + ">", text)
    # The parser's time grows with depth times lines. It also drops link definitions, unless they are broken.
    text = _TOO_DEEP.sub(lambda markers: markers[0] + _GLUE, "\n" + text)[1:]
    return text.replace("]:", f"]{_GLUE}:")


def unshield(text: str) -> str:
    """Spoilers and formulas go back to how they were written. Split at `MARKS` first to act on them."""
    if not text.isascii():
        text = text.translate(_MARKS_AS_WRITTEN) if MARKS.search(text) else text
        text = text.replace(_GLUE, "")
        for character, stand_in in _STAND_INS.items():
            text = text.replace(stand_in, character)
    return text


def inside_of(formula: str) -> str:
    edge = 2 if formula.startswith(("$$", "\\")) else 1
    return formula[edge:-edge]


def _mark_formula(found: re.Match[str]) -> str:
    formula = found[0]
    if _TEX.search(formula):
        is_formula = not _PROSE.match(formula)
    else:  # `\[a\]` is Markdown for brackets, and `$a,$b` are variables
        is_apart = not found.string[found.end() : found.end() + 1].isalnum()
        is_bracketed = formula.startswith("\\[") and not formula[2].isspace()
        if is_bracketed or not (is_apart and _ALGEBRA.fullmatch(inside_of(formula).strip())):
            return formula
        is_formula = True
    return f"{FORMULA_START}{_hide(found)}{FORMULA_END}" if is_formula else _hide(found)


def _mark_spoiler(found: re.Match[str]) -> str:
    text, start = found.string, found.start()
    line_start = text.rfind("\n", max(0, start - 2000), start) + 1
    if _TIGHT_ROW.match(text, line_start) and not text[start - 1].isspace():  # empty cells of a table
        return found[0]
    return f"{SPOILER_START}{found[0][2:-2]}{SPOILER_END}"


def _hide(found: re.Match[str]) -> str:
    return found[0].translate(_HIDE)


def _hide_path_or_pattern(found: re.Match[str]) -> str:
    """Where one backslash in a word is no Markdown escape, the others are not either."""
    return _hide(found) if found["drive"] is not None or _NOT_AN_ESCAPE.search(found[0]) else found[0]


def _hide_pipes(found: re.Match[str]) -> str:
    return _BARE_PIPE.sub(_STAND_INS["|"], found[0])


def _glue_punctuation(found: re.Match[str]) -> str:
    """CommonMark wants a space outside emphasis that starts or ends in punctuation. CJK text has none."""
    stars, words = found.group("stars", "words")
    if (
        (words[0].isalnum() and words[-1].isalnum())
        or (stars == "*" and words.isascii())
        or words[-1] == "\\"
    ):
        return found[0]
    return f"{stars}{'' if words[0] == '_' else _GLUE}{words}{'' if words[-1] == '_' else _GLUE}{stars}"
