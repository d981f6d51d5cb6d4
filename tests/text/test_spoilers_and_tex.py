import pytest
from fuzzing import fuzzed
from hypothesis import given
from hypothesis import strategies as st
from reading import DISCORD, TELEGRAM, TERMINAL, chunks, shown

from replylane.dispatcher.visible import preview_text


def hidden(text):
    return [
        chunk.text[span.start : span.end]
        for chunk in chunks(text, TELEGRAM)
        for span in chunk.spans
        if span.style == "spoiler"
    ]


@pytest.mark.parametrize(
    ("text", "parts", "on_discord"),
    [
        ("It is ||a shadow||.", ["a shadow"], None),
        ("答案是||影子||。", ["影子"], None),
        ("Answer: || a shadow ||", [" a shadow"], "Answer: || a shadow||"),
        ("||**a** b|| and **||c||**", ["a b", "c"], "||**a** b|| and ||**c**||"),
        ("||one\ntwo||", ["one\ntwo"], None),
        ("||one\n\ntwo||", ["one", "two"], "||one||\n\n||two||"),
        ("||use `x` here||", ["use x here"], "||use x here||"),
        ("||@bob did it||", ["@\u2060bob did it"], "||@\u2060bob did it||"),
        ("||https://e.org/a||", ["https://e.org/a"], "||<https://e.org/a>||"),
        ("| q | a |\n|-|-|\n| 1 | ||two|| |", ["two"], "**q** — **a**\n1 — ||two||"),
    ],
)
def test_a_spoiler_is_hidden(text, parts, on_discord):
    assert hidden(text) == parts
    assert [chunk.text for chunk in chunks(text, DISCORD)] == [on_discord or text]


@pytest.mark.parametrize("text", ["a || b || c", "a||b||c", "`||a||`", "```\n||a||\n```", "|а||б||в|"])
def test_other_bars_stay(text):
    assert hidden(text) == []
    assert shown(text, DISCORD) == shown(text, TELEGRAM) == [text.strip("`\n")]


def test_plain_text_keeps_the_bars():
    assert shown("It is ||a shadow||", TERMINAL) == ["It is ||a shadow||"]


def test_no_preview_shows_half_a_spoiler():
    text = "Guess. It is ||a shadow. Yes||. Good"
    for filtered in (False, True):
        for end in range(len(text) + 1):
            preview = preview_text(text[:end], filtered=filtered)
            assert "sh" not in preview or hidden(preview) == ["a shadow. Yes"]


@fuzzed
@given(st.lists(st.sampled_from(["Ж", "**", "*", "~~Ж", " ", "\n", "\n- ", "\n> ", "[", "](https://e.org)"])))
def test_nothing_in_a_spoiler_shows(pieces):
    text = f"a ||Ж{''.join(pieces)}Ж|| b"
    if "\n    " not in text.replace("- ", "  ").replace("> ", "  "):  # a code block cannot be hidden
        assert "".join(hidden(text)).count("Ж") == text.count("Ж")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (r"The area is \( \pi \times r^2 \).", "The area is π × r²."),
        (r"$x = \frac{-b \pm \sqrt{b^2-4ac}}{2a}$", "x = (-b ± √(b²-4ac))/(2a)"),
        ("So:\n\\[\n\\sum_{i=1}^{n} x_i \\le 10^{-3}\n\\]\nDone", "So:\n∑ᵢ₌₁ⁿ xᵢ ≤ 10⁻³\nDone"),
        (r"Up $20\%$ to $5, or $6", "Up 20% to $5, or $6"),
        (r"$$e^{i\pi} + 1 = 0$$", "e^(iπ) + 1 = 0"),
        (r"$\frac{1}{2} m v^2$ and $\frac{a}{b}^2$", "(1/2) m v² and (a/b)²"),
        (r"$\sqrt[3]{8} \cdot 50\% \text{ of } 90^\circ$", "∛8 · 50% of 90°"),
        (r"$\left( \sin x \right) \in \mathbb{R}$", "( sin x ) ∈ ℝ"),
        (r"Let $x$ and \( y = 2x \) be **$a_1$**", "Let x and y = 2x be a₁"),
    ],
)
def test_simple_tex_becomes_unicode(text, expected):
    assert shown(text, TELEGRAM) == shown(text, DISCORD) == [expected]


@pytest.mark.parametrize(
    "text",
    [
        "It costs $5, or $10 for two",
        "From $5-$10, 5$ or 6$",
        "$5 for 2^3 items or 4$",
        "$HOME/$USER and $a,$b",
        r"$\unheardof{x}^2$",
        r"$\frac{a$",
        r"\[ \begin{matrix} a & b \end{matrix} \]",
    ],
)
def test_prices_and_what_is_not_simple_stay(text):
    assert shown(text, TELEGRAM) == [text]


def test_tex_in_code_stays():
    assert shown("`$x^2$`\n```\n\\[\n\\pi\n\\]\n```", TELEGRAM) == ["$x^2$\n\\[\n\\pi\n\\]"]


def test_a_discord_member_stays_markup_unless_the_text_is_literal():
    text = "<@5> <@!6> <@&7> `<@8>`"
    assert chunks(text, DISCORD)[0].text == r"<@5> <@!6> \<@&7> `<@8>`"
    assert chunks("<@5>", DISCORD, plain=True)[0].text == r"\<@5>"
