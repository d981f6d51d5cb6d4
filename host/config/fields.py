"""Kinds of value that several config keys share."""

from typing import Annotated

from pydantic import AfterValidator, BeforeValidator, Field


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


Count = Annotated[int, BeforeValidator(_not_a_flag), Field(gt=0)]
Seconds = Annotated[float, BeforeValidator(_not_a_flag), Field(gt=0, allow_inf_nan=False)]
Dollars = Annotated[float, BeforeValidator(_not_a_flag), Field(gt=0, allow_inf_nan=False)]
Budget = Annotated[Count, Field(le=600_000)]
Zone = Annotated[str, AfterValidator(_known_zone)]
Name = Annotated[str, Field(pattern=r"^[A-Za-z0-9_.-]+$")]
Port = Annotated[int, BeforeValidator(_not_a_flag), Field(ge=0, le=65535)]
