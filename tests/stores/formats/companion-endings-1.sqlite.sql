-- Made by tests/stores/make_fixture.py, with a scripted model.
BEGIN TRANSACTION;
CREATE TABLE skills_di_checkpoints (
    session_id TEXT NOT NULL REFERENCES skills_di_sessions (id) ON DELETE CASCADE PRIMARY KEY,
    position INTEGER NOT NULL, state TEXT NOT NULL);
CREATE TABLE skills_di_files (
    session_id TEXT NOT NULL REFERENCES skills_di_sessions (id) ON DELETE CASCADE,
    id TEXT NOT NULL, data BLOB NOT NULL, PRIMARY KEY (session_id, id));
CREATE TABLE skills_di_format (version INTEGER NOT NULL);
INSERT INTO "skills_di_format" VALUES(1);
CREATE TABLE skills_di_logs (
    id INTEGER NOT NULL PRIMARY KEY, time TEXT NOT NULL, tool TEXT NOT NULL, version TEXT NOT NULL,
    call_id TEXT NOT NULL, session_id TEXT, arguments TEXT NOT NULL, sources TEXT NOT NULL, output TEXT, error TEXT,
    duration DOUBLE PRECISION NOT NULL);
CREATE TABLE skills_di_reviews (
    number INTEGER NOT NULL PRIMARY KEY, id TEXT NOT NULL,
    session_id TEXT NOT NULL REFERENCES skills_di_sessions (id) ON DELETE CASCADE,
    owner TEXT NOT NULL, owner_hash TEXT NOT NULL, group_hash TEXT NOT NULL,
    tool TEXT NOT NULL, version TEXT NOT NULL, arguments TEXT NOT NULL, why TEXT NOT NULL,
    asked_at TEXT NOT NULL, expires TEXT, status TEXT NOT NULL,
    decided_by TEXT, decided_at TEXT, reason TEXT NOT NULL, receipt TEXT);
CREATE TABLE skills_di_revisions (number INTEGER NOT NULL PRIMARY KEY);
INSERT INTO "skills_di_revisions" VALUES(1);
CREATE TABLE skills_di_rows (
    session_id TEXT NOT NULL, position INTEGER NOT NULL, subject TEXT NOT NULL, data TEXT NOT NULL, receipt TEXT,
    PRIMARY KEY (session_id, position));
INSERT INTO "skills_di_rows" VALUES('endings',0,'messages','{"content":"a"}',NULL);
INSERT INTO "skills_di_rows" VALUES('skills-di companion 1 cce6f274d02d8d610a4ed93e1c765101482a440837b840c5a7b3721307959fbb',0,'listed','{"id":"withdrawn","group":"{\"org\":\"acme\"}"}',NULL);
INSERT INTO "skills_di_rows" VALUES('skills-di companion 1 923144989e56f1d8f69483ec680855eaa59fcb21f1520111e499903f81a0d0d2',0,'review','{"id":"withdrawn","tool":"refund","version":"v1","session_id":"endings","why":"It is large.","arguments":{"amount":900,"note":"a�0000b �d83d"},"owner":"{\"user\":\"ann\"}","asked_at":"2026-03-01T12:00:00.123456+00:00","epoch":"8d3d1d4f2dbff26ca10075ed8e590593","expires":null}',NULL);
INSERT INTO "skills_di_rows" VALUES('skills-di companion 1 cce6f274d02d8d610a4ed93e1c765101482a440837b840c5a7b3721307959fbb',1,'listed','{"id":"expired","group":"{\"org\":\"acme\"}"}',NULL);
INSERT INTO "skills_di_rows" VALUES('skills-di companion 1 d74a2d4e5ffbe436ded8e28acd66dcbe2970be07544c5a939fb055414ae21bc7',0,'review','{"id":"expired","tool":"refund","version":"v1","session_id":"endings","why":"It is large.","arguments":{"amount":900,"note":"a�0000b �d83d"},"owner":"{\"user\":\"ann\"}","asked_at":"2026-03-01T12:00:00.123456+00:00","epoch":"8d3d1d4f2dbff26ca10075ed8e590593","expires":1698739565.3956625}',NULL);
INSERT INTO "skills_di_rows" VALUES('skills-di companion 1 923144989e56f1d8f69483ec680855eaa59fcb21f1520111e499903f81a0d0d2',1,'outcome','{"status":"withdrawn"}',NULL);
INSERT INTO "skills_di_rows" VALUES('skills-di companion 1 8572025bb8ba5dfb3a5a4e6932e12e2240abd2ea7790976e7b53a6547a378811',0,'stop','{}',NULL);
CREATE TABLE skills_di_sessions (
    id TEXT NOT NULL PRIMARY KEY, owner TEXT NOT NULL, owner_hash TEXT NOT NULL, epoch TEXT NOT NULL,
    row_count INTEGER NOT NULL, created TEXT NOT NULL, updated TEXT NOT NULL,
    lease_token TEXT, lease_expires TEXT, stop_token TEXT);
