"""Lists and takes back what was allowed with Always: for the operator, and for each person in chat."""

from ...hooks.language import Text, _, join
from ...hooks.messages import ReplyPayload
from ..agent.approvals import CLOSED, OFFER_BUTTON, Approvals
from ..agent.risks import action_of
from ..config import Config
from ..features.interface import FeatureSpec
from ..inbound.active import ActiveMessage, notice
from ..inbound.builtin_commands import OWNERS_ONLY
from ..inbound.extensions import Command
from ..store import Store
from ..store.permissions import Permission, PermissionTable


class PermissionCommands:
    def __init__(self, store: Store, approvals: Approvals) -> None:
        self._approvals = approvals
        self._table = PermissionTable(store.db)

    def register(self, config: Config) -> FeatureSpec:
        command = Command(_("Show or take back what I may do unasked"), self._command)
        return FeatureSpec(commands={"permissions": command}, buttons={OFFER_BUTTON: self._accept})

    async def _command(self, active: ActiveMessage, args: str) -> Text:
        request = active.request()
        if not request.is_private:
            return _("Ask me that in a direct chat.")
        own = [each for each in await self._table.all() if each.identity == request.identity]
        verb, _space, which = args.strip().lower().partition(" ")
        if not own:
            return _("You have allowed nothing for good.")
        if verb != "revoke":
            how = _("To take one back, write /permissions revoke ID, or /permissions revoke all.")
            return join("\n", [_("Without asking, I may:"), *map(_line, own), how])
        chosen = [each for each in own if which.strip() in ("all", each.id, each.subject.lower())]
        for each in chosen:
            await self._table.revoke(each)
        if not chosen:
            return _("You have no such permission. /permissions lists them.")
        return join("\n", [_("From now on I ask before I:"), *map(_line, chosen)])

    async def _accept(self, active: ActiveMessage) -> ReplyPayload:
        offer = await self._table.offered(active.arguments)
        if offer is None:
            return notice(CLOSED)
        if not (active.item.is_owner or active.person.key == offer.decider):
            return notice(OWNERS_ONLY)
        await self._table.accept(active.arguments, offer)
        self._approvals.end_offer(active.message.conversation, active.arguments)
        return notice(_("Later runs may do that. /permissions takes it back."))


def _line(permission: Permission) -> Text:
    within = [f"({permission.within})"] if permission.within else []
    return join(" ", ["•", action_of(permission), *within, f"– {permission.id}"])
