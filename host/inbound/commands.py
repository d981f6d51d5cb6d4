"""Finds who answers a chat command or a button: the host, a feature or a plugin."""

import logging
from collections.abc import Mapping

from msgspec.structs import replace

from ...dispatcher.payloads import Notice, as_payload
from ...hooks.api import Invocation
from ...hooks.dispatch import PayloadLike
from ...hooks.language import Text, _, join, translate
from ...hooks.messages import Presentation, ReplyPayload
from ...hooks.tracing import note
from ..agent.approvals import BUTTON as APPROVAL_BUTTON
from ..store.inbox import InboxTable
from .active import FAILED, ActiveMessage, notice
from .builtin_commands import OWNERS_ONLY
from .extensions import Command, ExtensionSource, PluginCommand

log = logging.getLogger("replylane.flow")

CUT_OFF = _("A restart cut that off, and I did not run it again. Please check, and repeat it if need be.")


def speak_for_plugin(active: ActiveMessage) -> None:
    """No turn will record the replies to this message, so they join the history once they are sent."""
    active.dispatcher.origin = replace(active.dispatcher.origin, aside="trusted")


class Commands:
    def __init__(
        self, built_in: Mapping[str, Command], inbox: InboxTable, extensions: ExtensionSource
    ) -> None:
        self.built_in = {
            **built_in,
            "help": Command(_("List the commands"), self._help),
            "start": Command(_("Begin"), self._help, is_listed=False),
        }
        self._inbox = inbox
        self._extensions = extensions

    def __contains__(self, name: object) -> bool:
        added = self._extensions()
        return name in self.built_in or name in added.commands or name in added.plugin_commands

    def menu(self, *, for_owner: bool = True) -> dict[str, str]:
        added = self._extensions()
        own = {
            name: each.description
            for name, each in {**self.built_in, **added.commands}.items()
            if each.is_listed
        }
        return own | {
            name: each.description
            for name, each in added.plugin_commands.items()
            if for_owner or not each.owners_only
        }

    def is_authorized(self, active: ActiveMessage) -> bool:
        """Whether the message is a command that its sender may use."""
        of_plugin = self._extensions().plugin_commands.get(active.command or "")
        return active.command is not None and (
            active.item.is_owner or not (of_plugin and of_plugin.owners_only)
        )

    async def answer(self, active: ActiveMessage) -> None:
        active.conclude(await self.reply_to(active))

    async def reply_to(self, active: ActiveMessage) -> PayloadLike | None:
        if active.item.phase == "command":
            note("command", "", "not run again after a restart")
            return notice(CUT_OFF)
        added = self._extensions()
        if active.message.button is None:
            name = active.command or ""
            of_plugin = added.plugin_commands.get(name)
            own = self.built_in.get(name) or added.commands.get(name)
        elif active.message.button.startswith(f"{APPROVAL_BUTTON}:"):
            name = "approve"
            of_plugin = None
            own = self.built_in[name]
        else:
            name = active.message.button.partition(":")[0]
            if name in added.buttons:
                return await added.buttons[name](active)
            of_plugin = added.plugin_buttons.get(name)
            own = None
        if of_plugin:
            return await self._run_plugin(active, name, of_plugin)
        if own:
            note("command", name, "ran")
            words = active.route.spell_commands(
                translate(await own.run(active, active.arguments), active.language)
            )
            kind = Notice if own.is_fixed else ReplyPayload
            return kind(words, presentation=Presentation(plain=True))
        note("button", "", "ignored: nothing handles it")
        return notice(_("That button no longer works."))

    async def _run_plugin(
        self, active: ActiveMessage, name: str, command: PluginCommand
    ) -> PayloadLike | None:
        if command.owners_only and not active.item.is_owner:
            note("command", name, "refused: not an owner")
            return notice(OWNERS_ONLY)
        active.item.phase = "command"
        await self._inbox.save_phase(active.item)
        request = active.request()
        invocation = Invocation(
            active.arguments,
            active.message,
            request.session_key,
            request.is_owner,
            request.is_private,
            request.identity,
            request.is_staff,
        )
        try:
            with command.health.counting():
                reply = await command.guarded.call(invocation)
            reply = None if reply is None else as_payload(reply, active.language, active.route.spell_commands)
        except Exception as error:
            command.health.failed(error)
            log.exception("%s failed", command.guarded.label)
            note("command", name, f"failed ({type(error).__name__})")
            return notice(FAILED)
        command.health.worked()
        note("command", name, "ran")
        if reply is not None and not command.owners_only:  # what only an owner may read is not for a model
            speak_for_plugin(active)
        return reply

    async def _help(self, active: ActiveMessage, args: str) -> Text:
        menu = self.menu(for_owner=active.item.is_owner)
        lines = [join(" – ", [f"/{name}", about]) for name, about in menu.items()]
        return join("\n", [_("Write to me and I will answer. Commands:"), *lines])
