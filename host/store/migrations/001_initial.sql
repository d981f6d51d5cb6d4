-- Written for SQLite. For PostgreSQL, INTEGER reads as BIGINT, REAL as DOUBLE PRECISION, and WITHOUT ROWID
-- is dropped. Times are Unix seconds, and ids grow with time.

-- Accepted messages. A finished row loses its job and stays for a week, so that a repeat finds it.
CREATE TABLE inbox (
    id INTEGER PRIMARY KEY,
    event TEXT NOT NULL UNIQUE,
    queue TEXT NOT NULL,
    phase TEXT NOT NULL CHECK (phase IN ('intake', 'turn', 'command', 'held', 'done')),
    starts INTEGER NOT NULL,
    strikes INTEGER NOT NULL,
    job TEXT,
    CHECK ((job IS NULL) = (phase = 'done'))
);
CREATE INDEX inbox_open ON inbox (queue) WHERE job IS NOT NULL;

-- What a running turn has done so far, so that a restart repeats no model answer and no tool.
CREATE TABLE steps (
    job_id INTEGER NOT NULL,
    seq INTEGER NOT NULL,
    message TEXT NOT NULL,
    PRIMARY KEY (job_id, seq)
);

CREATE TABLE outbox (
    id INTEGER PRIMARY KEY,
    queue TEXT NOT NULL,
    state TEXT NOT NULL CHECK (state IN ('queued', 'held', 'preview')),
    since REAL NOT NULL,
    letter TEXT NOT NULL
);
CREATE INDEX outbox_queue ON outbox (queue, state);

-- Apart from the letter, which SQLite would otherwise write again for each chunk of a long reply.
CREATE TABLE progress (
    id INTEGER PRIMARY KEY REFERENCES outbox ON DELETE CASCADE,
    progress TEXT NOT NULL
);

CREATE TABLE sessions (
    id TEXT PRIMARY KEY,
    key TEXT NOT NULL,
    is_current INTEGER NOT NULL,
    updated REAL NOT NULL,
    window_start INTEGER NOT NULL,
    body TEXT NOT NULL
) WITHOUT ROWID;
CREATE UNIQUE INDEX sessions_current ON sessions (key) WHERE is_current = 1;
CREATE INDEX sessions_key ON sessions (key);
CREATE INDEX sessions_updated ON sessions (updated);

CREATE TABLE transcript (
    session_id TEXT NOT NULL,
    seq INTEGER NOT NULL,
    at REAL NOT NULL,
    message TEXT NOT NULL,
    PRIMARY KEY (session_id, seq)
);

-- Each call counts twice: once for its sender, and once under the sender '' for everyone. Each process
-- has its own rows, so that hosts never wait for each other's commits.
CREATE TABLE usage (
    sender TEXT NOT NULL,
    day TEXT NOT NULL,
    model TEXT NOT NULL,
    writer INTEGER NOT NULL,
    calls INTEGER NOT NULL,
    input INTEGER NOT NULL,
    output INTEGER NOT NULL,
    cache_read INTEGER NOT NULL,
    PRIMARY KEY (sender, day, model, writer)
) WITHOUT ROWID;

CREATE TABLE people (
    channel TEXT NOT NULL,
    account_id TEXT NOT NULL,
    sender_id TEXT NOT NULL,
    standing TEXT NOT NULL CHECK (standing IN ('approved', 'owner', 'blocked')),
    body TEXT NOT NULL,
    PRIMARY KEY (channel, account_id, sender_id)
) WITHOUT ROWID;

CREATE TABLE pairing_requests (
    channel TEXT NOT NULL,
    account_id TEXT NOT NULL,
    sender_id TEXT NOT NULL,
    code TEXT NOT NULL UNIQUE,
    state TEXT NOT NULL CHECK (state IN ('new', 'pending', 'denied')),
    expires REAL NOT NULL,
    body TEXT NOT NULL,
    PRIMARY KEY (channel, account_id, sender_id)
) WITHOUT ROWID;

-- Invites and owner claim codes, by hash.
CREATE TABLE tickets (
    digest TEXT PRIMARY KEY,
    expires REAL NOT NULL,
    used_by TEXT,
    body TEXT NOT NULL
) WITHOUT ROWID;

CREATE TABLE audit (
    id INTEGER PRIMARY KEY,
    body TEXT NOT NULL
);

CREATE TABLE cursors (
    account TEXT NOT NULL,
    conversation TEXT NOT NULL,
    position INTEGER NOT NULL,
    at REAL NOT NULL,
    PRIMARY KEY (account, conversation)
) WITHOUT ROWID;

-- Small values by scope: plugins' state, bindings, injections, moved chats, hosts' status.
CREATE TABLE state (
    scope TEXT NOT NULL,
    key TEXT NOT NULL,
    expires REAL,
    value TEXT NOT NULL,
    PRIMARY KEY (scope, key)
) WITHOUT ROWID;

-- `steps` holds one JSON array a line, so that it grows by concatenation.
CREATE TABLE traces (
    id INTEGER PRIMARY KEY,
    conversation TEXT NOT NULL,
    sender TEXT NOT NULL,
    steps TEXT NOT NULL
);

-- How commands reach a running host on SQLite. PostgreSQL has NOTIFY.
CREATE TABLE signals (
    topic TEXT NOT NULL,
    body TEXT NOT NULL
);

-- The running hosts, and what each holds. Only PostgreSQL uses these. `expires` is by the database's clock.
CREATE TABLE hosts (
    id TEXT PRIMARY KEY,
    expires REAL NOT NULL,
    commits INTEGER NOT NULL,
    takes_work INTEGER NOT NULL
);

CREATE TABLE leases (
    name TEXT PRIMARY KEY,
    host TEXT NOT NULL REFERENCES hosts ON DELETE CASCADE
);
CREATE INDEX leases_host ON leases (host);
