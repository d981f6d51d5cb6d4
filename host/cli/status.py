"""`replylane status`: the running hosts, their channels, and what waits."""

import time
from typing import TYPE_CHECKING, Annotated

import typer

from .common import ConfigOption, JsonOption, Refusal, print_json, print_table, say, when
from .state import look

if TYPE_CHECKING:
    from ..admin.operator import Operator
    from ..admin.status import HostStatus, Queues
    from ..config import Config
    from ..store.alerts import Alert

NO_HOST = "No host is running. Start one with `replylane run`."


def status(
    link: Annotated[
        bool, typer.Option("--link", help="Print only a link that signs in to the console.")
    ] = False,
    as_json: JsonOption = False,
    config: ConfigOption = None,
) -> None:
    """Show the open alerts, the running hosts, the health of each channel and model, and the queues."""

    async def read(operator: "Operator") -> "tuple[Config, list[HostStatus], Queues, dict[str, Alert]]":
        from ..admin.status import read_hosts, read_queues

        store = operator.store
        return (
            operator.config,
            await read_hosts(store),
            await read_queues(store),
            await store.alerts.current(),
        )

    loaded, hosts, queues, alerts = look(config, read)
    if link:
        return _print_link(loaded, hosts, as_json)
    if as_json:
        return print_json({"hosts": hosts, "queues": queues, "alerts": alerts})
    _print_alerts(alerts)
    for host in hosts:
        _print_host(host)
    if not hosts:
        say(f"{NO_HOST}\n")
    _print_queues(queues)
    if hosts:
        from ..console.access import token_file

        place = (
            "the value of http.token" if loaded.settings.http.token else f"the token in {token_file(loaded)}"
        )
        say(f"\nTo sign in to the console, run `replylane status --link`, or use {place}")


def _print_link(config: "Config", hosts: "list[HostStatus]", as_json: bool) -> None:
    """The pass is in the fragment, which reaches no proxy's log."""
    import socket

    from ..console.access import Access, load_token

    if not hosts:
        raise Refusal(NO_HOST)
    host = next((each for each in hosts if each.id.startswith(f"{socket.gethostname()}-")), hosts[0])
    link = f"{host.console}#{Access(load_token(config)).issue('link')}"
    return print_json({"link": link}) if as_json else say(link)


def _print_alerts(alerts: "dict[str, Alert]") -> None:
    for alert in sorted(alerts.values(), key=lambda each: each.since):
        say(f"Alert since {when(alert.since)}: {alert.text}")
    if alerts:
        say()


def _print_host(host: "HostStatus") -> None:
    def ago(moment: float | None) -> str:
        return "never" if moment is None else f"{max(0, time.time() - moment):.0f} s ago"

    say(
        f"{host.id}  replylane {host.version}, pid {host.pid}, since {when(host.started)}, seen {ago(host.seen)}"
    )
    say(f"Console: {host.console}")
    say(f"Active conversations: {host.conversations}. Running turns: {host.turns}.")
    if host.reload_error:
        say(f"The last reload failed, so the earlier config still runs: {host.reload_error}")
    rows = [
        (each.key, each.health, ago(each.last_heard), each.received, each.remark) for each in host.accounts
    ]
    print_table(("account", "health", "last heard", "received", ""), rows, "It has no accounts.")
    for model in host.models:
        state = "its latest call failed" if model.last_error else "ok"
        if model.down_since is not None:
            state = f"{model.detail}, since {when(model.down_since)}"
        waiting = f". Conversations waiting: {model.waiting}" if model.waiting else ""
        say(f"Model {model.name}: {state}{waiting}")
        if model.last_error:
            say(f"  {model.last_error}\n  {model.fix}")
    for fault in host.plugin_faults:
        trace = f" See `replylane trace {fault.trace_id}`." if fault.trace_id else ""
        say(
            f"Plugin {fault.plugin}, {fault.part}: {fault.failures} of {fault.calls} calls failed, "
            f"the latest at {when(fault.at)} ({fault.last_error}). The slowest took {fault.slowest_ms:.0f} ms.{trace}"
        )
    say()


def _print_queues(queues: "Queues") -> None:
    for label, count, command in (
        ("Messages waiting", queues.messages, None),
        ("Replies waiting", queues.replies, "outbox list"),
        ("Held", queues.held, "outbox list"),
        ("Pairing requests", queues.pairing_requests, "pairing list"),
        ("Groups waiting", queues.group_requests, "groups list"),
    ):
        say(f"{label:<17} {count}" + (f"  (see `replylane {command}`)" if count and command else ""))
    for account in queues.full_accounts:
        say(f"The pairing queue of {account} is full, so new senders get no code. An invite still works.")
