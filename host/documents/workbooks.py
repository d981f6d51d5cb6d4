"""Every sheet of a workbook as a table, with the sheet's own row numbers and column letters."""

import datetime
import io
import re
import zipfile
from collections.abc import Iterator, Sequence

from python_calamine import (
    CalamineError,
    CalamineSheet,
    CalamineWorkbook,
    CellError,
    PasswordError,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from .cell_formats import MAX_CELLS, Rows, shown_cells
from .document import DAMAGED, LOCKED, TOO_COMPLEX, ParseError

_FORMULA_WITHOUT_RESULT = re.compile(rb"</f>(?:<v ?/>|<v></v>)?</c>")
_NEVER_CALCULATED = "[Some formulas were saved without a result, so their cells look empty here.]"
_NO_FORMATS = "[Numbers here lack their format: 12.5% would be 0.125, with no currency or leading zero.]"
_PLAIN_NUMBER = re.compile(r"[-+(]?(?!0\d)[\d.,'\s]*(?:E[-+]?\d+)?\)?")
_DAY_ZERO = datetime.date(1899, 12, 30)


def read_workbook(data: bytes) -> str:
    try:
        sheets = _sheets(CalamineWorkbook.from_filelike(io.BytesIO(data)), data)
    except PasswordError:
        raise ParseError(LOCKED) from None
    except CalamineError as error:  # its limits have no error class of their own
        raise ParseError(TOO_COMPLEX if "limit exceeded" in str(error) else DAMAGED) from None
    if data.startswith(b"PK") and _lacks_results(zipfile.ZipFile(io.BytesIO(data))):
        sheets.insert(0, _NEVER_CALCULATED)
    return "\n\n".join(sheets)


def _sheets(book: CalamineWorkbook, data: bytes) -> list[str]:
    names = (about.name for about in book.sheets_metadata if about.typ != SheetTypeEnum.ChartSheet)
    grids = {name: book.get_sheet_by_name(name) for name in names}
    cells = sum(grid.height * grid.width for grid in grids.values())
    shown = shown_cells(data, next(iter(grids))) if 0 < cells <= MAX_CELLS else {}
    sheets: list[str] = []
    for about in book.sheets_metadata:
        heading = f"[Sheet {about.name}{'' if about.visible == SheetVisibleEnum.Visible else ', hidden'}]"
        grid = grids.get(about.name)
        table = "(a chart)" if grid is None else "\n".join(_lines(grid, shown.get(about.name, [])))
        sheets.append(f"{heading}\n{table or '(empty)'}")
    if len(sheets) > 1:  # the beginning of a long workbook must tell what else it holds
        sheets.insert(0, f"[Sheets: {', '.join(book.sheet_names)}]")
    return sheets


def _lacks_results(package: zipfile.ZipFile) -> bool:
    """Programs that write a workbook leave the calculating to whoever opens it."""
    sheets = (name for name in package.namelist() if name.startswith("xl/worksheets/"))
    return any(_FORMULA_WITHOUT_RESULT.search(package.read(name)) for name in sheets)


def _lines(sheet: CalamineSheet, shown: Rows) -> Iterator[str]:
    """`shown` can only lack rows or cells, so where it has as many, they are the same ones."""
    if sheet.start is None or sheet.end is None:
        return
    (_, first_column), (_, last_column) = sheet.start, sheet.end
    width = last_column + 1 - first_column
    numbered = enumerate(sheet.iter_rows(preserve_errors=True), 1)
    rows = {number: row[-width:] for number, row in numbered if row.count("") < len(row)}
    shown_rows = dict(zip(rows, shown, strict=True)) if len(shown) == len(rows) else {}
    formatted = {number: _formatted(rows[number], texts) for number, texts in shown_rows.items()}
    if any(type(value) in (int, float) for n, row in rows.items() if not formatted.get(n) for value in row):
        yield _NO_FORMATS
    yield f"| row | {' | '.join(map(_letters, range(first_column, last_column + 1)))} |"
    for number, row in rows.items():
        yield f"| {number} | {' | '.join(formatted.get(number) or map(_cell, row))} |"


def _formatted(row: Sequence[object], shown: list[str]) -> list[str] | None:
    if len(shown) != len(row) - row.count(""):
        return None
    texts = iter(shown)
    return ["" if value == "" else _with_format(value, next(texts)) for value in row]


def _with_format(value: object, shown: str) -> str:
    """The value stays, since a format may round it."""
    if isinstance(value, datetime.time) and re.fullmatch(r"-\d+", shown):  # a day before 1900
        return str(_DAY_ZERO + datetime.timedelta(int(shown)))
    if type(value) in (int, float) and not _PLAIN_NUMBER.fullmatch(shown):
        return f"{_cell(value)} ({_cell(shown)})"
    return _cell(value)


def _letters(column: int) -> str:
    before, last = divmod(column, 26)
    return (_letters(before - 1) if before else "") + chr(ord("A") + last)


def _cell(value: object) -> str:
    match value:
        case str():
            return "<br>".join(value.replace("|", "\\|").splitlines())
        case bool():
            return str(value).upper()
        case float() if value.is_integer() and abs(value) < 2**53:  # such as an account's number
            return str(int(value))
        case float():
            return f"{value:.15g}"  # as many digits as a spreadsheet shows
        case datetime.timedelta():
            minutes, seconds = divmod(round(abs(value.total_seconds())), 60)
            return f"{'-' * (value.days < 0)}{minutes // 60}:{minutes % 60:02}:{seconds:02}"
        case CellError():
            return value.value
        case _:
            return str(value)
