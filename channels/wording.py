"""How adapters put into words what a message holds besides text, so that it reads alike from every platform."""

from collections.abc import Iterable


def labelled(kind: str, *details: object) -> str:
    """Such as `[Contact: Ada, +44 20 7946 0000]`. Details that are missing are left out."""
    said = ", ".join(" ".join(str(each).split()) for each in details if each not in (None, ""))
    return f"[{kind}: {said}]" if said else f"[{kind}]"


def lines(*parts: str | None) -> str:
    return "\n".join(filter(None, parts))


def quoted(text: str) -> str:
    return "\n".join(f"> {line}" for line in text.splitlines())


def forwarded(source: str | None, text: str) -> str:
    """The heading also keeps someone else's words from passing for a command."""
    return lines(f"[Forwarded from {' '.join(source.split())}]" if source else "[Forwarded]", quoted(text))


def poll(question: str, options: Iterable[tuple[str, int | None]]) -> str:
    """Each option comes with its votes, where they are known."""
    listed = (f"- {text} (votes: {votes})" if votes else f"- {text}" for text, votes in options)
    return lines(labelled("Poll", question), *listed)
