"""Keeps one message up to date with the tools that a turn runs, and deletes it when the turn ends."""

from replylane.hooks import AgentEndEvent, BeforeToolCallEvent, PluginApi, ToolHookContext, TurnContext

DAY = 86400


def register(api: PluginApi) -> None:
    # In `api.state`, so that a turn that goes on after a restart finds its message again.
    @api.on("before_tool_call")
    async def show(event: BeforeToolCallEvent, ctx: ToolHookContext) -> None:
        if ctx.conversation is None:
            return
        key = f"run {ctx.run_id}"
        id, tools = await api.state.get(key) or (None, [])
        tools = [*tools, f"`{event.tool_name}`"][-5:]
        text = "Working: " + " → ".join(tools)
        if id:
            message = await api.message(id)
            await message.edit(text)
        else:
            message = await api.post(ctx.conversation, text, in_history=False)
        await api.state.set(key, (message.id, tools), seconds=DAY)

    @api.on("agent_end")
    async def tidy(event: AgentEndEvent, ctx: TurnContext) -> None:
        key = f"run {ctx.run_id}"
        if status := await api.state.get(key):
            id, _ = status
            message = await api.message(id)
            await message.delete()
            await api.state.delete(key)
