import msgspec
import pytest

from replylane.host.testing import OWNER, USER


@pytest.mark.sqlite_only
async def test_a_first_request_with_the_defaults_is_small(bot):
    await bot.start()
    for user, limit in ((USER, 6000), (OWNER, 10_000)):
        await bot.ask("hello", user)
        request = bot.model.requests[-1]
        assert {"cron", "memory_save", "message"} <= set(request.tools)
        assert len(msgspec.json.encode(request.raw)) < limit
