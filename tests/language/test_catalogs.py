"""Every notice is in every catalog. After adding one, run `python docs/generate_catalogs.py` and translate it."""

import ast
import re
import runpy
import string

import polib
import pytest
from bare_notices import bare_notices, constants_of
from pages import ROOT

from replylane.hooks.channel import REPEAT_MARK
from replylane.hooks.language import ENGLISH, LOCALES, _, languages, translate

generator = runpy.run_path(str(ROOT / "docs" / "generate_catalogs.py"))
SOURCES = {
    str(file.relative_to(ROOT)): file.read_text("utf-8")
    for file in generator["sources"]()
    if "testing" not in file.relative_to(ROOT).parts
}
NOT_WORDS = {"'off'"}
"""Literals on the way to a chat that are the same in each language."""

each_language = pytest.mark.parametrize("language", sorted(languages() - {ENGLISH}))


@pytest.fixture(scope="module")
def messages():
    return generator["messages"]()


def catalog(language):
    return polib.pofile(str(LOCALES / f"{language}.po"))


def fixed_parts(text):
    """Placeholders with their formats, code, and commands as a channel with another prefix finds them."""
    fields = {(name, spec) for _text, name, spec, _kind in string.Formatter().parse(text) if name is not None}
    commands = re.findall(r"(?<![\w/.:~])/[a-z]+(?![a-z0-9_/])", text)
    return fields, sorted(re.findall("`[^`]+`", text)), sorted(commands)


def test_the_languages_that_are_promised():
    assert languages() >= {"en", "zh", "ru", "es", "pt", "de"}


@each_language
def test_a_catalog_translates_each_message_and_no_other(language, messages):
    translated = {each.msgid: each.msgid_plural or None for each in catalog(language).translated_entries()}
    assert translated == messages, "run `python docs/generate_catalogs.py`, and fill in the blanks"


@each_language
def test_a_translation_keeps_placeholders_and_commands_and_has_each_plural_form(language):
    entries = catalog(language)
    forms = int(re.match(r"nplurals=(\d)", entries.metadata["Plural-Forms"])[1])
    for entry in entries.translated_entries():
        texts = list(entry.msgstr_plural.values()) or [entry.msgstr]
        assert len(texts) == (forms if entry.msgid_plural else 1), entry.msgid
        for text in texts:
            assert fixed_parts(text) == fixed_parts(entry.msgid), text


@each_language
def test_what_must_fit_does(language):
    assert len(translate(REPEAT_MARK, language).encode()) <= len(REPEAT_MARK)
    assert re.fullmatch(r"1\D234\D5", translate(_("1,234.5"), language))


def test_no_words_reach_a_chat_past_the_catalogs():
    constants = [each for source in SOURCES.values() for each in constants_of(source)]
    found = [
        f"{name}:{line}: {words}"
        for name, source in SOURCES.items()
        for line, words in bare_notices(source, constants)
        if words not in NOT_WORDS
    ]
    assert found == [], "wrap these in `_`, and combine them with `join`"


@pytest.mark.parametrize(
    "source",
    [
        "notice('Sorry.')",
        "SORRY = 'Sorry.'\ndef f(active): active.conclude(Notice(SORRY))",
        "from .other import FAR\nnotice(FAR)",
        "def f(self, name):\n text = f'{name} failed'\n self._conversations.post(chat, text)",
        "def f(a): raise TurnFailed('model', _('Sorry.') if a else 'No.', 'for the trace')",
        "def f(): turn.chat.dispatcher.send_tool_result({'text': 'Wait.'})",
        "SORRY = _('Sorry.')\nnotice(f'{SORRY}!')",
        "notice(' '.join([_('One.'), name]))",
        "notice(_('It {verb}.', verb='failed'))",
        "def words(): return 'Broken.'\nstore.alerts.open('cause', words())",
        "async def _new(self, active, args) -> Text:\n lines = []\n lines.append('Done.')\n return lines[0]",
        "@api.command('roll', _('Roll'))\nasync def roll(call): return 'Six!'",
        "async def download(self, attachment): raise Refused('it is gone')",
        "ApprovalRequest(title=_('Pay?'), description='For good.')",
    ],
)
def test_that_check_finds_a_bare_notice(source):
    assert len(bare_notices(source, constants_of("FAR = 'Sorry.'"))) == 1


def test_no_function_that_marks_a_notice_also_uses_the_underscore_as_a_variable():
    for name, source in SOURCES.items():
        if re.search(r"\b_\(", source):
            for function in ast.walk(ast.parse(source)):
                if isinstance(function, ast.FunctionDef | ast.AsyncFunctionDef):
                    names = [each for each in ast.walk(function) if isinstance(each, ast.Name)]
                    uses = {type(each.ctx) for each in names if each.id == "_"}
                    assert len(uses) < 2, f"{name}: {function.name}"
