"""Lets owners decide on pairing requests from their own chat."""

from ...hooks import PluginApi


def register(api: PluginApi) -> None:
    pass
