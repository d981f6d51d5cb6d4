import re

import pytest
import regex
from fuzzing import fuzzed
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace
from reading import DISCORD, FORMATS, IRC, TELEGRAM, TERMINAL, chunks, shown

from replylane.channels.formatting import render
from replylane.hooks.channel import Chunk
from replylane.hooks.messages import Button, Presentation, ReplyPayload
from replylane.host.testing.discord_markdown import visible


def styles(text, **options):
    return [
        (span.style, chunk.text[span.start : span.end])
        for chunk in chunks(text, TELEGRAM, **options)
        for span in chunk.spans
    ]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("🎉 ***a*** ~~b~~", [("bold", "a"), ("italic", "a"), ("strike", "b")]),
        ("**注意：**明天", [("bold", "注意：")]),
        ("# a **b** `c` d", [("bold", "a b "), ("code", "c"), ("bold", " d")]),
        ("- ```\n  a\n  ```\n" * 2 + "- ```py\n  b\n  ```", [("pre", "a"), ("pre", "a"), ("pre", "b")]),
        ("> a\n> > b", [("quote", "a\nb")]),
        ("[`a`](https://example.com) [b](tg://user?id=1) [c](http://localhost)", [("link", "a")]),
        ("**hi @alice** ann@example.com", [("bold", "hi "), ("code", "@alice")]),
        (
            "https://example.com/@alice `@bob_b` [@carol](https://example.com)",
            [("code", "@bob_b"), ("link", "@carol")],
        ),
        ("@bob`s`", [("code", "@bob"), ("code", "s")]),
        ("&#64;alice @bo**b_b**", [("code", "@alice"), ("code", "@bob_b")]),
        ("| a | b |\n|-|-|\n| c | d |\nThe **end**.", [("pre", "a  b\n─  ─\nc  d"), ("bold", "end")]),
        ("| a | bb |\n|-|-|\n| ccc | d |", [("pre", "a    bb\n───  ──\nccc  d")]),
    ],
)
def test_telegram_styles(text, expected):
    assert styles(text) == expected


@pytest.mark.parametrize(
    ("text", "written"),
    [
        ("**a** _b_ ~~c~~ `d_e` f_g", r"**a** *b* ~~c~~ `d_e` f\_g"),
        (
            "https://example.com/a_b and [c](https://example.com/(d))",
            "https://example.com/a_b and [c](https://example.com/%28d%29)",
        ),
        ("> a\n>\n> b\n\nc", "> a\n> \n> b\n\nc"),
        ("```py\nx\n```", "```py\nx\n```"),
        ("- a\n  - b\n- c\n\n1. d", "• a\n   • b\n• c\n\n1\\. d"),
        ("> a\n> ```\n\n    b", "> a\n```\nb\n```"),
        ("-` a``b`", r"\- a\`\`b"),
        ("[🎉 a](https://e.org)", "🎉 a (https://e.org)"),
        ("<@&1>", r"\<@&1>"),
    ],
)
def test_discord_markdown(text, written):
    assert chunks(text, DISCORD) == [Chunk(written)]


@pytest.mark.parametrize(
    ("text", "written"),
    [
        ("<details><summary>List</summary>\n\n- a\n- b\n\n</details>\nEnd", "**List**\n\n• a\n• b\n\nEnd"),
        (
            "<details>\n<summary><b>Log</b></summary>\n```\n<b>x</b>\n```\n</details>",
            "**Log**\n\n```\n<b>x</b>\n```",
        ),
        ("<ol>\n  <li><i>a</i></li>\n  <li><code>b</code></li>\n</ol>", "1\\. *a*\n2\\. `b`"),
        (
            '<b>See <a href="https://e.org/a">this</a></b><br>`<i>c</i>`',
            "**See [this](https://e.org/a)**\n`<i>c</i>`",
        ),
    ],
)
def test_html_that_lays_a_reply_out_is_applied(text, written):
    assert chunks(text, DISCORD) == [Chunk(written)]


@pytest.mark.parametrize(
    "text",
    ["In HTML, write <b>this</b>.", "<p><b>a</b><br>b</p>", "Put <br> or <details> there.", "x<i>1</i>y"],
)
def test_html_that_a_reply_is_about_shows_as_written(text):
    assert shown(text, TELEGRAM) == [text]


