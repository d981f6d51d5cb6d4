"""Tells which outgoing files can be voice notes."""

SUFFIXES = (".ogg", ".oga", ".opus")

_OTHER_CODECS = (b"\x01vorbis", b"\x80theora", b"\x7fFLAC", b"Speex", b"fishead")
_SAMPLES_PER_SECOND = 48_000  # Opus counts at this rate, whatever was recorded


def is_voice(data: bytes) -> bool:
    """Platforms play only Opus as a voice note."""
    return data.startswith(b"OggS") and not any(codec in data[:64] for codec in _OTHER_CODECS)


def seconds_of(data: bytes) -> float:
    """The last page of an Ogg stream says how many samples have passed."""
    page = data.rfind(b"OggS\0")
    samples = int.from_bytes(data[page + 6 : page + 14], "little", signed=True) if page >= 0 else 0
    return round(max(0, samples) / _SAMPLES_PER_SECOND, 2)
