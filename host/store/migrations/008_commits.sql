-- How many commits each member has made, which tells whether one whose answer was lost took effect. It is apart
-- from `hosts`, so that renewing a membership never waits for a commit.
CREATE TABLE commits (
    host TEXT PRIMARY KEY REFERENCES hosts ON DELETE CASCADE,
    count INTEGER NOT NULL
);
