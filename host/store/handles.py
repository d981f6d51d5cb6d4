"""Where the messages that plugins have handles on stand, and what became of each change to them."""

from ...dispatcher.outbox import Posted
from ...dispatcher.secrets import Secrets
from ...hooks.sent import SendOutcome
from .database import Written
from .state import StateTable

POSTED_SCOPE = "posted"
OUTCOME_SCOPE = "outcome"
KEPT_SECONDS = 30 * 86400


class HandleTable:
    def __init__(self, state: StateTable, secrets: Secrets) -> None:
        self._state = state
        self._secrets = secrets

    async def posted(self, id: int) -> Posted | None:
        return await self._state.get(POSTED_SCOPE, str(id), Posted)

    def keep(self, id: int, posted: Posted) -> Written:
        return self._state.set(POSTED_SCOPE, str(id), posted, KEPT_SECONDS)

    def settle(self, id: int, outcome: SendOutcome) -> Written:
        reason = outcome.reason and self._secrets.mask(outcome.reason)
        masked = SendOutcome(outcome.status, outcome.message_ids, reason)
        return self._state.set(OUTCOME_SCOPE, str(id), masked, KEPT_SECONDS)

    async def outcome(self, id: int) -> SendOutcome | None:
        return await self._state.get(OUTCOME_SCOPE, str(id), SendOutcome)
