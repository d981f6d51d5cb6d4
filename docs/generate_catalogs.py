"""Brings each catalog in hooks/locales in line with the source. Name a language, such as `fr`, to start its own."""

import ast
import sys
from collections.abc import Iterator
from pathlib import Path

import polib
from babel.messages.plurals import get_plural

ROOT = Path(__file__).parent.parent
LOCALES = ROOT / "hooks" / "locales"
PACKAGES = ("hooks", "pairing", "dispatcher", "channels", "host")
LITERALS = {"_": 1, "ngettext": 2}
"""How many of each function's arguments are the message."""


def sources() -> Iterator[Path]:
    for package in PACKAGES:
        yield from sorted((ROOT / package).rglob("*.py"))


def messages() -> dict[str, str | None]:
    """Each English message, with its plural if it has one, in the order of the source."""
    found: dict[str, str | None] = {}
    for file in sources():
        calls = [node for node in ast.walk(ast.parse(file.read_bytes())) if isinstance(node, ast.Call)]
        for call in sorted(calls, key=lambda call: call.lineno):
            if isinstance(call.func, ast.Name) and call.func.id in LITERALS:
                forms = call.args[: LITERALS[call.func.id]]
                if not all(isinstance(form, ast.Constant) for form in forms):
                    raise ValueError(f"{file}:{call.lineno}: give a literal, and its values by name")
                singular, *plural = map(ast.literal_eval, forms)
                found[singular] = plural[0] if plural else None
    return found


def updated(language: str, wanted: dict[str, str | None]) -> polib.POFile:
    file = LOCALES / f"{language}.po"
    catalog = polib.pofile(str(file), wrapwidth=0) if file.exists() else _new(language)
    forms = int(catalog.metadata["Plural-Forms"].partition(";")[0].removeprefix("nplurals="))
    known = {(entry.msgid, entry.msgid_plural or None): entry for entry in catalog}
    catalog[:] = [known.get(message) or _blank(*message, forms) for message in wanted.items()]
    return catalog


def _new(language: str) -> polib.POFile:
    catalog = polib.POFile(wrapwidth=0)
    catalog.metadata = {
        "Language": language,
        "Content-Type": "text/plain; charset=UTF-8",
        "Plural-Forms": get_plural(language).plural_forms,
    }
    return catalog


def _blank(singular: str, plural: str | None, forms: int) -> polib.POEntry:
    if plural is None:
        return polib.POEntry(msgid=singular)
    return polib.POEntry(msgid=singular, msgid_plural=plural, msgstr_plural=dict.fromkeys(range(forms), ""))


if __name__ == "__main__":
    wanted = messages()
    for language in sorted({*sys.argv[1:], *(file.stem for file in LOCALES.glob("*.po"))}):
        catalog = updated(language, wanted)
        catalog.save(str(LOCALES / f"{language}.po"))
        print(f"{language}.po: {len(catalog.untranslated_entries())} to translate")
