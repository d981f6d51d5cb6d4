"""Turns a typed Python function into a tool."""

import asyncio
import inspect
import re
from collections.abc import Awaitable, Callable
from functools import cached_property
from typing import Annotated, Any, get_args

import msgspec
from pydantic import BaseModel, ConfigDict, Field, ValidationError, create_model
from pydantic.json_schema import GenerateJsonSchema
from pydantic_core import to_json

from ...hooks.models import ToolSchema
from ...hooks.tools import Audience, Effect, ToolContext, ToolError

TOOL_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_-]{0,63}")
"""What every provider accepts."""


class FunctionTool:
    """The docstring is the description. A `ToolContext` parameter is filled in, unseen by the model.

    `invoke` runs the function in place of a direct call, with the same keyword arguments.
    `effect` may be a function of a call's unchecked parameters. By default only an owners' tool acts.
    The results count as outside text, unless the tool is `trusted`.
    `asks` tells which calls need an owner's approval, whatever the model has read.
    `check` raises `ToolError` for a call that is bound to fail, before anyone is asked about it.
    The types are first read when `schema` is: it raises for one that JSON cannot express.
    """

    def __init__(
        self,
        function: Callable[..., Any],
        *,
        name: str | None = None,
        description: str | None = None,
        audience: Audience = "everyone",
        invoke: Callable[..., Awaitable[Any]] | None = None,
        effect: Effect | Callable[[dict[str, Any], ToolContext], Effect] | None = None,
        trusted: bool = False,
        asks: Callable[[dict[str, Any]], bool] | None = None,
        check: Callable[[dict[str, Any]], Awaitable[None]] | None = None,
    ) -> None:
        self.name: str = name or getattr(function, "__name__", "")
        if not TOOL_NAME.fullmatch(self.name):
            raise ValueError(f"{self.name!r} is no tool name: give name= up to 64 of A-Z, a-z, 0-9, _ and -")
        for parameter in inspect.signature(function).parameters.values():
            if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
                raise TypeError(f"the tool {self.name} must take each argument by name, unlike {parameter}")
        self.audience: Audience = audience
        self.trusted = trusted
        self.asks = asks
        self.check = check
        self._effect: Effect | Callable[[dict[str, Any], ToolContext], Effect] = effect or (
            "act" if audience == "owners" else "read"
        )
        self._function = function
        self._description = description or inspect.getdoc(function) or ""
        self._invoke = invoke or self._run

    @property
    def schema(self) -> ToolSchema:
        return self._schema

    @cached_property
    def _schema(self) -> ToolSchema:
        parameters = self._arguments[0].model_json_schema(schema_generator=_Untitled)
        del parameters["title"]
        return ToolSchema(self.name, self._description, parameters)

    def effect_of(self, params: dict[str, Any], ctx: ToolContext) -> Effect:
        return self._effect(params, ctx) if callable(self._effect) else self._effect

    async def call(self, params: dict[str, Any], ctx: ToolContext) -> str:
        model, contexts = self._arguments
        try:
            values = model.model_validate(params)
        except ValidationError as error:
            faults = (
                f"{'.'.join(map(str, e['loc'])) or 'arguments'}: {e['msg']}" for e in error.errors()[:10]
            )
            takes = ", ".join(self.schema.parameters["properties"]) or "no arguments"
            raise ToolError(f"Wrong arguments. {'; '.join(faults)}. {self.name} takes {takes}.") from None
        arguments = {name.removeprefix("arg_"): value for name, value in values}
        result = await self._invoke(**arguments, **dict.fromkeys(contexts, ctx))
        if isinstance(result, str):
            return result
        return to_json(result, fallback=lambda value: msgspec.to_builtins(value, enc_hook=str)).decode()

    async def _run(self, /, **arguments: Any) -> Any:
        if inspect.iscoroutinefunction(self._function):
            return await self._function(**arguments)
        result = await asyncio.to_thread(self._function, **arguments)
        return await result if inspect.isawaitable(result) else result

    @cached_property
    def _arguments(self) -> tuple[type[BaseModel], list[str]]:
        """The model of what the language model passes, and the parameters that take the context."""
        fields: dict[str, Any] = {}
        contexts: list[str] = []
        for name, parameter in inspect.signature(self._function, eval_str=True).parameters.items():
            hint: Any = Any if parameter.annotation is parameter.empty else parameter.annotation
            if ToolContext in (hint, *get_args(hint)):
                contexts.append(name)
            else:
                default = ... if parameter.default is parameter.empty else parameter.default
                # The prefix frees names that pydantic keeps for itself, such as `schema` and `json`.
                fields[f"arg_{name}"] = Annotated[hint, Field(alias=name)], default
        config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)
        return create_model(self.name, __config__=config, **fields), contexts


class _Untitled(GenerateJsonSchema):
    """Titles repeat the names, and cost tokens in every request."""

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False
