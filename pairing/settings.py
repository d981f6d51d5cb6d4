"""One account's access rules, as the operator writes them."""

from typing import Annotated, Literal, Self

from pydantic import Field, StringConstraints, model_validator

from ..hooks.settings import Settings

EVERYONE = "*"

Id = Annotated[str, StringConstraints(strip_whitespace=True)]


class GroupSettings(Settings):
    enabled: bool = True
    """`false` keeps the bot silent here, as in one channel of an admitted server."""
    require_mention: bool = True
    """Answer only when the bot is mentioned, replied to, or named in a command."""
    allow_from: tuple[Id, ...] = (EVERYONE,)
    """The sender ids, or role ids, that the bot listens to in this group. Staff always count."""
    admits_owners: bool = True
    """With `false`, an owner too is heard here only if `allow_from` and `roles` let them in."""
    context: Annotated[int, Field(ge=0, le=200)] | None = None
    """Replaces `group_context` in this group."""
    roles: tuple[Id, ...] = ()
    """If any are given, a sender needs one of these role ids. Staff and owners need none."""
    staff_roles: tuple[Id, ...] = ()
    """The role ids that count as staff. On Telegram, `"admin"` stands for the group's administrators."""
    staff: tuple[Id, ...] = ()
    """The sender ids that count as staff. Owners always do."""
    agent: str | None = None
    """The agent that answers here, whatever `serves` says."""
    prompt: str = ""
    """Added to the agent's system prompt here."""
    threads: bool = False
    """Each question gets a conversation of its own: a thread on Discord, and elsewhere a chain of replies."""
    history_tokens: Annotated[int, Field(ge=0)] = 8000
    """The most of the shared history that the model sees. Older turns are left out. 0 is all that its window holds."""

    @property
    def may_name_roles(self) -> bool:
        return bool(self.roles or self.staff_roles) or EVERYONE not in self.allow_from


class AccessSettings(Settings):
    dm_policy: Literal["pairing", "allowlist", "open", "disabled"] = "pairing"
    """Who may write to the bot directly."""
    allow_from: tuple[Id, ...] = ()
    """Sender ids, or Discord role ids, that need no pairing in a direct chat. `open` requires `["*"]`."""
    owners: tuple[Id, ...] = ()
    """Sender ids that decide on pairing and approvals, and may use owner tools."""
    group_policy: Literal["allowlist", "open", "disabled"] = "allowlist"
    """`allowlist` answers only in the places under `groups`, and in those that an owner allows."""
    groups: dict[Id, GroupSettings] = {}
    """Rules by the id of a server, category, channel or group, or by `CHAT_ID:thread:TOPIC_ID`. For each key, the
    narrowest rule that sets it wins. `"*"` covers the other groups of an `open` account."""
    group_defaults: GroupSettings = Field(default_factory=GroupSettings)
    """The rule that every group starts from. It admits no group by itself."""
    group_context: Annotated[int, Field(ge=0, le=200)] = 20
    """How many of a group's latest messages the model sees when the bot is addressed. With 0, none is kept."""

    @model_validator(mode="after")
    def _says_what_it_means(self) -> Self:
        if self.dm_policy == "open" and EVERYONE not in self.allow_from:
            raise ValueError(
                'dm_policy = "open" lets everyone in: confirm it with allow_from = ["*"], or use "allowlist"'
            )
        if self.dm_policy in ("pairing", "allowlist") and EVERYONE in self.allow_from:
            raise ValueError('allow_from = ["*"] lets everyone in: confirm it with dm_policy = "open"')
        if self.group_policy == "allowlist" and EVERYONE in self.groups:
            raise ValueError('groups."*" covers every group: confirm it with group_policy = "open"')
        if EVERYONE in self.owners:
            raise ValueError('owners cannot hold "*": list sender ids')
        return self
