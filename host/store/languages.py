"""The language that each person last wrote from, and those in which each account has a command menu."""

from ...hooks.language import closest_language
from ...hooks.pairing import Person
from .database import Written
from .state import StateTable

SCOPE = "language"
"""Its keys are people's. `PairingTables.profiles` reads it, along with their standing."""
MENU_SCOPE = "menu"


class LanguageTable:
    def __init__(self, state: StateTable) -> None:
        self._state = state

    def remember(self, person: Person, tag: str) -> Written:
        return self._state.set(SCOPE, person.key, tag)

    async def of(self, person: Person, default: str) -> str:
        return closest_language(await self._state.get(SCOPE, person.key, str)) or default

    def add_menu(self, account_key: str, language: str) -> Written:
        return self._state.set(MENU_SCOPE, f"{account_key} {language}", language)

    async def menus(self, account_key: str) -> set[str]:
        return set((await self._state.items(MENU_SCOPE, str, f"{account_key} ")).values())
