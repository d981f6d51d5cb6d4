"""Serves plugins' routes, each under `/plugins/<id>/`."""

import logging
from typing import Any, cast

import msgspec
from aiohttp import web

from ...dispatcher.secrets import Secrets
from ...hooks.budget import Expired
from ...hooks.http import HttpError, HttpRequest, HttpResponse
from ..plugins.registry import Registry
from ..plugins.routes import PluginRoute
from .access import Access

log = logging.getLogger("replylane.web")

MAX_RUNNING = 100
NEEDS_TOKEN = "Send the console's token as `Authorization: Bearer TOKEN`.\n"
# An answer may echo a stranger's text, on the console's origin.
SANDBOX = {"Content-Security-Policy": "sandbox", "X-Content-Type-Options": "nosniff"}


async def serve(request: web.Request, plugins: Registry, access: Access, secrets: Secrets) -> web.Response:
    """The console's cookie does not count, so another site cannot make an operator's browser call a route."""
    _, _, plugin_id, *parts = request.rel_url.parts
    if parts[-1:] == [""]:
        parts.pop()
    plugin = plugins.plugins.get(plugin_id)
    has_token = access.is_bearer(request.headers.get("Authorization", ""))
    allowed = [route for route in (plugin.routes.values() if plugin else ()) if route.is_public or has_token]
    found = [(route, params) for route in allowed if (params := route.match(parts)) is not None]
    for route, params in sorted(found, key=lambda pair: len(pair[1])):  # a literal path before a `{name}`
        if route.method == request.method:
            return await _answer(request, route, params, secrets)
    if not has_token:  # whatever the path, so that a stranger learns nothing of the plugins
        return web.Response(status=401, text=NEEDS_TOKEN, headers={"WWW-Authenticate": "Bearer"})
    if found:
        return web.Response(status=405, headers={"Allow": ", ".join(route.method for route, _ in found)})
    return web.Response(status=404, text="No plugin has this route.\n")


async def _answer(
    request: web.Request, route: PluginRoute, params: dict[str, str], secrets: Secrets
) -> web.Response:
    given = HttpRequest(request.method, params, request.query, request.headers, await request.read())
    if route.running >= MAX_RUNNING:
        return web.Response(status=503, text="The route is busy.\n", headers={"Retry-After": "5"})
    route.running += 1
    try:
        with route.health.counting():
            response = _response(await route.guarded.call(given), secrets)
    except HttpError as error:
        return _response(HttpResponse(error.status, str(error)), secrets)
    except Exception as error:
        route.health.failed(error)
        log.exception("%s failed", route.guarded.label)
        status = 504 if isinstance(error, Expired) else 500
        return web.Response(status=status, text="The route failed. The host's log says why.\n")
    finally:
        route.running -= 1
    route.health.worked()
    return response


def _response(answer: object, secrets: Secrets) -> web.Response:
    if answer is None:
        return web.Response(status=204)
    if not isinstance(answer, HttpResponse):
        answer = HttpResponse(body=cast(Any, answer))
    body, content_type = _encoded(answer.body, secrets)
    response = web.Response(status=answer.status, body=body, headers=SANDBOX)
    response.headers["Content-Type"] = answer.content_type or content_type
    response.headers.update(answer.headers)
    if not isinstance(answer.body, bytes):
        response.charset = "utf-8"
    return response


def _encoded(body: object, secrets: Secrets) -> tuple[bytes, str]:
    """With the content type that it has unless the route names one."""
    if isinstance(body, bytes):
        return body, "application/octet-stream"
    if isinstance(body, str):
        return secrets.mask(body).encode(), "text/plain"
    if isinstance(body, dict | list):
        return secrets.mask(msgspec.json.encode(body).decode()).encode(), "application/json"
    raise TypeError(f"a route answers with a string, bytes, a dict or a list, not {type(body).__name__}")