def test_the_discord_reader_applies_markdown():
    content = "# a\n> **b** __c__ ||d|| \\* `*e*` [f](https://g.org) https://g.org/_h_\n```py\n_i_\n```"
    assert visible(content) == "a\nb c d * *e* f https://g.org/_h_\n_i_"


def test_plain_markup_spells_out_what_styles_would_say():
    assert shown("> **a**\n> ~~b~~\n\n[c](https://d.org)", TERMINAL) == ["> a\n> ~~b~~\n\nc (https://d.org)"]
    assert shown("a\n\n```\nb\n  c\n```", IRC) == ["a", "b", "  c"]


def test_a_wide_table_becomes_labelled_rows():
    table = "| Name | Role | Notes |\n|-|-|-|\n| Ann | Lead | Likes long walks by the sea |\n| Bo | Dev | |"
    assert shown(table, TELEGRAM) == [
        "Name: Ann\nRole: Lead\nNotes: Likes long walks by the sea\n\nName: Bo\nRole: Dev"
    ]


def test_literal_text_keeps_its_markup_and_pings_nobody():
    text = "# **a** `b` [c](d) @alice"
    assert all(shown(text, formatting, plain=True) == [text] for formatting in FORMATS.values())
    assert styles(text, plain=True) == [("code", "@alice")]


@pytest.mark.parametrize("markup", FORMATS)
def test_broken_characters_do_no_harm(markup):
    text = "\ufeffa\0b\ud800c\x1b[2J\ud83e\udd8a\r\nd"
    assert "\n".join(shown(text, FORMATS[markup])) == "a�b�c�[2J🦊\nd"


@pytest.mark.parametrize(
    ("text", "first"),
    [
        ("aaaa bbbb cccc\n\nd\ne. f gggggggg", "aaaa bbbb cccc"),
        ("aaaa bbbb cccc\nd. e fffffffff", "aaaa bbbb cccc"),
        ("aaaa bbbb cccc. d e fffffffff", "aaaa bbbb cccc."),
        ("aaaa bbbb cccc d e fffffffff", "aaaa bbbb cccc d e"),
        ("aa https://e.org/bbbbbbbb c", "aa"),
    ],
)
def test_cuts_prefer_paragraph_line_sentence_word(text, first):
    assert shown(text, replace(TERMINAL, max_length=24))[0] == first


def test_styles_reopen_after_a_cut():
    code = "```py\n" + "    x = 1\n" * 900 + "```"
    assert all(re.fullmatch(r"```py\n(    x = 1\n)+```", chunk.text) for chunk in chunks(code, DISCORD))
    for text, style in ((code, "pre"), (f"**{'a ' * 5000}a**", "bold"), ("> a\n" * 5000, "quote")):
        pieces = chunks(text, TELEGRAM)
        assert len(pieces) == 3
        assert all([(s.style, s.start, s.end) for s in c.spans] == [(style, 0, len(c.text))] for c in pieces)


def test_a_link_reopens_after_a_cut():
    pieces = chunks("a" * 30 + " [b b b b b b b b b b](https://e.org)", replace(TELEGRAM, max_length=40))
    assert [[span.detail for span in chunk.spans] for chunk in pieces] == [["https://e.org"]] * 2


def test_the_reserve_stays_free():
    assert [len(c.text) for c in render(ReplyPayload("q" * 4096), TELEGRAM, reserve=18)] == [4078, 18]


def test_text_is_a_caption_if_it_fits_and_else_follows_the_media():
    def layout(text):
        payload = ReplyPayload(text, media_urls=("/a.png", "/b.png"), reply_to_id="7")
        return [(chunk.media, len(chunk.text), chunk.reply_to_id) for chunk in render(payload, TELEGRAM)]

    assert layout(None) == [("/a.png", 0, "7"), ("/b.png", 0, None)]
    assert layout(f"**{'q' * 1024}**") == [("/a.png", 0, "7"), ("/b.png", 1024, None)]
    assert layout("🦊" * 513) == [("/a.png", 0, "7"), ("/b.png", 0, None), (None, 513, None)]


