"""Names a message's session, and the person behind it."""

from ....hooks.messages import Conversation, InboundMessage
from ....hooks.pairing import Person
from ...config.schema import SessionSettings


def identity_of(person: Person, settings: SessionSettings) -> str:
    """`channel:id`, or the name that links it with the person's other accounts. Only the former has a colon."""
    peer = f"{person.channel}:{person.sender_id}"
    return next((name for name, peers in settings.identity_links.items() if peer in peers), peer)


def session_key(agent_id: str, home: Conversation, message: InboundMessage, settings: SessionSettings) -> str:
    person = Person(home.channel, home.account_id, message.sender.id)
    identity = identity_of(person, settings)
    if message.is_group:
        place = f"{home.channel}:{home.account_id}:{message.chat_type}:{home.chat_id}"
    elif settings.dm_scope == "main":
        place = "main"
    elif settings.dm_scope == "per-peer" or ":" not in identity:
        place = f"direct:{identity}"  # an id alone would join two platforms' users who happen to share it
    elif settings.dm_scope == "per-channel-peer":
        place = f"{home.channel}:direct:{person.sender_id}"
    else:
        place = f"{home.channel}:{home.account_id}:direct:{person.sender_id}"
    return f"agent:{agent_id}:{place}{home.part}"