INSERT INTO "skills_di_sessions" VALUES('endings','{"user":"ann"}','574747fc19acac80e835cb1f1a4790662bf79bcf80f079ccd5c7e70e9686d86b','8d3d1d4f2dbff26ca10075ed8e590593',1,'2026-12-31 17:52:45.358187+00:00','2026-12-31 17:52:45.362868+00:00','eb4a721d4fad3020510dc77ae7ff32d7','2026-12-31 18:02:45.358226+00:00',NULL);
INSERT INTO "skills_di_sessions" VALUES('skills-di companion 1 cce6f274d02d8d610a4ed93e1c765101482a440837b840c5a7b3721307959fbb','{"":"274921c04404559457990d483b7e1d78cf832b2eb0d538823e8441b700365fa1"}','4c8202c7a762027e5a18256fe98f3f56398ba2417a8966ad10038eec48238093','3c9e6bfc85df00fc6cbab900e6b26e1a',2,'2026-12-31 17:52:45.367112+00:00','2026-12-31 17:52:45.386895+00:00',NULL,NULL,NULL);
INSERT INTO "skills_di_sessions" VALUES('skills-di companion 1 923144989e56f1d8f69483ec680855eaa59fcb21f1520111e499903f81a0d0d2','{"":"8693b4151df89e8e430860d2ad9a07a97d602204c377587ccefbeb48fec404fb"}','9a85e2434d4b9295f801b366767c4c93f8583627afa151cc202635f10fceba9e','6944823e119c17062379b14bda34b6cb',2,'2026-12-31 17:52:45.370450+00:00','2026-12-31 17:52:45.410155+00:00',NULL,NULL,NULL);
INSERT INTO "skills_di_sessions" VALUES('skills-di companion 1 d74a2d4e5ffbe436ded8e28acd66dcbe2970be07544c5a939fb055414ae21bc7','{"":"8693b4151df89e8e430860d2ad9a07a97d602204c377587ccefbeb48fec404fb"}','9a85e2434d4b9295f801b366767c4c93f8583627afa151cc202635f10fceba9e','2e1c1407df0e629498823cd6de372810',1,'2026-12-31 17:52:45.394873+00:00','2026-12-31 17:52:45.398062+00:00',NULL,NULL,NULL);
INSERT INTO "skills_di_sessions" VALUES('skills-di companion 1 8572025bb8ba5dfb3a5a4e6932e12e2240abd2ea7790976e7b53a6547a378811','{"":"8572025bb8ba5dfb3a5a4e6932e12e2240abd2ea7790976e7b53a6547a378811"}','687803117bb34f452a511e5b4d2be5b2ea3a3a944fbeb46a26a82d558fc93655','381f122876e706174c42682e34d8f044',1,'2026-12-31 17:52:45.414623+00:00','2026-12-31 17:52:45.417871+00:00',NULL,NULL,NULL);
CREATE TABLE skills_di_versions (
    id INTEGER NOT NULL PRIMARY KEY, tool TEXT NOT NULL, version TEXT NOT NULL, definition TEXT NOT NULL);
CREATE INDEX skills_di_sessions_by_owner ON skills_di_sessions (owner_hash);
CREATE UNIQUE INDEX skills_di_versions_by_tool ON skills_di_versions (tool, version);
CREATE INDEX skills_di_logs_by_time ON skills_di_logs (time);
CREATE INDEX skills_di_logs_by_tool ON skills_di_logs (tool, time);
CREATE INDEX skills_di_logs_by_session ON skills_di_logs (session_id);
CREATE UNIQUE INDEX skills_di_rows_by_receipt ON skills_di_rows (receipt) WHERE receipt IS NOT NULL;
CREATE INDEX skills_di_rows_by_subject ON skills_di_rows (session_id, subject, (position + 0));
CREATE INDEX skills_di_sessions_by_change ON skills_di_sessions (owner_hash, updated DESC, id);
CREATE UNIQUE INDEX skills_di_reviews_by_id ON skills_di_reviews (id);
CREATE INDEX skills_di_reviews_by_session ON skills_di_reviews (session_id);
CREATE INDEX skills_di_reviews_waiting ON skills_di_reviews (group_hash, asked_at, number) WHERE status = 'waiting';
CREATE TRIGGER skills_di_sessions_deleted AFTER DELETE ON skills_di_sessions BEGIN
    DELETE FROM skills_di_checkpoints WHERE session_id = old.id;
    DELETE FROM skills_di_files WHERE session_id = old.id;
    DELETE FROM skills_di_reviews WHERE session_id = old.id;
END;
COMMIT;
