"""The refusal that the command line and the console show without a traceback."""


class OperatorError(Exception):
    """The message says what is wrong with the request."""
