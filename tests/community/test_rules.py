import pytest

from replylane.hooks import ToolContext
from replylane.host.testing import OWNER, Answer, call

MEMBER_ROLE, STAFF_ROLE = 41, 42
MEMBER, MODERATOR, NAMED, GUEST = 5, 6, 7, 8
discord_only = pytest.mark.parametrize("bot_platforms", [("discord",)], ids=["discord"])
pytestmark = pytest.mark.sqlite_only


@discord_only
async def test_roles_decide_who_may_ask_and_plugins_see_who_is_staff(bot):
    seen = []

    def plugin(api):
        api.command("who")(lambda invocation: f"staff: {invocation.is_staff}")
        api.on("before_dispatch", lambda event, ctx: seen.append(ctx.is_staff))
        api.on_reaction(lambda event: seen.append(event.is_staff))

        @api.tool(audience="everyone")
        def rank(ctx: ToolContext) -> str:
            """Says whether the requester is staff."""
            return str(ctx.is_staff)

    group = bot.chat.group()
    bot.discord.roles |= {MEMBER: [MEMBER_ROLE], MODERATOR: [STAFF_ROLE]}
    rule = {"roles": [MEMBER_ROLE], "staff_roles": [STAFF_ROLE]}
    await bot.start(plugin, channel={"groups": {str(group): rule}, "group_defaults": {"staff": [NAMED]}})
    here = {"chat": group, "mention": True}
    for user, is_staff in {MEMBER: False, MODERATOR: True, NAMED: True, OWNER: True}.items():
        assert await bot.ask("/who", user, **here) == [f"staff: {is_staff}"]
        seen.clear()
        bot.model.reply(Answer(tool_calls=[call("rank")]), "Done.")
        await bot.ask("rank me", user, **here)
        await bot.react(bot.chat.messages(group)[-1].id, "👍", user, chat=group)
        assert (seen, bot.model.requests[-1].tool_results[-1]) == ([is_staff] * 2, str(is_staff))
    assert await bot.ask("/who", GUEST, **here) == []
    bot.discord.roles[MODERATOR] = []
    assert await bot.ask("/who", MODERATOR, **here) == []
