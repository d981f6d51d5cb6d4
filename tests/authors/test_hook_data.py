"""What events and contexts carry."""

import pytest
from recording import Recorder
from skill_files import files, skill_md, use

from replylane.hooks import Conversation, ProposalError
from replylane.host.testing import OWNER, USER, Answer, call

SENDS = ("reply_payload_sending", "message_sending", "message_sent")


@pytest.mark.parametrize("guard", ["stage", "hook"])
async def test_message_sent_reports_a_withheld_reply_without_its_unchecked_text_and_then_the_retry(
    bot, guard
):
    seen, broken = Recorder("message_sent"), [True]

    def plugin(api):
        def check(text):
            assert not (broken and "You said" in text)

        if guard == "stage":
            api.before_deliver(lambda payload, info: check(payload.text) or payload)
        else:
            api.on("message_sending", lambda event: check(event.content))

    await bot.start(plugin, seen.plugin)
    await bot.ask("hi")
    [failed] = seen.matching("message_sent", success=False)
    assert (failed.content, failed.message_ids) == ("", ()) and "plugin" in failed.error
    broken.clear()
    await bot.host.reload(bot.config())
    assert (await seen.wait("message_sent", content="You said: hi")).success


async def test_message_sent_reports_a_reply_that_failed_before_its_send(bot):
    seen = Recorder("message_sent")
    reply = {"text": "Here.", "media_url": "missing.png"}
    await bot.start({"p": lambda api: api.command("file")(lambda call: reply)}, seen.plugin)
    await bot.ask("/file")
    assert [event.content for event in seen.matching("message_sent", success=False)] == ["Here."]


async def test_message_sent_takes_back_a_success_that_the_platform_takes_back(bot, monkeypatch):
    seen = Recorder("message_sent")
    await bot.start(seen.plugin)
    [account] = bot.host.accounts
    monkeypatch.setattr(account.channel, "may_fail_for", 60)
    await bot.ask("hi")
    [sent], [ctx] = seen.events["message_sent"], seen.contexts["message_sent"]
    assert await account.inbox.delivery_failed(ctx.conversation, sent.message_id, "bounced")
    failed = await seen.wait("message_sent", success=False)
    assert failed.message_id == sent.message_id and "bounced" in failed.error


async def test_message_sent_gives_the_id_of_every_chunk(bot):
    seen = Recorder("message_sent")
    await bot.start(seen.plugin)
    bot.model.reply(" ".join(f"word{n}" for n in range(1200)))
    chunks = await bot.ask("hi")
    [sent] = seen.events["message_sent"]
    ids = [str(message.id) for message in bot.chat.messages(USER)]
    assert len(chunks) > 1 and list(sent.message_ids) == ids and sent.message_id == ids[-1]


@pytest.mark.parametrize(
    ("hook", "field"), [("message_sending", "cancel_reason"), ("reply_payload_sending", "reason")]
)
async def test_the_reason_for_a_cancel_is_in_the_trace(bot, hook, field):
    await bot.start(
        {"quiet": lambda api: api.on(hook, lambda event: {"cancel": True, field: "quiet\nhours"})}
    )
    assert await bot.ask("hi") == []
    assert ("cancel_reason", "quiet hours") in [(step.step, step.outcome) for step in await bot.trace()]


async def test_command_authorized_is_false_for_a_command_that_the_sender_may_not_use(bot):
    seen = []

    def plugin(api):
        api.command("admin", owners_only=True)(lambda call: "admin")
        api.on("inbound_claim", lambda e: seen.append((e.content, e.command_authorized)) or {"handled": True})

        @api.command("take")
        async def take(call):
            await api.bind(call.conversation)

    await bot.start(plugin)
    for text in ("/take", "hello", "/admin"):
        await bot.ask(text)
    assert seen == [("hello", True), ("/admin", False)]


async def test_a_defaulted_parameter_keeps_its_default_unless_it_is_the_context(bot):
    seen = {}

    def plugin(api):
        api.on("message_received", lambda event, name="kept": seen.update(name=name))
        api.on("message_received", lambda event, ctx=None: seen.update(ctx=ctx.channel_id))
        api.on("message_received", lambda event, c, name="kept": seen.update(third=(c.channel_id, name)))

    await bot.start(plugin)
    await bot.ask("hi")
    assert seen == {"name": "kept", "ctx": "telegram", "third": ("telegram", "kept")}


