-- In US dollars, for the tokens whose price was known.
ALTER TABLE usage ADD COLUMN priced_tokens INTEGER NOT NULL DEFAULT 0;
ALTER TABLE usage ADD COLUMN cost REAL NOT NULL DEFAULT 0;
