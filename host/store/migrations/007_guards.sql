-- A held reply that the host still tries again by itself, since only a failing guard stopped it.
ALTER TABLE outbox ADD COLUMN is_retried INTEGER NOT NULL DEFAULT 0;
CREATE INDEX outbox_retried ON outbox (queue) WHERE is_retried = 1;

-- Questions put to owners. `job_id` is the inbox row whose turn waits, and `ending` is NULL while one is open.
CREATE TABLE approvals (
    id TEXT PRIMARY KEY,
    job_id INTEGER,
    ending TEXT,
    body TEXT NOT NULL
) WITHOUT ROWID;
