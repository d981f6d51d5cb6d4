-- When a standing was decided, so that the latest are found without reading all. `earlier_people.py` fills it in.
ALTER TABLE people ADD COLUMN at REAL NOT NULL DEFAULT 0;
CREATE INDEX people_at ON people (at);
