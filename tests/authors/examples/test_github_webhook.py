import hmac
from pathlib import Path

from replylane.host.testing import OWNER

SECRET = "a secret of GitHub's"
PLUGINS = {
    "paths": [str(Path(__file__).parents[3] / "examples/github_webhook.py")],
    "entries": {"github_webhook": {"config": {"secret": SECRET}}},
}


async def deliver(bot, secret):
    body = b'{"action": "opened", "title": "The build is red"}'
    signature = "sha256=" + hmac.digest(secret.encode(), body, "sha256").hex()
    headers = {"X-Hub-Signature-256": signature, "X-GitHub-Event": "issues"}
    reply = await bot.request(
        "POST", "/plugins/github_webhook/events", token=False, data=body, headers=headers
    )
    await bot.idle()
    return reply.status


async def test_a_signed_event_wakes_the_agent_once(bot):
    await bot.start(plugins=PLUGINS)
    bot.model.reply("Someone reports a red build.")
    assert [await deliver(bot, secret) for secret in ("another", SECRET, SECRET)] == [403, 202, 200]
    assert bot.chat.shown(OWNER) == ["Someone reports a red build."]
    [request] = bot.model.requests
    assert "The build is red" in request.prompt and not request.tools
