"""Kinds of value that several config keys share."""

from typing import Annotated

from pydantic import AfterValidator, BeforeValidator, Field

from ...hooks.language import ENGLISH, closest_language, languages


def _not_a_flag(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError("must be a number")
    return value


def _known_zone(name: str) -> str:
    from zoneinfo import ZoneInfo

    try:
        ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise ValueError('must be a time zone name, such as "Europe/Berlin"') from None
    return name


def _known_language(tag: str) -> str:
    language = tag if tag == ENGLISH else closest_language(tag)
    if language is None:
        raise ValueError(f"must be one of {', '.join(sorted(languages()))}")
    return language


Count = Annotated[int, BeforeValidator(_not_a_flag), Field(gt=0)]
Seconds = Annotated[float, BeforeValidator(_not_a_flag), Field(gt=0, allow_inf_nan=False)]
Dollars = Annotated[float, BeforeValidator(_not_a_flag), Field(gt=0, allow_inf_nan=False)]
Budget = Annotated[Count, Field(le=600_000)]
Zone = Annotated[str, AfterValidator(_known_zone)]
Language = Annotated[str, AfterValidator(_known_language)]
Name = Annotated[str, Field(pattern=r"^[A-Za-z0-9_.-]+$")]
Port = Annotated[int, BeforeValidator(_not_a_flag), Field(ge=0, le=65535)]
