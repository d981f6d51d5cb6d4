"""Writes a table so that it reads on a phone: a grid if it is narrow, else row after row."""

from itertools import zip_longest

from ...hooks.channel import Span
from .styled import StyledText

_GRID_WIDTH = 36
_MAX_REPEATED_HEADING = 40


def table(rows: list[list[StyledText]]) -> StyledText:
    """The first row holds the headings. Other rows may be longer."""
    if grid := _grid(rows):
        return grid
    headings, *body = rows
    out = StyledText()
    if body and len(headings) > 2 and all(heading.size <= _MAX_REPEATED_HEADING for heading in headings):
        for row in body:
            gap = "\n\n"
            for column, cell in enumerate(row):
                heading = headings[column] if column < len(headings) else StyledText()
                if cell.size or (heading.size and row is body[0]):
                    out.write(gap if out.size else "")
                    if heading.size:
                        out.extend(heading)
                        out.write(": " if cell.size else ":")
                    _write_cell(out, cell, bold=column == 0)
                    gap = "\n"
        return out
    for row in rows:
        out.write("\n" if out.size else "")
        for column, cell in enumerate(row):
            out.write(" — " if column else "")
            _write_cell(out, cell, bold=row is headings)
    return out


def _write_cell(out: StyledText, cell: StyledText, *, bold: bool) -> None:
    if bold and cell.size and not cell.spans:
        out.spans.append(Span("bold", out.size, out.size + cell.size))
    out.extend(cell)


def _grid(rows: list[list[StyledText]]) -> StyledText | None:
    """None if it would wrap, lose a link, or hold characters whose width depends on the font."""
    if max(map(len, rows)) > _GRID_WIDTH // 3:
        return None
    widths = [
        max(column) for column in zip_longest(*([cell.size for cell in row] for row in rows), fillvalue=0)
    ]
    if sum(widths) + 2 * (len(widths) - 1) > _GRID_WIDTH:
        return None
    if any(
        span.style in ("link", "strike", "spoiler") for row in rows for cell in row for span in cell.spans
    ):
        return None
    lines = ["  ".join(map(str.ljust, (cell.text for cell in row), widths)).rstrip() for row in rows]
    if max("".join(lines), default="") > "\u052f":  # past Latin, Greek and Cyrillic
        return None
    lines.insert(1, "  ".join("─" * width for width in widths))
    grid = StyledText("\n".join(lines))
    grid.spans.append(Span("pre", 0, grid.size))
    return grid
