-- Format 1 of Memory's tables, as SQLite holds them. Never edit this: add a file for each new format.
CREATE TABLE skills_di_notes_format (version INTEGER NOT NULL);
INSERT INTO skills_di_notes_format VALUES (1);
CREATE TABLE skills_di_notes (
    position INTEGER NOT NULL,
    owner TEXT NOT NULL,
    id TEXT NOT NULL,
    text BLOB NOT NULL,
    saved_at DATETIME NOT NULL,
    PRIMARY KEY (position),
    UNIQUE (owner, id)
);
INSERT INTO skills_di_notes VALUES
    (1, '{"test_org":"acme","test_user":1}', '0123456789ab', X'636166C3A900', '2026-12-25 04:00:00.000000'),
    (2, '{}', 'ba9876543210', X'6E6F626F64792773', '2026-12-25 04:00:01.000000');