@pytest.mark.parametrize("tool", ["message", "notify"])
async def test_a_tools_send_to_another_chat_carries_its_session_run_and_sender(bot, tool):
    seen = Recorder(*SENDS)

    def plugin(api):
        @api.tool
        async def notify(text: str, to: str) -> str:
            """Tell someone."""
            return str(await api.send(Conversation(*to.split(":")), text))

    await bot.start(plugin, seen.plugin)
    await use(bot, tool, OWNER, text="psst", to=f"telegram:default:{USER}")
    assert bot.chat.shown(USER) == ["psst"]
    for hook in SENDS:
        contexts = seen.contexts[hook]
        [(key, session_id, run_id, sender)] = {
            (c.session_key, c.session_id, c.run_id, c.sender_id) for c in contexts
        }
        assert {c.conversation.chat_id for c in contexts} == {str(USER), str(OWNER)}
        assert key.endswith(f":{OWNER}") and session_id and run_id and sender == str(OWNER)


async def test_every_context_of_a_message_names_its_session_sender_and_agent(bot):
    inbound = ("message_received", "before_dispatch", "reply_dispatch")
    turn = ("before_agent_reply", "llm_input", "before_tool_call", "after_tool_call", "agent_end")
    seen = Recorder(*inbound, *turn, *SENDS, "session_start", "session_end", "before_reset")
    await bot.start(seen.plugin, agent={"name": "Ada"})
    await bot.ask("hi")
    assert seen.contexts["message_received"][0].session_id is None
    session_id = seen.events["session_start"][0].session_id
    assert seen.contexts["message_sent"][0].session_id == session_id
    name = seen.contexts["llm_input"][0].runtime_identity.sender_name
    await use(bot, "message", text="a word")
    last = {hook: seen.contexts[hook][-1] for hook in (*inbound, *turn, *SENDS, "session_start")}
    await bot.ask("/new")
    last |= {hook: seen.contexts[hook][-1] for hook in ("session_end", "before_reset")}
    for hook, ctx in last.items():
        for known in (ctx, ctx.runtime_identity):
            assert (known.session_id, known.sender_name, known.agent_name) == (session_id, name, "Ada"), hook
    assert name and last["message_sent"].turn == last["llm_input"].turn
    assert seen.contexts["message_sent"][-1].session_id == seen.events["session_start"][1].session_id


@pytest.mark.parametrize(("result", "farewell"), [("Found it.", True), ("ANNOUNCE_SKIP", False)])
async def test_subagent_ended_says_whether_to_bid_farewell_and_who_asked(bot, result, farewell):
    def respond(request):
        if request.messages[-1].role != "tool" and request.prompt == "go":
            return Answer(tool_calls=[call("spawn_agent", task="look")])
        return result if request.prompt.endswith("look") else "Fine."

    seen = Recorder("subagent_spawned", "subagent_ended")
    bot.model.respond = respond
    await bot.start(seen.plugin)
    bot.say("go", OWNER)
    assert (await seen.wait("subagent_ended")).send_farewell is farewell
    [spawned], [ended] = seen.contexts["subagent_spawned"], seen.contexts["subagent_ended"]
    assert ended.session_id == spawned.session_id and ended.sender_id == str(OWNER)


async def test_a_plugin_reads_revises_and_evaluates_a_skill_proposal(bot):
    apis = []

    def plugin(api):
        apis.append(api)

        @api.on("skill_proposal_evaluate")
        def judge(event):
            assert api.skills.read(event.proposal.id).candidate == event.candidate
            return {
                "decision": "pass" if "four" in event.candidate.skill_md else "revise",
                "mode": event.reason,
            }

    await bot.start(plugin)
    skills = apis[0].skills
    await bot.host.skills.workshop.propose(files(), "someone")
    [proposal] = await skills.pending()
    assert (await skills.read(proposal.id)).evaluations[0].result.decision == "revise"

    better = {"SKILL.md": skill_md(body="Steep for four minutes.")}
    revised = await skills.revise(proposal.id, better, revision=1, correlation_id="mine")
    assert (revised.proposal.revision, revised.evaluations[0].result.decision) == (2, "pass")
    with pytest.raises(ProposalError, match="revision 2"):
        await skills.revise(proposal.id, better, revision=1)
    added = await skills.revise(proposal.id, {"notes.txt": "Green tea."})
    assert "four" in added.candidate.skill_md and [file.path for file in added.candidate.files] == [
        "notes.txt"
    ]
    assert (await skills.evaluate(proposal.id)).evaluations[0].result.mode == "manual"
    page = await skills.events(limit=3)
    assert (page.events[-1].action, page.events[-1].correlation_id) == (
        "revised",
        "mine",
    ) and page.next_sequence
    with pytest.raises(ProposalError, match="no proposal"):
        await skills.read("nothing")
