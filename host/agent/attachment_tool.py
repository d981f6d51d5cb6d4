"""The `read_attachment` tool: the rest of a long file, a search in it, or a picture that is out of view."""

import asyncio
import io
import re
from collections.abc import Sequence
from typing import Annotated

from pydantic import Field

from ...hooks.models import Image
from ...hooks.tools import ToolError
from ..documents import Picture
from ..documents.process import Unreadable, read_document
from ..runtime.text import beginning, one_line_name
from ..store.attachments import KeptFile
from ..tools.function import FunctionTool
from ..tools.outputs import keep_output
from .attachments import room_for_files
from .files import TOOL
from .state import TurnState, current_turn

PART_TOKENS = 8000
MAX_MATCHES = 40
MAX_LISTED = 50
EXCERPT_CHARACTERS = 400
GONE = "That attachment is not kept. Ask the user to send it again."

_PLACE = re.compile(r"\[(Page \d+|Sheet .+)[],]")


def show_pictures(pictures: Sequence[Picture]) -> bool:
    """Add them to the running tool's result. False if the model cannot see."""
    turn = current_turn.get()
    if turn.model.settings.vision:
        turn.files.tool_images += (Image(picture.mime_type, picture.data) for picture in pictures)
    return turn.model.settings.vision


async def take_picture(picture: Picture) -> str:
    """From an MCP tool: the model sees it if it can, and can send it on. Gives its line in the result."""
    turn = current_turn.get()
    about = "A picture follows" if show_pictures([picture]) else "A picture, which this model cannot see"
    suffix = picture.mime_type.removeprefix("image/")
    path = await asyncio.to_thread(keep_output, turn.config.state_dir, turn.session.id, picture.data, suffix)
    return f"[{about}. To send it, give `message` the file {path}.]"


def attachment_tool() -> FunctionTool:
    async def read_attachment(
        attachment: int | None = None,
        search: str = "",
        offset: Annotated[int, Field(ge=0)] = 0,
        picture: Annotated[int, Field(ge=1)] | None = None,
    ) -> str:
        """Read a file or see an image that was sent in this conversation. With no arguments, list them.

        `attachment` is its number. `search` finds the lines that hold all of these words. `offset` is the character
        to start at. `picture` shows that page of a PDF, or that image of another document.
        """
        turn = current_turn.get()
        if attachment is None:
            return "\n".join(map(_described, turn.files.known[-MAX_LISTED:])) or "No attachment is kept."
        file = next((each for each in turn.files.known if each.number == attachment), None)
        if file is None:
            raise ToolError(GONE)
        if picture or not file.characters:
            return await _show(turn, file, picture or 1)
        text = await turn.files.text_of(file)
        if text is None:
            raise ToolError(GONE)
        # A longer result would be cut in the middle.
        tokens = min(PART_TOKENS, room_for_files(turn) // 2, turn.config.settings.tools.max_result_chars // 4)
        if search.strip():
            return await asyncio.to_thread(_search, text, search, offset, max(tokens, 100))
        return _part(text, offset, max(tokens, 100))

    return FunctionTool(read_attachment, name=TOOL, trusted=True)  # each file counted when it came


def _described(file: KeptFile) -> str:
    name = one_line_name(file.attachment.name) or file.attachment.kind
    return f"{file.number}: {name} ({file.characters} characters, {file.picture_count} pictures)"


async def _show(turn: TurnState, file: KeptFile, number: int) -> str:
    if number > file.picture_count:
        raise ToolError(f"There is nothing like that in attachment {_described(file)}.")
    data = await turn.files.read(file, "original")
    if data is None:
        raise ToolError(GONE)
    try:
        document = await read_document(data, file.attachment.name or "", picture=number)
    except Unreadable as error:
        raise ToolError(f"The picture cannot be read: {error}.") from None
    if not document.pictures:
        raise ToolError("The picture cannot be read.")
    if not show_pictures(document.pictures):
        raise ToolError("This model cannot see images.")
    return f"Picture {number} of {file.picture_count} follows."


def _part(text: str, offset: int, tokens: int) -> str:
    part = beginning(text[offset:], tokens)
    end = offset + len(part)
    if end < len(text):
        return f"{part}\n[{len(text) - end} more characters: read on with offset={end}.]"
    return part or f"[The text ends at offset {len(text)}.]"


def _search(text: str, query: str, start: int, tokens: int) -> str:
    words = query.lower().split()
    found: list[tuple[int, str]] = []
    total = 0
    end = 0
    place = ""
    for line in io.StringIO(text, newline="\n"):
        offset = end
        end += len(line)
        if heading := _PLACE.match(line):
            place = f"{heading[1]}, "
        lowered = line.lower()
        if end <= start or not all(word in lowered for word in words):
            continue
        at = lowered.find(words[0], max(0, start - offset))
        while at >= 0:  # a very long line can hold many
            total += 1
            first = max(0, at - EXCERPT_CHARACTERS // 2) if len(line) > EXCERPT_CHARACTERS else 0
            if len(found) <= MAX_MATCHES:
                excerpt = line[first : first + EXCERPT_CHARACTERS].rstrip()
                found.append((offset + first, f"[{place}offset {offset + first}] {excerpt}"))
            at = lowered.find(words[0], max(at + 1, first + EXCERPT_CHARACTERS - len(words[0]) + 1))
    if not found:
        return "No line holds all of these words."
    listed = beginning("\n".join(line for _, line in found[:MAX_MATCHES]), tokens).rstrip()
    count = listed.count("\n") + 1
    if count < total:
        next_offset, _ = found[count]
        return f"{listed}\n[{count} of {total} matches: search on with offset={next_offset}.]"
    return listed
