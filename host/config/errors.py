"""Turns a failed validation into lines that name the file, the key and the likely fix."""

import difflib
from collections.abc import Iterable, Sequence
from typing import Any, TypeVar, get_args

from pydantic import BaseModel, ValidationError
from pydantic.alias_generators import to_snake
from pydantic_core import ErrorDetails

Model = TypeVar("Model", bound=BaseModel)


class ConfigError(Exception):
    """The host cannot start, or cannot reload. The message names the cause and never holds a secret."""


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    choices = sorted(choices)
    if close := difflib.get_close_matches(word, choices, n=1):
        return f'Did you mean "{close[0]}"?'
    return f"Choose from: {', '.join(choices)}." if choices else "There are none to choose from."


def validate(
    model: type[Model], data: object, source: str, at: str = "", siblings: Iterable[str] = ()
) -> Model:
    """`at` is the key under which `data` stands in `source`. `siblings` are other keys allowed there."""
    try:
        return model.model_validate(data)
    except ValidationError as error:
        lines = (_describe(problem, model, at, siblings) for problem in error.errors())
        raise ConfigError("\n".join(f"{source}: {line}" for line in lines)) from None


def _describe(problem: ErrorDetails, model: type[BaseModel], at: str, siblings: Iterable[str]) -> str:
    path = [str(part) for part in problem["loc"]]
    if problem["type"] == "extra_forbidden":
        known, name = [*_keys_at(model, path[:-1]), *siblings], to_snake(path[-1])
        advice = "given in two spellings" if name in known else f"unknown key. {did_you_mean(name, known)}"
    elif problem["type"] == "missing":
        path[-1], advice = to_snake(path[-1]), "this key is required"
    elif problem["type"] in ("tuple_type", "list_type"):
        advice = 'must be a list, such as ["a", "b"]'
    elif problem["type"] in ("model_type", "dict_type"):
        advice = "must be a table of keys"
    else:
        advice = problem["msg"].removeprefix("Value error, ").replace("Input should be", "must be")
    key = ".".join(filter(None, [at, *path]))
    return f"{key}: {advice}" if key else advice


def _keys_at(model: type[BaseModel], path: Sequence[str]) -> list[str]:
    for part in path:
        if (field := model.model_fields.get(to_snake(part))) and (inner := _model_in(field.annotation)):
            model = inner
    return list(model.model_fields)


def _model_in(annotation: Any) -> type[BaseModel] | None:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return annotation
    return next(filter(None, map(_model_in, get_args(annotation))), None)
