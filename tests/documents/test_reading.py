"""The reader. LibreOffice saved the lease, the orders, the formats and the plan in `files/`."""

import asyncio
import io
import os
import re
import subprocess
import sys
import zipfile
from pathlib import Path

import psutil
import pytest
from PIL import Image
from sample_documents import archive, colour_of, image, pdf, workbook

from replylane.host.documents import process
from replylane.host.documents.process import Unreadable, read_document
from replylane.host.testing import until

FILES = Path(__file__).with_name("files")


async def text_of(name):
    return (await read_document((FILES / name).read_bytes())).text


@pytest.mark.parametrize("kind", ["docx", "doc", "odt", "rtf", "html", "pdf"])
async def test_a_letter_keeps_its_words_and_its_empty_cells(kind):
    text = await text_of(f"lease.{kind}")
    assert "Rent is due on the third. Crème brûlée, Привет." in text and "Signed in Lyon." in text
    heading, hall = (next(line for line in text.splitlines() if word in line) for word in ("Area", "Hall"))
    if kind == "pdf":
        assert hall.index("50") == heading.index("Rent")
    else:
        assert [cell.strip() for cell in hall.strip("|").split("|")] == ["Hall", "", "50"]
    assert "IBAN 1234" in text or kind in ("doc", "rtf")


@pytest.mark.parametrize("kind", ["xlsx", "xls", "ods"])
async def test_every_sheet_and_value_of_a_workbook(kind):
    lines = (await text_of(f"orders.{kind}")).splitlines()
    assert lines[0] == "[Sheets: Orders, Staff, Hid, Empty]"
    assert {
        "| 2 | Crème brûlée | 007 | 2026-03-04 | 1234.5 (1,234.50 €) | 0.125 (12.5%) | a\\|b |",
        "| 3 | Чай_1 *x* | 012 | 2026-12-31 | 2.345678 |  | two<br>lines |",
        "| 4 | Total |  |  | 1236.845678 |  |  |",
        "| row | B | C | D | E |",
        "| 7 | #DIV/0! | 2026-03-04 | 12345678901234 | 2.6 |",
        "[Sheet Hid, hidden]",
    } <= set(lines)


@pytest.mark.parametrize("kind", ["xlsx", "xls", "ods"])
async def test_what_a_number_format_adds_stands_beside_the_value(kind):
    text = await text_of(f"formats.{kind}")
    for cells in (
        "growth | 1.5 (150.0%)",
        "zip | 1067 (01067)",
        "old | 1890-03-04",
        "due | 2026-04-03",
        "sum | 0.3",
        "big | 4111111111111110",
    ):
        assert f"| {cells} |" in text
    assert "lack their format" not in text


async def test_the_model_is_told_where_formats_were_not_read():
    assert "[Sheet Staff]\n[Numbers here lack their format" in await text_of("orders.xlsx")  # a hidden row
    assert "lack their format" in (await read_document(workbook([[1] * 100] * 501))).text
    assert "lack their format" not in (await read_document(workbook([[1]]))).text


async def test_formulas_without_results_are_pointed_out():
    assert "saved without a result" in await text_of("uncalculated.xlsx")


@pytest.mark.parametrize("kind", ["pptx", "odp"])
async def test_slides_with_their_notes_and_tables(kind):
    text = await text_of(f"plan.{kind}")
    assert "Ship in March" in text and "Mention the budget" in text and "| Design | 4200 |" in text


async def test_a_filled_form_and_a_comment():
    text = await text_of("form.pdf")
    assert '"Name:": Ada Lovelace]' in text and "[Comment: Check the date]" in text


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("Spooler stopped", "utf-16"),
        ("name,city\nAnn,Leeds", "utf-16-le"),
        ("Renée;Zürich;“café crème” à 12 €", "cp1252"),
        ("Привет, как дела? Всё хорошо.", "cp1251"),
        ("你好，这是一个测试文件。", "gb18030"),
        ("x" * 300_000 + "é", "utf-8"),
        ("é", "utf-8-sig"),
    ],
    ids=lambda value: value[:10],
)
async def test_text_in_any_encoding(text, encoding):
    read, _, remark = (await read_document(text.encode(encoding))).text.partition("\n[")
    assert read == text
    assert ("names no encoding" in remark) != encoding.startswith("utf")


async def test_a_coloured_log_is_text():
    assert (await read_document(b"\x1b[31mfailed\x1b[0m\r\n")).text == "failed\n"


async def test_scanned_pages_come_as_pictures_and_any_page_can_be_asked_for():
    data = pdf([["A cover"], image("red", "JPEG"), [], image("blue", "JPEG")])
    document = await read_document(data, max_pictures=1)
    assert "A cover" in document.text and "[Page 4, which is a picture]" in document.text
    assert [(each.number, colour_of(each)) for each in document.pictures] == [(2, "red")]
    assert (document.picture_count, document.unseen) == (4, 1)
    assert colour_of((await read_document(data, picture=4)).pictures[0]) == "blue"


@pytest.mark.parametrize("kind", ["PNG", "JPEG", "GIF", "WEBP", "BMP", "TIFF", "AVIF"])
async def test_an_images_type_comes_from_its_bytes(kind):
    data = image(kind=kind)
    [picture] = (await read_document(data, "a.txt", "text/plain", max_pictures=1)).pictures
    is_taken = kind in ("PNG", "JPEG", "GIF", "WEBP")
    assert picture.mime_type == f"image/{kind.lower() if is_taken else 'jpeg'}"
    assert colour_of(picture) == "red" and (picture.data == data) == is_taken


