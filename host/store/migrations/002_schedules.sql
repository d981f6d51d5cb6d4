-- Scheduled jobs. `due` is NULL while a job runs and once it is disabled.
CREATE TABLE schedules (
    id TEXT PRIMARY KEY,
    creator TEXT NOT NULL,
    version INTEGER NOT NULL,
    is_running INTEGER NOT NULL,
    due REAL,
    body TEXT NOT NULL
) WITHOUT ROWID;
CREATE INDEX schedules_due ON schedules (due) WHERE due IS NOT NULL;
CREATE INDEX schedules_running ON schedules (id) WHERE is_running = 1;
CREATE INDEX schedules_creator ON schedules (creator);

-- Subagents, from their spawn until their requester has heard the result. `chat` is the queue in which the
-- first of a family was asked for, and `ancestors` holds the ids above this one, each followed by a slash.
CREATE TABLE subagents (
    id TEXT PRIMARY KEY,
    ancestors TEXT NOT NULL,
    requester_session TEXT NOT NULL,
    chat TEXT NOT NULL,
    sender TEXT NOT NULL,
    body TEXT NOT NULL
) WITHOUT ROWID;
