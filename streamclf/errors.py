"""Faults that are not bugs. The command line prints each as one line, with no traceback."""


class StreamclfError(Exception):
    """Something that the user can mend. The message names the cause and holds no secret."""


class BadInput(StreamclfError, ValueError):
    """A record, row, label or argument that can never be used as it is."""


class RetriableError(StreamclfError):
    """A broker or registry does not answer just now. Nothing is lost: try again later."""
