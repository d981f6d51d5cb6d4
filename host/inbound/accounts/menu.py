"""An account's command menu, in each language that somebody has written to it from."""

import asyncio
from collections.abc import Callable, Mapping

from ....hooks.language import closest_language, languages, translate
from ...store.languages import LanguageTable
from .routes import AccountRoute


class Menu:
    """A platform keeps a menu until it is replaced, so a language that was once published stays on the list."""

    def __init__(
        self, route: AccountRoute, table: LanguageTable, commands: Callable[[], Mapping[str, str]]
    ) -> None:
        self._route = route
        self._table = table
        self._commands = commands
        self._seen: set[str] = set()
        self._in_order = asyncio.Lock()

    def add_language(self, tag: str) -> bool:
        """True if the menu must be published again."""
        language = closest_language(tag)
        if language is None or language == self._route.language or language in self._seen:
            return False
        self._seen.add(language)
        self._table.add_menu(self._route.account.key, language)
        return True

    async def publish(self) -> None:
        async with self._in_order:
            self._seen |= await self._table.menus(self._route.account.key)
            default, commands = self._route.language, self._commands()
            menus = {
                language: {name: translate(about, language) for name, about in commands.items()}
                for language in sorted(self._seen & languages())
            }
            usual = {name: translate(about, default) for name, about in commands.items()}
            await self._route.channel.set_menus(usual, default, menus)
