"""The console's front door: who may come in, which page or action answers, and how it is rendered."""

import asyncio
import re
import time
from collections.abc import Callable, Mapping
from importlib import resources
from typing import Any, cast

import jinja2
from aiohttp import web

from ...hooks.pairing import PairingError
from ..admin.operator import Operator
from ..admin.status import read_queues
from ..admin.view import HostView
from ..runtime.errors import OperatorError
from ..store import StoreError
from . import formats
from .access import LIFETIMES, Access, name_of
from .names import Names
from .pages import ACTIONS, DOWNLOADS, PAGES
from .request import Download, NotFound, PageRequest

SIGNED_OUT = "signed out"
PAGE_SECONDS = 5
ACTION_SECONDS = 660  # applying a skill runs its evaluators
MAX_FIELD_CHARS = 20_000
ASSETS = {"console.css": "text/css", "console.js": "text/javascript"}
HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    "Cache-Control": "no-store",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",  # with none at all, a form's Origin would be "null"
    "X-Content-Type-Options": "nosniff",
}
STORE_AWAY = "The store is not answering. Nothing is lost, and this page comes back by itself."
UNFINISHED = "That took too long, and may or may not have happened. Look before you try again."


def _is_from_our_page(request: web.Request) -> bool:
    """Another port of this machine is the same site, and gets our cookie sent, so the origin must match."""
    if site := request.headers.get("Sec-Fetch-Site"):
        return site == "same-origin"
    return request.headers.get("Origin", "").partition("://")[2] == request.host  # plain HTTP has only this


async def _fields(request: web.Request) -> Mapping[str, str]:
    try:
        given = await request.post() if request.method == "POST" else request.query
    except (ValueError, LookupError):
        raise OperatorError("the form is not valid UTF-8 text") from None
    fields = {name: value.replace("\r\n", "\n") for name, value in given.items() if isinstance(value, str)}
    if any(len(value) > MAX_FIELD_CHARS or "\0" in value for value in fields.values()):
        raise OperatorError(f"a field holds a NUL or more than {MAX_FIELD_CHARS} characters")
    return fields


