-- Whose direct chat a cursor is for, so that catch-up knows which admitted people have none.
ALTER TABLE cursors ADD COLUMN person TEXT;
