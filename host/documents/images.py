"""Images, made into a type and a size that every model takes."""

import io
import zlib
from importlib import import_module

from PIL import ExifTags, Image, ImageOps

from .document import Document, Job, ParseError, Picture, _

MAX_SIDE = 2000
"""Anthropic's limit for a request with many images. Providers scale down to about this anyway."""
MAX_BYTES = 2**20
MAX_PIXELS = 220_000_000
"""A little over the largest phone cameras."""

_PNG = b"\x89PNG\r\n\x1a\n"
_FORMATS = ["JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF", "AVIF"]
_TAKEN_AS_THEY_ARE = ("JPEG", "PNG", "WEBP", "GIF")

Image.MAX_IMAGE_PIXELS = None  # checked below, where the cause can be named


def add_heic() -> None:
    import_module("pi_heif").register_heif_opener()
    _FORMATS.append("HEIF")


def read_image(job: Job) -> Document:
    data = _without_damaged_extras(job.data)
    image = _open(data)
    count: int = getattr(image, "n_frames", 1) if image.format == "TIFF" else 1  # a fax or a scan has pages
    numbers = [job.picture] if job.picture else range(1, min(count, job.max_pictures) + 1)
    pictures = tuple(picture_from(data, number, frame=number - 1) for number in numbers)
    return Document("", pictures, count, unseen=count - len(pictures), is_image=True)


def picture_from(data: bytes, number: int, frame: int = 0) -> Picture:
    image = _open(data)
    image.seek(frame)
    is_upright = image.getexif().get(ExifTags.Base.Orientation, 1) == 1
    is_plain = is_upright and image.mode != "CMYK" and not getattr(image, "is_animated", False)
    is_small = max(image.size) <= MAX_SIDE and len(data) <= MAX_BYTES
    if image.format in _TAKEN_AS_THEY_ARE and is_plain and is_small and not _is_see_through(image):
        image.load()  # a provider would refuse the whole request over a broken one
        return Picture(Image.MIME[image.format], data, number)
    # A JPEG decodes at a half or less, if that leaves both sides as long as they will end up.
    width, height = (-(-side * MAX_SIDE // max(image.size)) for side in image.size)
    image.draft("RGB", (width, height))
    ImageOps.exif_transpose(image, in_place=True)
    return encode(image, number)


def encode(image: Image.Image, number: int) -> Picture:
    if image.mode.startswith("I;16"):  # converting would clip all but the darkest greys to white
        image = image.point(lambda value: value / 256)  # pyright: ignore[reportUnknownMemberType]
    if image.mode not in ("RGB", "L"):
        image = image.convert("RGBA" if image.has_transparency_data else "RGB")
    image.thumbnail((MAX_SIDE, MAX_SIDE))
    if image.mode == "RGBA":
        image = _on_a_background(image)
    data = b""
    for quality in (85, 60, 30):
        output = io.BytesIO()
        image.save(output, "JPEG", quality=quality)
        data = output.getvalue()
        if len(data) <= MAX_BYTES:
            break
    return Picture("image/jpeg", data, number)


def _without_damaged_extras(data: bytes) -> bytes:
    """Browsers skip a PNG's optional chunk whose checksum is wrong, so such files are about. Pillow refuses them."""
    if not data.startswith(_PNG):
        return data
    kept, at = bytearray(_PNG), len(_PNG)
    while at < len(data) and data[at + 4 : at + 8] != b"IDAT":
        chunk = data[at : at + 12 + int.from_bytes(data[at : at + 4])]
        if not chunk[4:5].islower() or zlib.crc32(chunk[4:-4]) == int.from_bytes(chunk[-4:]):
            kept += chunk
        at += len(chunk)
    return bytes(kept) + data[at:]


def _open(data: bytes) -> Image.Image:
    image = Image.open(io.BytesIO(data), formats=_FORMATS)
    if image.width * image.height > MAX_PIXELS:
        raise ParseError(
            _("it has too many pixels ({width:,} by {height:,})", width=image.width, height=image.height)
        )
    return image


def _is_see_through(image: Image.Image) -> bool:
    """Providers choose a background of their own, on which the drawing may vanish."""
    return image.has_transparency_data and any(image.convert("RGBA").getchannel("A").histogram()[:255])


def _on_a_background(image: Image.Image) -> Image.Image:
    shades = image.convert("L").histogram(image.getchannel("A"))
    is_drawn_in_white = not any(shades[:200])
    background = Image.new("RGB", image.size, "black" if is_drawn_in_white else "white")
    background.paste(image, mask=image)
    return background