class Console:
    """Pages are one level deep and links are relative, so a proxy may serve it under any prefix."""

    def __init__(self, view: Callable[[], HostView], access: Access) -> None:
        self._view = view
        self._access = access
        self._secrets = view().secrets
        self._operator = Operator(lambda: view().config, view().store)
        self._templates = jinja2.Environment(
            loader=jinja2.PackageLoader(__package__ or ""),
            autoescape=True,
            undefined=jinja2.StrictUndefined,
            finalize=self._masked,
            auto_reload=False,
            trim_blocks=True,
            lstrip_blocks=True,
        )
        self._names = Names()
        cast(Any, self._templates).filters.update(
            formats.FILTERS, excerpt=self._excerpt, contact=self._names.of
        )
        cast(Any, self._templates).tests.update(formats.TESTS)

    async def handle(self, request: web.Request) -> web.Response:
        began = time.perf_counter()
        try:
            response = await self._answer(request, request.match_info["page"])
        except NotFound as error:
            response = self._problem(request, 404, str(error))
        except (OperatorError, PairingError) as error:
            response = self._problem(request, 400, str(error), getattr(error, "field", ""))
        except StoreError as error:
            response = self._problem(request, 503, str(error))
        except TimeoutError:
            response = self._problem(request, 503, UNFINISHED if request.method == "POST" else STORE_AWAY)
        response.headers.update(HEADERS)
        response.headers["Server-Timing"] = f"page;dur={(time.perf_counter() - began) * 1000:.0f}"
        return response

    async def _answer(self, request: web.Request, name: str) -> web.Response:
        is_action = request.method == "POST"
        if not is_action and request.method not in ("GET", "HEAD"):
            return web.Response(status=405, headers={"Allow": "GET, HEAD, POST"})
        if name in ASSETS:
            file = resources.files(__package__ or "") / "static" / name
            return web.Response(text=file.read_text("utf-8"), content_type=ASSETS[name])
        if name == "icon.svg":
            return web.Response(
                text=self._templates.get_template("icon.html").render(), content_type="image/svg+xml"
            )
        is_bearer = self._access.is_bearer(request.headers.get("Authorization", ""))
        if is_action and not (is_bearer or _is_from_our_page(request)):
            return self._problem(
                request, 403, "That request did not come from the console, so it was refused."
            )
        if is_action and name == "sign-in":
            return self._sign_in(request, await _fields(request))
        if not (is_bearer or await self._is_signed_in(request)):
            return self._render("sign_in", 401, back=name, query=request.rel_url.raw_query_string, error=None)
        if is_action and name == "sign-out":
            return await self._sign_out(request)
        if name not in (ACTIONS if is_action else PAGES | DOWNLOADS):
            raise NotFound("There is no such page.")
        host = self._view()
        if host.monitor.is_store_away:  # a request would only join those that wait
            return self._problem(request, 503, f"{STORE_AWAY} {host.store.db.trouble or ''}")
        asked = PageRequest(host, self._operator, await _fields(request))
        if is_action:
            async with asyncio.timeout(ACTION_SECONDS):
                return self._render("notice", 200, notice=await ACTIONS[name](asked))
        if name in DOWNLOADS:
            async with asyncio.timeout(ACTION_SECONDS):
                return self._attachment(await DOWNLOADS[name](asked))
        async with asyncio.timeout(PAGE_SECONDS):
            context, queues = await PAGES[name](asked), await read_queues(host.store)
            context |= {"page": name, "queues": queues, "query": asked.fields}
            return await self._names.render(
                host.store, lambda: self._render(name or "overview", 200, **context)
            )

    def _attachment(self, file: Download) -> web.Response:
        name = re.sub(r"[^A-Za-z0-9.]+", "-", file.name)
        headers = {"Content-Disposition": f'attachment; filename="{name}"'}
        return web.Response(body=file.body, content_type=file.content_type, charset="utf-8", headers=headers)

    async def _is_signed_in(self, request: web.Request) -> bool:
        """While the store is away it cannot say who has signed out, but then nothing is shown or done either."""
        offered, host = request.cookies.get(self._access.cookie, ""), self._view()
        if not self._access.accepts("session", offered):
            return False
        async with asyncio.timeout(PAGE_SECONDS):
            return host.monitor.is_store_away or not await host.store.state.get(SIGNED_OUT, name_of(offered))

    async def _sign_out(self, request: web.Request) -> web.Response:
        """In the store, so that it holds on each host and after a restart."""
        offered = request.cookies.get(self._access.cookie, "")
        if self._access.accepts("session", offered):
            written = self._view().store.state.set(SIGNED_OUT, name_of(offered), True, LIFETIMES["session"])
            async with asyncio.timeout(PAGE_SECONDS):
                await asyncio.shield(written)
        response = web.Response(status=303, headers={"Location": "./"})
        response.del_cookie(self._access.cookie)
        return response

    def _sign_in(self, request: web.Request, fields: Mapping[str, str]) -> web.Response:
        offered, back, query = (fields.get(name, "") for name in ("token", "back", "query"))
        if not (self._access.is_token(offered) or self._access.accepts("link", offered)):
            error = "That is not the token, or the link has expired."
            return self._render("sign_in", 401, back=back, query=query, error=error)
        target = f"./{back}?{query}".rstrip("?") if back in PAGES and query.isprintable() else "./"
        response = web.Response(status=303, headers={"Location": target})
        response.set_cookie(
            self._access.cookie,
            self._access.issue("session"),
            max_age=LIFETIMES["session"],
            httponly=True,
            samesite="Lax",
            secure=request.headers.get("Origin", "").startswith("https://"),
        )
        return response

    def _problem(self, request: web.Request, status: int, text: str, field: str = "") -> web.Response:
        return self._render(
            "problem", status, page=request.match_info["page"], queues=None, problem=text, field=field
        )

    def _render(self, template: str, status: int, /, **context: object) -> web.Response:
        zone = self._view().config.settings.timezone
        html = self._templates.get_template(f"{template}.html").render(context, now=time.time(), zone=zone)
        return web.Response(status=status, text=html, content_type="text/html")

    def _masked(self, value: object) -> object:
        return self._secrets.mask(value) if type(value) is str else "" if value is None else value

    def _excerpt(self, text: str, limit: int) -> str:
        """Masked before it is cut, since half a secret would not be recognized."""
        text = self._secrets.mask(text)
        return text if len(text) <= limit else f"{text[:limit]}… ({len(text) - limit:,} more characters)"
