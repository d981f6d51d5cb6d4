-- Files that people sent. `is_kept` is 0 until their turn ends, since a guard may yet keep them out.
CREATE TABLE attachments (
    id INTEGER PRIMARY KEY,
    session_id TEXT NOT NULL REFERENCES sessions ON DELETE CASCADE,
    session_key TEXT NOT NULL,
    number INTEGER NOT NULL,
    at REAL NOT NULL,
    size INTEGER NOT NULL,
    is_kept INTEGER NOT NULL,
    about TEXT NOT NULL,
    UNIQUE (session_id, number)
);

-- In pieces, so that no commit is long. `padding` is what lets SQLite erase `data` whole.
CREATE TABLE attachment_pieces (
    id INTEGER NOT NULL REFERENCES attachments ON DELETE CASCADE,
    part TEXT NOT NULL CHECK (part IN ('original', 'text', 'pictures')),
    seq INTEGER NOT NULL,
    padding TEXT NOT NULL,
    data BLOB NOT NULL,
    PRIMARY KEY (id, part, seq)
);
