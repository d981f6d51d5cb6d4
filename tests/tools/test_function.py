import datetime
import threading
from typing import Annotated, Literal

import pytest
from pydantic import BaseModel, Field

from replylane.hooks.tools import Requester, ToolContext, ToolError
from replylane.host.tools.function import FunctionTool


class Place(BaseModel):
    city: str


async def forecast(
    place: Place,
    context: "ToolContext",
    day: Annotated[datetime.date | None, Field(description="Today if left out.")] = None,
    schema: Literal["short", "long"] = Field(default="short", description="How much."),
):
    """Tell the weather."""
    return {"place": place, "year": day and day.year, "for": context.requester, "schema": schema}


def test_the_schema_comes_from_the_signature():
    schema = FunctionTool(forecast).schema
    properties = schema.parameters["properties"]
    assert (schema.name, schema.description) == ("forecast", "Tell the weather.")
    assert list(properties) == ["place", "day", "schema"] and schema.parameters["required"] == ["place"]
    assert properties["day"]["description"] == "Today if left out."
    assert properties["schema"]["default"] == "short"


async def test_arguments_are_converted_and_the_result_is_json(ctx):
    assert await FunctionTool(forecast).call({"place": {"city": "Köln"}, "day": "2030-01-02"}, ctx) == (
        '{"place":{"city":"Köln"},"year":2030,'
        '"for":{"channel":"telegram","account_id":"default","sender_id":"7"},"schema":"short"}'
    )


async def test_wrong_arguments_say_what_to_fix_and_the_context_cannot_be_forged(ctx):
    with pytest.raises(ToolError) as caught:
        await FunctionTool(forecast).call({"place": {}, "context": Requester("", "", "")}, ctx)
    assert "place.city: Field required" in str(caught.value) and "context: Extra" in str(caught.value)
    assert "takes place, day, schema" in str(caught.value)


async def test_a_plain_function_runs_off_the_loop(ctx):
    tool = FunctionTool(lambda: threading.get_ident(), name="where")
    assert int(await tool.call({}, ctx)) != threading.get_ident()


async def test_invoke_replaces_the_call(ctx):
    async def invoke(**arguments):
        return f"{arguments['place'].city} {arguments['context'].run_id}"

    assert await FunctionTool(forecast, invoke=invoke).call({"place": {"city": "Oslo"}}, ctx) == "Oslo run"


def test_mistakes_show_at_registration():
    with pytest.raises(ValueError, match="name="):
        FunctionTool(lambda: 1)
    with pytest.raises(TypeError, match=r"\*words"):
        FunctionTool(lambda *words: 1, name="join")
