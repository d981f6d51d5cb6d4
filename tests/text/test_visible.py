import pytest
from fuzzing import fuzzed
from hypothesis import given
from hypothesis import strategies as st

from replylane.dispatcher.visible import Visible, preview_text, visible_text, without_reasoning

PIECES = [
    *["<think>", "</think>", "<THOUGHT>", "</thought>", "<thi", "nk>", "<", ">", "<|im_end|>"],
    *["[THINK]", "[/THINK]", "NO_REPLY", "NO_", "REPLY", "no_reply", "HEARTBEAT_OK", "───"],
    *["`", "```", "~~~", "\n", "\n\n", "\r\n", " ", "**", ".", "。", '"', "word", " tag"],
]
soup = st.lists(st.sampled_from(PIECES), max_size=14).map("".join)


def previews(text, *, filtered):
    return [preview_text(text[:size], filtered=filtered) for size in range(len(text) + 1)]


@pytest.mark.parametrize(
    "text",
    [
        "  padded  ",
        "Error 402: rate limit exceeded, so check your billing.",
        '{"error": {"type": "overloaded_error"}}',
        "NO_REPLY Hello",
        "say NO_REPLY to skip",
        "The flag is called no_reply",
        "no_replying is rude",
        "a HEARTBEAT_OK in the middle",
        "heartbeat_ok",
        "HEARTBEAT_OKAY",
        "It ends with `<|im_end|>`",
        "a <|im_end|> b",
        "<s>struck</s>",
        "a\n───\nb",
        "👍",
        "...",
    ],
)
def test_other_text_stays_exactly(text):
    assert visible_text(text) == Visible(text)


@pytest.mark.parametrize(
    ("skip", "texts"),
    [
        ("empty", ["", "  \n", "\u200b", "<think>x</think>", "<|im_end|>", "</s>"]),
        (
            "silent",
            ["NO_REPLY", " no_reply\n", "NO_REPLY NO_REPLY", "**NO_REPLY**", "NO_REPLY.", '"NO_REPLY"'],
        ),
        ("silent", ['{"action":"NO_REPLY"}', "<think>x</think>NO_REPLY", "───", "\ufeffNO_REPLY\r\n"]),
        ("heartbeat", ["HEARTBEAT_OK", "**HEARTBEAT_OK**", "HEARTBEAT_OK!", "HEARTBEAT_OK<|im_end|>"]),
    ],
)
def test_nothing_is_left(skip, texts):
    assert {visible_text(text) for text in texts} == {Visible("", skip, skip == "heartbeat")}


@pytest.mark.parametrize(
    ("text", "left"),
    [
        ("Done. NO_REPLY", "Done."),
        ("Done.\r\n[NO_REPLY]\r\n", "Done."),
        ("**Done.**NO_REPLY", "**Done.**"),
        ("👍 NO_REPLY", "👍"),
        ("NO_REPLY\nHello", "Hello"),
        ("NO_REPLYHello", "Hello"),
        ("HEARTBEAT_OK disk full", "disk full"),
        ("**HEARTBEAT_OK** - disk full", "disk full"),
        ("disk full HEARTBEAT_OK", "disk full"),
        ("line 1\n\nline 2\nHEARTBEAT_OK", "line 1\n\nline 2"),
        ("<|im_start|>assistant\nHi<|im_end|>\n<|endoftext|>", "Hi"),
        ("Hi</s>", "Hi"),
        ("```\na\n```<|im_end|>", "```\na\n```"),
        ("```\na\n```\nNO_REPLY", "```\na\n```"),
        ("\ufeff<think> x </think>\r\n\r\n    code", "\ufeff    code"),
        ("\ufeff<think> x", ""),
        ("a\n<think>x</think>\nb", "a\nb"),
    ],
)
def test_only_the_token_or_block_goes(text, left):
    assert visible_text(text).text == left
    assert visible_text(text).had_heartbeat == ("HEARTBEAT_OK" in text)


def test_the_transcript_keeps_tokens_but_not_reasoning():
    assert without_reasoning("<think>x</think>\nNO_REPLY") == "NO_REPLY"


@pytest.mark.parametrize("filtered", [False, True])
@pytest.mark.parametrize(
    "text", ["NO_REPLY", "no_reply.\n", "**HEARTBEAT_OK**\n", '{\n"action": "NO_REPLY"\n}']
)
def test_no_prefix_of_a_token_shows(text, filtered):
    assert set(previews(text, filtered=filtered)) == {""}


def test_a_real_no_shows_once_it_cannot_be_the_token():
    assert preview_text("NO, it", filtered=False) == "NO, it"
    assert preview_text("No way", filtered=False) == "No way"


@pytest.mark.parametrize(
    ("text", "safe"),
    [
        ("One. Two", "One."),
        ("One.", ""),
        ("One\nTwo", "One\n"),
        ("一。二", "一。"),
        ("Key: eyJh.eyJz.c2ln", ""),
        ("Use `a. b", ""),
        ("Hi. Use `a. b` and", "Hi."),
        ("Use `a\nb", ""),
        ("A ` mark.\n\nNext. And", "A ` mark.\n\nNext."),
        ("Hi\n```\na.\n\nb\n", "Hi\n"),
        ("Hi\n```\na\n```\nb", "Hi\n```\na\n```\n"),
        ("Hi\n-----BEGIN KEY-----\nabc\n\ndef\n", "Hi\n"),
        ("Hi\n-----BEGIN KEY-----\nabc\n-----END KEY-----", "Hi\n"),
        ("-----BEGIN KEY-----\nabc\n-----END KEY-----\nb", "-----BEGIN KEY-----\nabc\n-----END KEY-----\n"),
        ("A ` mark -----BEGIN KEY-----\na: b\n\nabc\n", ""),
    ],
)
def test_filtered_previews_end_where_a_filter_sees_whole_secrets(text, safe):
    assert preview_text(text, filtered=True) == safe


@fuzzed
@given(soup | st.text())
def test_a_second_pass_changes_nothing(text):
    once = visible_text(text)
    assert visible_text(once.text).text == once.text
    assert (once.skip is None) == bool(once.text)
    assert without_reasoning(without_reasoning(text)) == without_reasoning(text)
    remaining = iter(text)
    assert all(character in remaining for character in once.text)


@fuzzed
@given(
    before=st.sampled_from(["", "Hi.", "Hi. ", "Hi\n", "`a`\n\n", "```\na\n```\n"]),
    name=st.sampled_from(["think", "Thinking", "THOUGHT"]),
    body=st.lists(
        st.sampled_from(["§", "`§", "\n", "\n```\n", " ", ". ", "<", "NO_REPLY", "<think>", "§ tag "])
    ),
    after=st.sampled_from([None, "", "\nBye."]),
    ending=st.sampled_from(["", "\nNO_REPLY", " **HEARTBEAT_OK**", "<|im_end|>", "\nNO_REPLY\nNO_REPLY"]),
    filtered=st.booleans(),
)
def test_streaming_shows_no_reasoning_tag_or_token(before, name, body, after, ending, filtered):
    text = f"{before}<{name}>{''.join(body)}§" + ("" if after is None else f"</{name}>{after}") + ending
    final = visible_text(text).text
    assert final.split() == (before + (after or "")).split()
    for preview in previews(text, filtered=filtered):
        assert final.startswith(preview.rstrip())
