-- Format 1 of Memory's tables, as PostgreSQL holds them. Never edit this: add a file for each new format.
CREATE TABLE skills_di_notes_format (version integer NOT NULL);
INSERT INTO skills_di_notes_format VALUES (1);
CREATE TABLE skills_di_notes (
    "position" bigserial NOT NULL,
    owner text NOT NULL,
    id text NOT NULL,
    text bytea NOT NULL,
    saved_at timestamp without time zone NOT NULL,
    PRIMARY KEY ("position"),
    UNIQUE (owner, id)
);
INSERT INTO skills_di_notes (owner, id, text, saved_at) VALUES
    ('{"test_org":"acme","test_user":1}', '0123456789ab', '\x636166c3a900', '2026-12-25 04:00:00'),
    ('{}', 'ba9876543210', '\x6e6f626f64792773', '2026-12-25 04:00:01');
