"""The files that a session keeps."""

from .messages import MediaKind, Record


class StoredAttachment(Record, frozen=True):
    """A file that was sent in a session. `PluginApi.read_attachment` gives its bytes."""

    number: int
    """Counts from 1 in its session."""
    kind: MediaKind
    name: str | None
    """As the sender gave it, so never safe as a path."""
    mime_type: str | None
    size: int
