-- The memory plugin's notes become state that belongs to a person. Their keys were an identity, a line break,
-- and an id of 13 characters.
UPDATE state SET scope = 'person:' || substr(key, 1, length(key) - 14), key = 'memory' || substr(key, length(key) - 13)
WHERE scope = 'plugin:memory' AND length(key) > 14 AND substr(key, length(key) - 13, 1) < ' ';
