"""Folders in the shapes that OpenClaw and nanobot write."""

import contextlib
import json
import sqlite3

OPENCLAW_SCHEMA = """
CREATE TABLE channel_pairing_allow_entries (channel_key, account_id, entry);
CREATE TABLE cron_jobs (job_json);
CREATE TABLE secret_store_entries (scope_kind, name, value, deleted_at_ms);
CREATE TABLE config_machine_state (state_key, value_json);
"""


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        text = content if isinstance(content, str | bytes) else json.dumps(content)
        (folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return folder


def skill(name, body="Do it well."):
    return f"---\nname: {name}\ndescription: About {name}.\n---\n{body}\n"


@contextlib.contextmanager
def running_openclaw(folder, **tables):
    """Its database is open, and the rows are in the write-ahead log alone."""
    (folder / "state").mkdir(parents=True)
    with contextlib.closing(sqlite3.connect(folder / "state/openclaw.sqlite", isolation_level=None)) as db:
        db.executescript(f"PRAGMA journal_mode = WAL; PRAGMA synchronous = OFF; {OPENCLAW_SCHEMA}")
        for table, rows in tables.items():
            for row in rows:
                values = [json.dumps(each) if isinstance(each, dict) else each for each in row]
                db.execute(f"INSERT INTO {table} VALUES ({', '.join('?' * len(row))})", values)
        yield


def openclaw_job(name, schedule, to=None, **more):
    delivery = {"mode": "announce", "channel": "telegram", "to": to} if to else None
    payload = {"kind": "agentTurn", "message": f"Prompt of {name}", "toolsAllow": ["*"]}
    job = {"id": name, "name": name, "schedule": schedule, "sessionTarget": "isolated"}
    return job | {"payload": payload, "delivery": delivery} | more


def snapshot(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}
