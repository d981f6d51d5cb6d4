"""OpenClaw's accounts, and who may write to each directly."""

from .....pairing.settings import EVERYONE
from ....config.schema import DEFAULT
from .. import parts
from ..found import CHANNELS, NO_SUCH_CHANNEL, SWITCHED_OFF, Account, Found, Table, id_in
from ..source import Unusable, tree_in
from ..tree import Tree, first_with
from .groups import GroupReader, senders
from .home import Home

_CREDENTIALS = ("botToken", "token", "tokenFile", "password", "accessToken")


def read_channels(found: Found, home: Home) -> None:
    for channel, root in home.config["channels"].tables().items():
        if channel in ("defaults", "modelByChannel"):
            continue
        if channel not in CHANNELS:
            root.settle()
            found.leave(f"the channel {channel}", NO_SUCH_CHANNEL)
            continue
        accounts = root["accounts"].tables()
        has_own_bot = any(key in root for key in _CREDENTIALS) or _variable(channel) in found.source.variables
        if has_own_bot or not accounts:
            accounts = {DEFAULT: root} | accounts
        for id, own in accounts.items():
            with found.trying(f"the account {channel}:{id}", own):
                found.accounts.append(_account(found, home, channel, id.lower(), own, root))


def _account(found: Found, home: Home, channel: str, id: str, own: Tree, root: Tree) -> Account:
    if not (root.flag("enabled", True) and own.flag("enabled", True)):
        raise Unusable(SWITCHED_OFF)
    account = Account(channel, id, _connection(found, home, channel, id, own, root))
    _read_direct(found, home, account, own, root)
    GroupReader(found, home, account, own, root).read()
    for entry in home.config["commands"].texts("ownerAllowFrom"):
        owner = id_in(channel, entry)
        # Owners always get in here. There, they also had to be allowed.
        if owner and owner != EVERYONE and (account.admits(owner) or account.dm_policy == "disabled"):
            account.owners.append(owner)
    return account


def _variable(channel: str) -> str:
    return f"{channel.upper()}_BOT_TOKEN"


def _connection(found: Found, home: Home, channel: str, id: str, own: Tree, root: Tree) -> Table:
    holders = (own, root) if id == DEFAULT else (own,)
    if channel == "matrix":
        holder = first_with("password", *holders)
        return parts.matrix_login(found, holder, home.secret(holder.get("password")), root)
    key = "botToken" if channel == "telegram" else "token"
    file = first_with("tokenFile", *holders).text("tokenFile")
    token = home.secret_file(file) if file else home.secret(first_with(key, *holders).get(key))
    if not token and id != DEFAULT:
        raise Unusable("it has no token")
    variable = _variable(channel) + ("" if id == DEFAULT else f"_{id}")
    token = (token or found.source.variable(variable)).removeprefix("Bot ")
    table: Table = {"token": found.secret(variable, token)}
    if proxy := home.secret(first_with("proxy", own, root).get("proxy")):
        table["proxy"] = found.secret(f"{channel}_PROXY", proxy)
    if channel == "telegram":
        table["api_root"] = found.source.filled(first_with("apiRoot", own, root).text("apiRoot")) or None
    if first_with("streaming", own, root).get("streaming") in (False, "off", {"mode": "off"}):
        table["streaming"] = False
    return table


def _read_direct(found: Found, home: Home, account: Account, own: Tree, root: Tree) -> None:
    channel = account.channel
    policies = [each for keys in (own, root) for each in (keys.text("dmPolicy"), keys["dm"].text("policy"))]
    policy = next(filter(None, policies), "pairing")
    allowed = senders(
        found, home, channel, first_with("allowFrom", own, own["dm"], root, root["dm"]), "allowFrom"
    )
    if EVERYONE in allowed and root.texts("allowFrom"):
        allowed = senders(found, home, channel, root, "allowFrom")  # the channel's list bounds an account's
    if policy not in ("pairing", "allowlist", "open") or not first_with(
        "enabled", own["dm"], root["dm"]
    ).flag("enabled", True):
        account.dm_policy = "disabled"
        return
    paired = found.ids(channel, _paired(found, home, channel, account.id)) if policy == "pairing" else []
    rules = first_with("direct", own, root)["direct"].tables()
    if any(not _lets_in(rule, id) for id, rule in rules.items()):
        found.remarks.append(f"{channel}:{account.id} had rules for single chats. Only named people get in.")
        policy = "pairing" if policy == "pairing" else "allowlist"
        allowed, paired = (
            [id for id in ids if id != EVERYONE and _lets_in(rules.get(id, rules.get(EVERYONE)), id)]
            for ids in (allowed, paired)
        )
    account.dm_policy = "open" if EVERYONE in allowed else "pairing" if policy == "pairing" else "allowlist"
    account.allow_from, account.paired = allowed, paired


def _lets_in(rule: Tree | None, id: str) -> bool:
    if rule is None:
        return True
    is_listed = "allowFrom" not in rule or any(
        id_in("telegram", entry) in (id, EVERYONE) for entry in rule.texts("allowFrom")
    )
    return is_listed and rule.flag("enabled", True) and rule.text("dmPolicy") not in ("disabled", "allowlist")


def _paired(found: Found, home: Home, channel: str, id: str) -> list[str]:
    """Once there is a table, OpenClaw ignores the older files, which may name people who were since removed."""
    names = [f"{channel}-{id}", *([channel] if id == DEFAULT else [])]
    files = [home.folder / "credentials" / f"{name}-allowFrom.json" for name in names]
    if (rows := home.tables.get("channel_pairing_allow_entries")) is None:
        return [entry for file in files for entry in tree_in(file).texts("allowFrom")]
    for file in (file for file in files if file.exists()):
        found.leave(f"the people in {file.name}", "OpenClaw's database has replaced that file")
    return [row["entry"] for row in rows if (row["channel_key"], row["account_id"]) == (channel, id)]
