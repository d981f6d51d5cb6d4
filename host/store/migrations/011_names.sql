-- What people and group chats are called. `handle` and `words` are the username and the name as they are
-- searched, and `mark` tells whether a message brings anything new.
CREATE TABLE names (
    kind TEXT NOT NULL CHECK (kind IN ('person', 'chat')),
    key TEXT NOT NULL,
    channel TEXT NOT NULL,
    account_id TEXT NOT NULL,
    id TEXT NOT NULL,
    name TEXT NOT NULL,
    username TEXT NOT NULL,
    chat_id TEXT,
    is_admitted INTEGER NOT NULL,
    seen REAL NOT NULL,
    handle TEXT NOT NULL,
    words TEXT NOT NULL,
    mark INTEGER NOT NULL,
    PRIMARY KEY (kind, key)
) WITHOUT ROWID;
CREATE INDEX names_chat ON names (chat_id);
CREATE INDEX names_seen ON names (seen);
