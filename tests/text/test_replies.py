"""Awkward model replies, judged by what the chat shows. Inputs and expectations are model-written."""

import json
from pathlib import Path

import pytest
from reading import FORMATS, shown

from replylane.dispatcher.visible import preview_text, visible_text

CASES = [
    case
    for path in sorted((Path(__file__).parent.parent / "cases").glob("*replies.json"))
    for case in json.loads(path.read_text("utf-8"))
]


def source(case):
    given = case["input"]
    return given if isinstance(given, str) else "".join(part * times for part, times in given["parts"])


@pytest.mark.parametrize("markup", FORMATS)
@pytest.mark.parametrize("case", CASES, ids=lambda case: case["id"])
def test_the_chat_shows(case, markup):
    messages = shown(visible_text(source(case)).text, FORMATS[markup])
    text, at = "\n".join(messages), 0
    assert bool(messages) == bool(case["must_show"])
    for piece in case["must_show"]:
        assert piece in text[at:]
        at = text.index(piece, at)
    assert [piece for piece in case["must_not_show"] if piece in text] == []
    assert {piece: text.count(piece) for piece in case.get("must_count", {})} == case.get("must_count", {})


@pytest.mark.parametrize("filtered", [False, True])
@pytest.mark.parametrize(
    "case",
    # Without an opening tag, nothing tells reasoning from an answer until it has ended.
    [
        case
        for case in CASES
        if case["id"].startswith(("reasoning", "silent")) and "close-only" not in case["id"]
    ],
    ids=lambda case: case["id"],
)
def test_previews_show_only_the_start_of_the_final_text(case, filtered):
    text = source(case)
    final = visible_text(text).text
    for size in range(len(text) + 1):
        assert final.startswith(preview_text(text[:size], filtered=filtered).rstrip(" \n*")), text[:size]
