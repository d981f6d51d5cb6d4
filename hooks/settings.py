"""The base of every config model: the host's, a channel's and a plugin's."""

from pydantic import BaseModel, ConfigDict
from pydantic.alias_generators import to_camel


class Settings(BaseModel):
    """Takes keys in snake_case or camelCase and refuses unknown ones.

    Type a secret as `pydantic.SecretStr`, and the host masks its value in logs, transcripts and chats.
    The docstring under a field is its description in the config reference.
    """

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        alias_generator=to_camel,
        validate_by_name=True,
        coerce_numbers_to_str=True,
        hide_input_in_errors=True,
        defer_build=True,
    )
