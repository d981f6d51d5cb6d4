"""What a workbook's cells show, which says more than their values: a percentage, a currency, leading zeros."""

import anydoc

MAX_CELLS = 50_000
"""anydoc, which applies the formats, takes over 1 kB of memory for each."""

Rows = list[list[str]]


def shown_cells(data: bytes, first_sheet: str) -> dict[str, Rows]:
    """By sheet, without empty rows and cells. Hidden sheets, rows and columns may be missing."""
    try:
        blocks = anydoc.to_document(data).blocks
    except anydoc.ConvertError:
        return {}
    sheets: dict[str, Rows] = {}
    name = first_sheet  # an only sheet has no heading
    for block in blocks:
        if block.kind == "heading":
            name = _words(block)
        elif block.table:
            rows = ([text for slot in row if (text := _text(slot))] for row in block.table.grid)
            sheets[name] = [row for row in rows if row]
    return sheets


def _text(slot: anydoc.CellSlot) -> str:
    return "".join(map(_words, slot.cell.blocks)).strip() if slot.cell else ""


def _words(block: anydoc.Block) -> str:
    return "".join(map(_inline, block.content or ()))


def _inline(inline: anydoc.Inline) -> str:
    return inline.text or "".join(map(_inline, inline.content or ()))