def test_buttons_are_rewrapped_and_none_is_lost():
    buttons = tuple(Button(str(number), data=str(number)) for number in range(27))
    pieces = render(ReplyPayload("a " * 1500, presentation=Presentation((buttons,))), DISCORD)
    assert [[len(row) for row in chunk.buttons] for chunk in pieces] == [[], [5] * 5, [2]]
    assert tuple(button for chunk in pieces for row in chunk.buttons for button in row) == buttons


def test_what_a_channel_cannot_attach_is_written_out():
    links = Presentation(((Button("Docs", url="https://e.org"), Button("Ann", url="tg://user?id=1")),))
    payload = ReplyPayload("Hi", "/home/ann/a_b.png", ("https://e.org/c.png",), presentation=links)
    assert render(payload, TERMINAL) == [
        Chunk("Hi\na_b.png\nhttps://e.org/c.png\nDocs: https://e.org\nAnn: tg://user?id=1")
    ]
    last = render(payload, TELEGRAM)[-1]
    assert (last.text, last.buttons) == ("Hi\nAnn: tg://user?id=1", (links.buttons[0][:1],))


# fmt: off
PIECES = [
    "*", "**", "***", "_", "__", "~~", "`", "``", "\n```\n", "```\n", "\n```a\n", "\\", "|", "||", "[", "]", "(", ")",
    "![", "<", ">", "\n", "\n\n", " ", " ", "    ", "\t", "\n> ", "\n- ", "\n7. ", "\n# ", "\n|-|-|\n", "]: ", "-", ".",
    ":", "$", "^", "Ж", "Ж", "Ж", "a", "，", "🦊", "@bob", "<b>", "&amp;",
    "https://e.org/", "](https://e.org/x)", "]()", '"',
]
# fmt: on
markdown = st.lists(st.sampled_from(PIECES), max_size=40).map("".join)
limits = st.sampled_from([60, 2000])


def squeezed(messages):
    return "".join("".join(messages).split())


@fuzzed
@given(markdown, st.sampled_from(list(FORMATS.values())), limits)
def test_every_letter_shows_and_every_chunk_is_valid(text, formatting, limit):
    pieces = chunks(text, replace(formatting, max_length=limit, max_spans=formatting.max_spans and 4))
    assert bool(pieces) == bool(text.strip())
    everything = "".join(chunk.text + "".join(span.detail or "" for span in chunk.spans) for chunk in pieces)
    assert everything.replace("%D0%96", "Ж").count("Ж") >= text.count("Ж")
    assert not re.search("[\ufdd0-\ufdd9]", everything)


@fuzzed
@given(markdown, limits)
def test_discord_shows_the_same_text_as_telegram(text, limit):
    # The two differ in which links they take, so this keeps only links that both do.
    text = text.replace("]", "").replace("<b>", ".[Ж Ж](https://e.org/(x_y))")
    assert squeezed(shown(text, replace(DISCORD, max_length=limit))) == squeezed(shown(text, TELEGRAM))


@fuzzed
@given(markdown, st.sampled_from(list(FORMATS.values())), limits)
def test_literal_text_shows_as_written(text, formatting, limit):
    assert squeezed(shown(text, replace(formatting, max_length=limit), plain=True)) == squeezed([text])


@fuzzed
@given(markdown, st.integers(8, 60))
def test_no_mention_is_left_bare_on_telegram(text, limit):
    for chunk in chunks(text.replace("https://", ""), replace(TELEGRAM, max_length=limit)):
        covers = [span for span in chunk.spans if span.style in ("code", "pre", "link")]
        for mention in re.finditer(r"(?<!\w)@[A-Za-z0-9_]{2,}", chunk.text):
            assert any(span.start < mention.end() and mention.start() < span.end for span in covers)


@fuzzed
@given(
    st.lists(st.sampled_from(["👨‍👩‍👧", "🇯🇵", "e\u0301", "👍🏽", "a", "각", "कि", "。", "*️⃣"])),
    st.integers(20, 40),
)
def test_no_cut_breaks_a_grapheme(clusters, limit):
    for formatting in FORMATS.values():
        messages = shown("".join(clusters), replace(formatting, max_length=limit), plain=True)
        assert [cluster for message in messages for cluster in regex.findall(r"\X", message)] == clusters


@fuzzed
@given(st.text(st.characters(exclude_categories=())), st.sampled_from(list(FORMATS.values())))
def test_any_text_renders(text, formatting):
    assert chunks("a" + text, replace(formatting, max_length=30))
