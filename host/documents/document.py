"""What passes between the host and the process that parses a file."""

from msgspec import Struct


class Cause(Struct, frozen=True):
    """Why a file cannot be read: a message of the catalogs, which the host translates."""

    template: str
    values: dict[str, str | int | float]


def _(template: str, /, **values: str | float) -> Cause:
    """Marks a literal for the catalogs. The usual `_` would make each file wait for all of `hooks` to be imported."""
    return Cause(template, values)


DAMAGED = _("it is damaged or incomplete")
LOCKED = _("it is locked with a password")
UNKNOWN = _("it is not text, a document or an image of a type that I know")
TOO_COMPLEX = _("it needs more memory than I allow for one file")


class ParseError(Exception):
    def __init__(self, cause: Cause) -> None:
        super().__init__(cause)
        self.cause = cause


class Picture(Struct, frozen=True):
    """In a type and size that models take."""

    mime_type: str
    data: bytes
    number: int = 1


class Document(Struct, frozen=True):
    text: str = ""
    pictures: tuple[Picture, ...] = ()
    """Those that hold what the text lacks: an image itself, or scanned pages."""
    picture_count: int = 0
    """How many can be asked for by number: the pages of a PDF with more than text, or another file's images."""
    unseen: int = 0
    """How many more would be in `pictures`, had the caller allowed them."""
    is_image: bool = False
    has_pages: bool = False


class Job(Struct, frozen=True):
    data: bytes
    name: str
    mime_type: str
    charset: str | None
    url: str
    max_pictures: int
    picture: int | None
    cpu_seconds: int
    memory_bytes: int
    with_source: bool
