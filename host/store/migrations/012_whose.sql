-- Whose a session is, or NULL if people share it. An entry has a sender where that is anyone else.
ALTER TABLE sessions ADD COLUMN person TEXT;
CREATE INDEX sessions_person ON sessions (person);
ALTER TABLE transcript ADD COLUMN sender TEXT;
CREATE INDEX transcript_sender ON transcript (sender, session_id) WHERE sender IS NOT NULL;
CREATE INDEX traces_sender ON traces (sender);
CREATE INDEX names_id ON names (id);

-- The rest needs the JSON in the rows, and is done by `earlier_people.py`.
INSERT INTO state (scope, key, value) SELECT 'store', 'people unlisted', 'true'
WHERE EXISTS (SELECT 1 FROM sessions) OR EXISTS (SELECT 1 FROM audit) OR EXISTS (SELECT 1 FROM traces)
OR EXISTS (SELECT 1 FROM pairing_requests) OR EXISTS (SELECT 1 FROM schedules);

-- As `usage`, but for reports, and by the days of the config's zone. Each call counts three times: for everyone
-- by day, and for its sender by day and by month, so that no report adds up more than a row or two a person.
CREATE TABLE spending (
    tally TEXT NOT NULL CHECK (tally IN ('everyone', 'person')),
    period TEXT NOT NULL,
    sender TEXT NOT NULL,
    agent TEXT NOT NULL,
    model TEXT NOT NULL,
    writer INTEGER NOT NULL,
    calls INTEGER NOT NULL,
    input INTEGER NOT NULL,
    output INTEGER NOT NULL,
    cache_read INTEGER NOT NULL,
    priced_tokens INTEGER NOT NULL,
    cost REAL NOT NULL,
    estimates INTEGER NOT NULL,
    PRIMARY KEY (tally, period, sender, agent, model, writer)
) WITHOUT ROWID;
INSERT INTO spending SELECT CASE WHEN sender = '' THEN 'everyone' ELSE 'person' END, day, sender, '', model, 0,
    sum(calls), sum(input), sum(output), sum(cache_read), sum(priced_tokens), sum(cost), sum(estimates)
FROM usage GROUP BY day, sender, model;
INSERT INTO spending SELECT 'person', substr(day, 1, 7), sender, '', model, 0,
    sum(calls), sum(input), sum(output), sum(cache_read), sum(priced_tokens), sum(cost), sum(estimates)
FROM usage WHERE sender <> '' GROUP BY substr(day, 1, 7), sender, model;
