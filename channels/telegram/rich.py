"""Reads a rich message as Markdown. python-telegram-bot has no types for it yet, so this walks its JSON."""

from typing import Any

from ...hooks.messages import Attachment
from ..wording import labelled, lines, quoted
from .files import FILE_FIELDS, attachment_of

_MARKS = {"strikethrough": "~~", "code": "`"}
_PREFIXES = {"superscript": "^", "subscript": "_"}
_QUOTES = ("blockquote", "expandable_blockquote", "pullquote")


class RichMessage:
    def __init__(self, data: dict[str, Any]) -> None:
        self.attachments: list[Attachment] = []
        self.mentions: set[str] = set()
        """User ids, and usernames in lower case."""
        self.text = self._blocks(data.get("blocks", ()))

    def _blocks(self, blocks: Any) -> str:
        return "\n\n".join(filter(None, map(self._block, blocks)))

    def _block(self, block: dict[str, Any]) -> str:
        caption = block.get("caption")
        return lines(self._body(block), self._inline(caption), self._inline(block.get("credit")))

    def _body(self, block: dict[str, Any]) -> str:
        kind = block.get("type", "")
        text = lines(
            self._inline(block.get("summary")),
            self._inline(block.get("text")),
            self._blocks(block.get("blocks", ())),
        )
        field = "voice" if kind == "voice_note" else kind
        if field in FILE_FIELDS:
            self.attachments.append(attachment_of(field, block.get(kind)))
            return labelled(field.capitalize())
        match kind:
            case "heading":
                return f"{'#' * min(block.get('size', 1), 6)} {text}"
            case "pre":
                return f"```{block.get('language', '')}\n{text}\n```"
            case "mathematical_expression":
                return f"$${block['expression']}$$"
            case "list":
                return lines(*map(self._item, block["items"]))
            case "table":
                return lines(*map(self._row, block["cells"]))
            case "map":
                return labelled("Location", block["location"]["latitude"], block["location"]["longitude"])
            case "buttons":
                return labelled("Buttons", *map(self._inline, block["buttons"]))
            case "divider":
                return "---"
            case "anchor":
                return ""
            case _ if kind in _QUOTES:
                return quoted(text)
            case _:
                return text or ("" if "text" in block else labelled("Not shown", kind))

    def _item(self, item: dict[str, Any]) -> str:
        box = ("[x] " if item.get("is_checked") else "[ ] ") if item.get("has_checkbox") else ""
        body = self._blocks(item.get("blocks", ())).replace("\n", "\n  ")
        return f"{item.get('label') or '-'} {box}{body}"

    def _row(self, cells: list[dict[str, Any]]) -> str:
        texts = (self._inline(cell.get("text")) + " |" * min(cell.get("colspan", 1), 20) for cell in cells)
        return "| " + " ".join(texts).replace("\n", " ")

    def _inline(self, node: Any) -> str:
        match node:
            case None:
                return ""
            case str():
                return node
            case [*parts]:
                return "".join(map(self._inline, parts))
            case _:
                return self._styled(node)

    def _styled(self, node: dict[str, Any]) -> str:
        kind = node.get("type", "")
        text = self._inline(node.get("text") or node.get("button") or node.get("alternative_text"))
        if kind == "mention":
            self.mentions.add(node["username"].removeprefix("@").lower())
        elif kind == "text_mention":
            self.mentions.add(str(node["user"]["id"]))
        if "expression" in node:
            return f"${node['expression']}$"
        if kind in _PREFIXES:
            return f"{_PREFIXES[kind]}({text})"
        target = node.get("url") or node.get("email_address") or node.get("phone_number")
        if target and target != text:
            return f"[{text}]({target})"
        mark = _MARKS.get(kind, "")
        return lines(f"{mark}{text}{mark}", self._inline(node.get("credit")))
