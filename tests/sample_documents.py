"""Files of any size and content, written without the libraries that read them."""

import io
import zipfile

from PIL import Image


def pdf(pages):
    """Each page is a list of lines, or the bytes of a JPEG that fills it."""
    objects = [b"<</Type/Catalog/Pages 2 0 R>>", b"", b"<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>"]

    def add(body, stream=None):
        if stream is not None:
            body = b"<<%s/Length %d>>\nstream\n%s\nendstream" % (body, len(stream), stream)
        objects.append(body)
        return b"%d 0 R" % len(objects)

    kids = []
    for page in pages:
        if isinstance(page, bytes):
            about = b"/Subtype/Image/Width %d/Height %d" % Image.open(io.BytesIO(page)).size
            scan = add(about + b"/ColorSpace/DeviceRGB/BitsPerComponent 8/Filter/DCTDecode", page)
            resources, content = b"/XObject<</Scan %s>>" % scan, b"595 0 0 842 0 0 cm /Scan Do"
        else:
            lines = "".join(f"({line}) Tj T* " for line in page)
            resources, content = b"/Font<</F 3 0 R>>", f"BT /F 10 Tf 14 TL 50 800 Td {lines}ET".encode()
        body = b"<</Type/Page/Parent 2 0 R/MediaBox[0 0 595 842]/Contents %s/Resources<<%s>>>>"
        kids.append(add(body % (add(b"", content), resources)))
    objects[1] = b"<</Type/Pages/Kids[%s]/Count %d>>" % (b" ".join(kids), len(kids))
    data, table = bytearray(b"%PDF-1.4\n"), b"xref\n0 %d\n0000000000 65535 f \n" % (len(objects) + 1)
    for number, body in enumerate(objects, 1):
        table += b"%010d 00000 n \n" % len(data)
        data += b"%d 0 obj\n%s\nendobj\n" % (number, body)
    trailer = b"trailer\n<</Size %d/Root 1 0 R>>\nstartxref\n%d\n%%%%EOF\n" % (len(objects) + 1, len(data))
    return bytes(data + table + trailer)


def archive(files):
    output = io.BytesIO()
    with zipfile.ZipFile(output, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as package:
        for name, content in files.items():
            package.writestr(name, content)
    return output.getvalue()


def workbook(rows):
    """A row is a list of cells, or the XML of one."""

    def cell(value):
        if isinstance(value, str):
            return f'<c t="inlineStr"><is><t>{value}</t></is></c>'
        return f"<c><v>{value}</v></c>"

    body = "".join(row if isinstance(row, str) else f"<row>{''.join(map(cell, row))}</row>" for row in rows)
    base = "http://schemas.openxmlformats.org"
    relation = f"{base}/officeDocument/2006/relationships"
    link = (
        f'<Relationships xmlns="{base}/package/2006/relationships">'
        f'<Relationship Id="r1" Type="{relation}/%s" Target="%s"/></Relationships>'
    )
    main = f'xmlns="{base}/spreadsheetml/2006/main"'
    sheets = '<sheets><sheet name="Data" sheetId="1" r:id="r1"/></sheets>'
    return archive(
        {
            "_rels/.rels": link % ("officeDocument", "xl/workbook.xml"),
            "xl/_rels/workbook.xml.rels": link % ("worksheet", "worksheets/sheet1.xml"),
            "xl/workbook.xml": f'<workbook {main} xmlns:r="{relation}">{sheets}</workbook>',
            "xl/worksheets/sheet1.xml": f"<worksheet {main}><sheetData>{body}</sheetData></worksheet>",
        }
    )


def image(colour="red", kind="PNG", size=(32, 32), mode="RGB", **options):
    output = io.BytesIO()
    Image.new(mode, size, colour).save(output, kind, **options)
    return output.getvalue()


def colour_of(picture):
    """The name of the colour in the middle."""
    opened = Image.open(io.BytesIO(picture.data)).convert("RGB")
    bright = tuple(value > 100 for value in opened.getpixel((opened.width // 2, opened.height // 2)))
    names = {(1, 0, 0): "red", (0, 1, 0): "green", (0, 0, 1): "blue", (1, 1, 1): "white", (0, 0, 0): "black"}
    return names[bright]