async def test_a_photo_from_an_iphone():
    [picture] = (await read_document((FILES / "red.heic").read_bytes(), max_pictures=1)).pictures
    assert (picture.mime_type, colour_of(picture)) == ("image/jpeg", "red")


async def test_a_page_whose_font_has_no_letters_comes_as_a_picture():
    font = b"/Subtype/Type0/Encoding/Identity-H/DescendantFonts[<</Subtype/CIDFontType2/BaseFont/A>>]"
    data = pdf([["abcd" * 9]]).replace(b"/Subtype/Type1/BaseFont/Helvetica", font)
    document = await read_document(data, max_pictures=1)
    assert (document.text, len(document.pictures)) == ("", 1)


async def test_a_letter_that_is_only_a_picture():
    with zipfile.ZipFile(FILES / "lease.odt") as package:
        parts = {name: package.read(name) for name in package.namelist()}
    frame = b'<text:p><draw:frame><draw:image xlink:href="Pictures/a.png"/></draw:frame></text:p>'
    content = re.sub(rb"(?s)(<office:text\b[^>]*>).*(?=</office:text>)", rb"\1" + frame, parts["content.xml"])
    data = archive(parts | {"content.xml": content, "Pictures/a.png": image("blue")})
    assert [colour_of(each) for each in (await read_document(data, max_pictures=1)).pictures] == ["blue"]


async def test_a_large_photo_is_scaled_down_and_turned_upright():
    exif = Image.Exif()
    exif[274] = 6
    [picture] = (await read_document(image("red", "JPEG", (6000, 3000), exif=exif), max_pictures=1)).pictures
    assert Image.open(io.BytesIO(picture.data)).size == (1000, 2000)


async def test_what_is_see_through_gets_a_background():
    drawing, output = Image.new("RGBA", (32, 32)), io.BytesIO()
    drawing.putpixel((0, 0), (0, 0, 0, 255))
    drawing.save(output, "PNG")
    assert colour_of((await read_document(output.getvalue(), max_pictures=1)).pictures[0]) == "white"


def zip_bomb():
    output = io.BytesIO()
    package = zipfile.ZipFile(output, "w", zipfile.ZIP_DEFLATED, compresslevel=1)
    with package, package.open("word/document.xml", "w") as part:
        for _ in range(401):
            part.write(bytes(2**20))
    return output.getvalue()


FAR_CELL = '<row r="1048576"><c r="XFD1048576"><v>1</v></c></row>'
BAD_FILES = {
    "empty": (lambda: b"", "empty"),
    "locked pdf": ((FILES / "locked.pdf").read_bytes, "password"),
    "locked workbook": ((FILES / "locked.xlsx").read_bytes, "password"),
    "half a pdf": (lambda: pdf([["words"]])[:200], "damaged"),
    "half a letter": (lambda: (FILES / "lease.docx").read_bytes()[:9000], "damaged"),
    "half a photo": (lambda: image("red", "JPEG", (900, 900))[:2000], "damaged"),
    "archive": (lambda: archive({"a.txt": "a"}), "archive"),
    "an Outlook message": (
        lambda: (FILES / "lease.doc").read_bytes().replace(b"W\0o\0r\0d", b"M\0a\0i\0l"),
        "type",
    ),
    "noise": (lambda: bytes(range(256)) * 9, "not text"),
    "zip bomb": (zip_bomb, "unpacks to more than"),
    "pixel bomb": (lambda: image(0, size=(15_000, 15_000), mode="1"), "too many pixels"),
    "cell bomb": (lambda: workbook([[1], FAR_CELL]), "more memory"),
}


@pytest.mark.parametrize("name", BAD_FILES)
async def test_a_bad_file_is_refused_with_its_cause(name):
    make, cause = BAD_FILES[name]
    with pytest.raises(Unreadable, match=cause):
        await read_document(make(), max_pictures=1)


def parsers():
    return [child for child in psutil.Process().children() if "documents.worker" in " ".join(child.cmdline())]


@pytest.mark.usefixtures("fresh_processes")
async def test_a_slow_file_is_given_up(monkeypatch):
    monkeypatch.setattr(process, "WALL_SECONDS", 0.001)
    with pytest.raises(Unreadable, match="takes longer"):
        await read_document(b"words")
    assert not parsers()


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux limits an address space")
async def test_a_file_that_needs_too_much_memory_is_given_up(monkeypatch):
    monkeypatch.setattr(process, "MEMORY_BYTES", 200 * 2**20)
    assert (await read_document(image(), max_pictures=1)).pictures
    with pytest.raises(Unreadable, match="more memory"):
        await read_document(image(0, size=(12_000, 12_000), mode="1"), max_pictures=1)
    with pytest.raises(Unreadable, match="more memory"):
        await read_document(workbook([[1], '<row r="900000"><c r="Z900000"><v>1</v></c></row>']))


@pytest.mark.usefixtures("fresh_processes")
async def test_the_parser_has_no_secrets_and_ends_with_its_caller(monkeypatch):
    monkeypatch.setitem(os.environ, "OPENAI_API_KEY", "sk-secret")
    reading = asyncio.create_task(read_document(pdf([["many words " * 9] * 50] * 300)))
    await until(parsers)
    [parser] = parsers()
    assert "OPENAI_API_KEY" not in parser.environ()
    reading.cancel()
    await asyncio.wait([reading])
    assert not parser.is_running()


@pytest.mark.usefixtures("fresh_processes")
def test_the_parsers_load_none_of_the_hosts_libraries():
    parsers = ", ".join(f"replylane.host.documents.{name}" for name in ("worker", "images", "office", "pdf"))
    script = f"import sys, {parsers}; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert "PIL" in loaded and not {"replylane.hooks", "pydantic", "aiohttp"} & set(loaded)
