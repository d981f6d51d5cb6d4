"""The refusal that the command line and the console show without a traceback."""

import contextlib
from collections.abc import Generator


class OperatorError(Exception):
    """The message says what is wrong with the request."""

    field = ""
    """The input that it is about, so that a form can point to it."""


@contextlib.contextmanager
def about(field: str) -> Generator[None]:
    """An `OperatorError` from within is about this input, unless it says which."""
    try:
        yield
    except OperatorError as error:
        error.field = error.field or field
        raise
