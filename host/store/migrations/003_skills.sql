-- Installed and applied skills. `bundle` holds every file, so that one write changes a skill whole.
CREATE TABLE skills (
    name TEXT PRIMARY KEY,
    tree TEXT NOT NULL,
    summary TEXT NOT NULL,
    bundle TEXT NOT NULL
);

-- `base` is the tree hash of the live skill that a proposal started from, or '' for a new skill.
CREATE TABLE skill_proposals (
    id TEXT PRIMARY KEY,
    name TEXT NOT NULL,
    status TEXT NOT NULL CHECK (status IN ('pending', 'applied', 'rejected', 'quarantined', 'stale')),
    revision INTEGER NOT NULL,
    base TEXT NOT NULL,
    created REAL NOT NULL,
    summary TEXT NOT NULL,
    contents TEXT NOT NULL,
    evaluations TEXT NOT NULL
);
CREATE INDEX skill_proposals_status ON skill_proposals (status, name);

-- Every change first writes the one row here, and so waits for any other change, from a host or a command.
CREATE TABLE skill_lock (id INTEGER PRIMARY KEY);

--
CREATE TABLE skill_events (
    sequence INTEGER PRIMARY KEY,
    id TEXT NOT NULL UNIQUE,
    proposal_id TEXT NOT NULL,
    event TEXT NOT NULL
);
CREATE INDEX skill_events_proposal ON skill_events (proposal_id, sequence);

-- Events from commands. Whoever deletes a row tells its observers, so they hear of it once.
CREATE TABLE skill_news (id INTEGER PRIMARY KEY, news TEXT NOT NULL);
