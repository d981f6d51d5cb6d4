"""OpenClaw's config with its includes, its database, and the places where it keeps secrets."""

import re
from pathlib import Path
from typing import Any, cast

from ...common import Refusal
from ..source import Source, Unusable, parsed, tables_in, text_of, tree_in
from ..tree import Tree

MAX_INCLUDE_DEPTH = 10
_NAMES = ("openclaw", "clawdbot", "moltbot")
_TABLES = ("channel_pairing_allow_entries", "cron_jobs", "secret_store_entries", "config_machine_state")


class Home:
    def __init__(self, folder: Path) -> None:
        self.source = Source(folder, [f".{name}" for name in _NAMES], [f"{name}.json" for name in _NAMES])
        self.folder = self.source.folder
        self.config = Tree(self._loaded(self.source.file, 0), str(self.source.file))
        self.database = self.folder / "state/openclaw.sqlite"
        self.tables = tables_in(self.database, *_TABLES)
        env = self.config["env"]
        for table in (env["vars"], env):
            for name in (name for name, value in table.raw.items() if isinstance(value, str)):
                self.source.variables.setdefault(name, table.text(name))

    def secret(self, written: Any) -> str:
        """The value of plain text, or of a reference to a variable, a file or the secret store."""
        if not isinstance(written, dict):
            text = "" if written is None else str(written).strip()
            is_variable = re.fullmatch(r"\$[A-Z][A-Z0-9_]*", text)
            return self.source.variable(text[1:]) if is_variable else self.source.filled(text)
        reference = Tree(cast(object, written), "a secret reference")
        id = reference.text("id")
        match reference.text("source"):
            case "env":
                return self.source.variable(id)
            case "file":
                return self._from_file(self.config["secrets"]["providers"][reference.text("provider")], id)
            case "store":
                for row in self.tables.get("secret_store_entries", []):
                    if (row["scope_kind"], row["name"], row["deleted_at_ms"]) == ("team", id, None):
                        return row["value"]
                raise Unusable(f"the secret store has no {id}")
            case _:
                raise Unusable("its secret comes from a program, and the import runs none")

    def secret_file(self, written: str) -> str:
        if not (written and (file := self.source.locate(written)).is_file()):
            raise Unusable(f"the file with its secret is missing: {written}")
        return text_of(file).strip()

    def profiles(self, agent_id: str) -> list[Tree]:
        """Saved credentials for models: the agent's own, then the shared ones."""
        folder = self.folder / "agents" / agent_id / "agent"
        own = tables_in(folder / "openclaw-agent.sqlite", "auth_profile_store").get("auth_profile_store", [])
        shared = (
            row
            for row in self.tables.get("config_machine_state", [])
            if row["state_key"] == "authProfiles.store"
        )
        texts = [*(row["store_json"] for row in own), *(row["value_json"] for row in shared)]
        stores = [Tree(parsed(text, "a saved credential"), "a saved credential") for text in texts]
        stores.append(tree_in(folder / "auth-profiles.json"))
        return [profile for store in stores for profile in store["profiles"].tables().values()]

    def _from_file(self, provider: Tree, pointer: str) -> str:
        text = self.secret_file(provider.text("path"))
        if provider.text("mode") == "singleValue":
            return text
        *tables, last = [part.replace("~1", "/").replace("~0", "~") for part in pointer.split("/")]
        tree = Tree(parsed(text, provider.text("path")), provider.text("path"))
        for key in tables[1:]:
            tree = tree[key]
        if last not in tree:
            raise Unusable(f"{provider.text('path')} has no {pointer}")
        return tree.text(last)

    def _loaded(self, file: Path, depth: int) -> object:
        if depth > MAX_INCLUDE_DEPTH:
            raise Refusal(f"{file}: $include goes in a circle, or deeper than {MAX_INCLUDE_DEPTH} files")
        return self._with_includes(parsed(text_of(file), file), file, depth)

    def _with_includes(self, value: object, file: Path, depth: int) -> object:
        if isinstance(value, list):
            return [self._with_includes(each, file, depth) for each in cast(list[object], value)]
        if not isinstance(value, dict):
            return value
        own = {
            key: self._with_includes(each, file, depth) for key, each in cast(dict[str, Any], value).items()
        }
        if not (named := own.pop("$include", None)):
            return own
        included: object = None
        for name in cast(list[object], named) if isinstance(named, list) else [named]:
            included = _merged(
                included, self._loaded(self.source.locate(str(file.parent / str(name))), depth + 1)
            )
        return _merged(included, own) if own else included


def _merged(base: Any, over: Any) -> Any:
    """As OpenClaw does it: tables merge, and lists are joined."""
    if isinstance(base, dict) and isinstance(over, dict):
        old, new = cast(dict[str, Any], base), cast(dict[str, Any], over)
        return old | {key: _merged(old.get(key), value) for key, value in new.items()}
    if isinstance(base, list) and isinstance(over, list):
        return [*cast(list[Any], base), *cast(list[Any], over)]
    return over
