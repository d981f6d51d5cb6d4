"""Every sheet of a workbook as a table, with the sheet's own row numbers and column letters."""

import datetime
import io
import re
import zipfile
from collections.abc import Iterator

from python_calamine import (
    CalamineError,
    CalamineSheet,
    CalamineWorkbook,
    CellError,
    PasswordError,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from .document import DAMAGED, LOCKED, TOO_COMPLEX, Unreadable

_FORMULA_WITHOUT_RESULT = re.compile(rb"</f>(?:<v ?/>|<v></v>)?</c>")
_NEVER_CALCULATED = "[Some formulas were saved without a result, so their cells look empty here.]"


def read_workbook(data: bytes) -> str:
    try:
        sheets = _sheets(CalamineWorkbook.from_filelike(io.BytesIO(data)))
    except PasswordError:
        raise Unreadable(LOCKED) from None
    except CalamineError as error:  # its limits have no error class of their own
        raise Unreadable(TOO_COMPLEX if "limit exceeded" in str(error) else DAMAGED) from None
    if data.startswith(b"PK") and _lacks_results(zipfile.ZipFile(io.BytesIO(data))):
        sheets.insert(0, _NEVER_CALCULATED)
    return "\n\n".join(sheets)


def _sheets(book: CalamineWorkbook) -> list[str]:
    sheets: list[str] = []
    for about in book.sheets_metadata:
        heading = f"[Sheet {about.name}{'' if about.visible == SheetVisibleEnum.Visible else ', hidden'}]"
        is_chart = about.typ == SheetTypeEnum.ChartSheet
        table = "(a chart)" if is_chart else "\n".join(_lines(book.get_sheet_by_name(about.name)))
        sheets.append(f"{heading}\n{table or '(empty)'}")
    if len(sheets) > 1:  # the beginning of a long workbook must tell what else it holds
        sheets.insert(0, f"[Sheets: {', '.join(book.sheet_names)}]")
    return sheets


def _lacks_results(package: zipfile.ZipFile) -> bool:
    """Programs that write a workbook leave the calculating to whoever opens it."""
    sheets = (name for name in package.namelist() if name.startswith("xl/worksheets/"))
    return any(_FORMULA_WITHOUT_RESULT.search(package.read(name)) for name in sheets)


def _lines(sheet: CalamineSheet) -> Iterator[str]:
    if sheet.start is None or sheet.end is None:
        return
    (_, first_column), (_, last_column) = sheet.start, sheet.end
    yield f"| row | {' | '.join(map(_letters, range(first_column, last_column + 1)))} |"
    width = last_column + 1 - first_column
    for number, row in enumerate(sheet.iter_rows(preserve_errors=True), 1):
        if row.count("") < len(row):
            yield f"| {number} | {' | '.join(map(_cell, row[-width:]))} |"


def _letters(column: int) -> str:
    before, last = divmod(column, 26)
    return (_letters(before - 1) if before else "") + chr(ord("A") + last)


def _cell(value: object) -> str:
    match value:
        case str():
            return "<br>".join(value.replace("|", "\\|").splitlines())
        case bool():
            return str(value).upper()
        case float():
            return f"{value:.15g}"  # as many digits as a spreadsheet shows
        case datetime.timedelta():
            minutes, seconds = divmod(round(abs(value.total_seconds())), 60)
            return f"{'-' * (value.days < 0)}{minutes // 60}:{minutes % 60:02}:{seconds:02}"
        case CellError():
            return value.value
        case _:
            return str(value)
