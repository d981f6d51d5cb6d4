-- How many of the calls had no count from their server.
ALTER TABLE usage ADD COLUMN estimates INTEGER NOT NULL DEFAULT 0;
