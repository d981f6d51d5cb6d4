"""Which encoding a text is in, for files that people saved and pages that servers label loosely."""

import codecs
import re

_CONTROL = re.compile(rb"[\0-\x06\x0e-\x1a\x1c-\x1f]|\x1b\$")
"""Those that terminals do not use. One hints at UTF-16, ISO-2022 or no text."""
# These are slow, or give text that cannot be stored.
_PYTHON_ONLY = ("idna", "punycode", "unicode-escape", "raw-unicode-escape", "undefined", "utf-7")
# Browsers read each of these labels as a larger set, and pages rely on that.
_AS_BROWSERS_READ = {
    "ascii": "cp1252",
    "iso8859-1": "cp1252",
    "iso8859-9": "cp1254",
    "iso8859-11": "cp874",
    "tis-620": "cp874",
    "gb2312": "gb18030",
    "gbk": "gb18030",
    "big5": "cp950",
    "shift_jis": "cp932",
    "euc_kr": "cp949",
}


def encoding_named(label: str) -> str | None:
    """`None` for a label that names no character set."""
    try:
        name = codecs.lookup(label).name
        if name in _PYTHON_ONLY:
            return None
        b"text".decode(name, "replace")  # refuses those that give no text, such as base64
    except (LookupError, ValueError):
        return None
    return _AS_BROWSERS_READ.get(name, name)


def encoding_of(data: bytes) -> str | None:
    """`None` for what is no text. Most is UTF-8, and need not wait for chardet."""
    if _is_utf8(data):
        return "utf-8"
    import chardet

    return chardet.detect(data, max_bytes=len(data) + 1, prefer_superset=True)["encoding"]


def _is_utf8(data: bytes) -> bool:
    """A stray byte or a cut end does not count against it."""
    if _CONTROL.search(data):
        return False
    text = data.decode(errors="ignore")
    stray = len(data) - len(text.encode())
    beyond_ascii = len(text) - len(text.encode("ascii", "ignore"))
    return stray * 10 <= beyond_ascii or data.startswith(codecs.BOM_UTF8)
