"""Hides text that matches a pattern, in all that the bot sends. If it fails, the reply is withheld."""

from typing import Annotated
from urllib.parse import unquote

import regex
from pydantic import AfterValidator, Field

from ...hooks import Button, PluginApi, ReplyInfo, ReplyPayload, Settings, replace

SECONDS_A_PATTERN = 2

# A model may escape an underscore, which the chat then shows bare.
DEFAULT_PATTERNS = (
    r"-----BEGIN [A-Z ]{0,30}PRIVATE KEY[A-Z ]{0,10}-----(?s:.*?)(?:-----END [A-Z ]{1,50}-----|\Z)",
    r"(?<![A-Za-z0-9])sk-(?=[\w\\-]{0,200}[0-9A-Z])(?:\\?[\w-]){20,}",  # OpenAI, Anthropic
    r"(?<![A-Za-z0-9])(?:gh[pousr]|github\\?_pat|[sr]k\\?_live)\\?_(?:\\?\w){20,}",  # GitHub, Stripe
    r"(?<![A-Za-z0-9])(?:AKIA|ASIA)[A-Z0-9]{16}(?![A-Za-z0-9])",  # AWS
    r"(?<![A-Za-z0-9])AIza(?:\\?[\w-]){35}",  # Google
    r"(?<![A-Za-z0-9])xox[abprs]-[A-Za-z0-9-]{10,}",  # Slack
    r"(?<!\d)\d{6,12}:AA(?:\\?[\w-]){33}",  # Telegram
    r"(?<![\w-])[MNO][\w-]{23,27}\.[\w-]{6}\.[\w-]{27,}",  # Discord
    r"(?<![\w-])eyJ[\w-]{8,}+\.eyJ[\w-]{8,}+\.[\w-]{8,}",  # JSON web tokens
)


def _usable(pattern: str) -> str:
    try:
        if regex.compile(pattern).match(""):
            raise ValueError("must not match empty text")
    except regex.error as error:
        raise ValueError(f"is not a regular expression: {error}") from None
    return pattern


class RedactSettings(Settings):
    patterns: tuple[Annotated[str, AfterValidator(_usable)], ...] = ()
    """Regular expressions to hide. In TOML, put each in single quotes."""
    default_patterns: bool = True
    """Also hide private keys, JSON web tokens, and the keys of OpenAI, Anthropic, GitHub, Stripe, AWS, Google,
    Slack, Telegram and Discord."""
    replacement: str = Field(default="[redacted]", min_length=1)
    """What stands in place of a match."""


def register(api: PluginApi) -> None:
    settings = api.config(RedactSettings)
    patterns = [regex.compile(pattern) for pattern in settings.patterns]
    if settings.default_patterns:
        patterns += [regex.compile(pattern, regex.ASCII) for pattern in DEFAULT_PATTERNS]

    def hide(text: str) -> str:
        """All patterns read the original, so that one's replacement cannot spoil another's match."""
        spans = sorted(
            match.span()
            for pattern in patterns
            for match in pattern.finditer(text, concurrent=True, timeout=SECONDS_A_PATTERN)
            if match[0]
        )
        pieces: list[str] = []
        shown_from = 0
        for start, end in spans:
            if start >= shown_from:
                pieces += (text[shown_from:start], settings.replacement)
            shown_from = max(shown_from, end)
        return "".join(pieces) + text[shown_from:]

    @api.before_deliver(previews="filter")
    def hide_matches(payload: ReplyPayload, info: ReplyInfo) -> ReplyPayload:
        lines = [hide(payload.text)] if payload.text else []

        def is_clean(url: str, label: str = "") -> bool:
            """An address with a part hidden leads nowhere, so it becomes a line of text."""
            for form in (url, unquote(url)):
                if (hidden := hide(form)) != form:
                    lines.append(f"{hide(label)} {hidden}".strip())
                    return False
            return True

        def relabel(button: Button) -> Button:
            if (label := hide(button.label)) == button.label:
                return button
            # The data may repeat the label.
            return Button(label, button.data and hide(button.data), button.url)

        if (media := tuple(filter(is_clean, payload.media))) != payload.media:
            payload = replace(payload, media_url=None, media_urls=media)
        if shown := payload.presentation:
            rows = (
                tuple(relabel(each) for each in row if not each.url or is_clean(each.url, each.label))
                for row in shown.buttons
            )
            payload = replace(payload, presentation=replace(shown, buttons=tuple(filter(None, rows))))
        return replace(payload, text="\n\n".join(lines) or payload.text)
