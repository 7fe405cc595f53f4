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
INSERT INTO "skills_di_rows" VALUES('skills-di companion 1 4baf64fdd2792b6b5a48e77ce064cb92ec954e380b2133637051123acbd040c8',0,'file','{"base64":"AAECAwQFBgcICQoLDA0ODxAREhMUFRYXGBkaGxwdHh8gISIjJCUmJygpKissLS4vMDEyMzQ1Njc4OTo7PD0+P0BBQkNERUZHSElKS0xNTk9QUVJTVFVWV1hZWltcXV5fYGFiY2RlZmdoaWprbG1ub3BxcnN0dXZ3eHl6e3x9fn+AgYKDhIWGh4iJiouMjY6PkJGSk5SVlpeYmZqbnJ2en6ChoqOkpaanqKmqq6ytrq+wsbKztLW2t7i5uru8vb6/wMHCw8TFxsfIycrLzM3Oz9DR0tPU1dbX2Nna29zd3t/g4eLj5OXm5+jp6uvs7e7v8PHy8/T19vf4+fr7/P3+/w=="}',NULL);
INSERT INTO "skills_di_rows" VALUES('skills-di companion 1 1254df6f6dfbeec79112423e265d231b6aeaacf02c2482119069524adb6f010b',0,'listed','{"id":"waiting","group":"{\"org\":\"acme\"}"}',NULL);
INSERT INTO "skills_di_rows" VALUES('skills-di companion 1 25451fe97b341ed4603d1ae87d32852ba4782b4b7be03b300685dcf7ae50c802',0,'review','{"id":"waiting","tool":"refund","version":"v1","session_id":"extras","why":"It is large.","arguments":{"amount":900,"note":"a�0000b �d83d"},"owner":"{\"user\":\"ann\"}","asked_at":"2026-03-01T12:00:00.123456+00:00","epoch":"e278be5c4c8358f6e13e4d91c57bacca","expires":null}',NULL);
INSERT INTO "skills_di_rows" VALUES('skills-di companion 1 1254df6f6dfbeec79112423e265d231b6aeaacf02c2482119069524adb6f010b',1,'listed','{"id":"approved","group":"{\"org\":\"acme\"}"}',NULL);
INSERT INTO "skills_di_rows" VALUES('skills-di companion 1 5297b8581a22b344b83b00b05469b19724ee328a8175c99399ca9d562ba1e8cc',0,'review','{"id":"approved","tool":"refund","version":"v1","session_id":"extras","why":"It is large.","arguments":{"amount":900,"note":"a�0000b �d83d"},"owner":"{\"user\":\"ann\"}","asked_at":"2026-03-01T12:00:00.123456+00:00","epoch":"e278be5c4c8358f6e13e4d91c57bacca","expires":null}',NULL);
INSERT INTO "skills_di_rows" VALUES('skills-di companion 1 5297b8581a22b344b83b00b05469b19724ee328a8175c99399ca9d562ba1e8cc',1,'outcome','{"status":"approved","by":"{\"user\":\"bob\"}","at":"2026-12-25T12:34:12.646907+00:00","reason":"Fine."}',NULL);
INSERT INTO "skills_di_rows" VALUES('extras',0,'messages','{"content":"a"}',NULL);
INSERT INTO "skills_di_rows" VALUES('extras',1,'messages','{"content":"b"}',NULL);
INSERT INTO "skills_di_rows" VALUES('extras',2,'messages','{"content":"c"}',NULL);
CREATE TABLE skills_di_sessions (
    id TEXT NOT NULL PRIMARY KEY, owner TEXT NOT NULL, owner_hash TEXT NOT NULL, epoch TEXT NOT NULL,
    row_count INTEGER NOT NULL, created TEXT NOT NULL, updated TEXT NOT NULL,
    lease_token TEXT, lease_expires TEXT, stop_token TEXT);
INSERT INTO "skills_di_sessions" VALUES('extras','{"user":"ann"}','574747fc19acac80e835cb1f1a4790662bf79bcf80f079ccd5c7e70e9686d86b','e278be5c4c8358f6e13e4d91c57bacca',3,'2026-12-25 12:34:12.485304+00:00','2026-12-25 12:34:12.659956+00:00',NULL,NULL,NULL);
INSERT INTO "skills_di_sessions" VALUES('skills-di companion 1 4baf64fdd2792b6b5a48e77ce064cb92ec954e380b2133637051123acbd040c8','{"":"2d5c4bf76e7bcafcfbff019ea4bfa45fef2221eb36b0cd0b5291fb43ebbfa7ce"}','eb90ad20d16af22512e710167e9d66ec4e7de268e9d45b90349b50b221848fdf','d91e30bb2f0265beca33ec7c419c9086',1,'2026-12-25 12:34:12.496834+00:00','2026-12-25 12:34:12.507992+00:00',NULL,NULL,NULL);
INSERT INTO "skills_di_sessions" VALUES('skills-di companion 1 1254df6f6dfbeec79112423e265d231b6aeaacf02c2482119069524adb6f010b','{"":"2d5c4bf76e7bcafcfbff019ea4bfa45fef2221eb36b0cd0b5291fb43ebbfa7ce"}','eb90ad20d16af22512e710167e9d66ec4e7de268e9d45b90349b50b221848fdf','111fb0042adce9e49c2f5c26a17482c2',2,'2026-12-25 12:34:12.531672+00:00','2026-12-25 12:34:12.603783+00:00',NULL,NULL,NULL);
INSERT INTO "skills_di_sessions" VALUES('skills-di companion 1 25451fe97b341ed4603d1ae87d32852ba4782b4b7be03b300685dcf7ae50c802','{"":"8693b4151df89e8e430860d2ad9a07a97d602204c377587ccefbeb48fec404fb"}','9a85e2434d4b9295f801b366767c4c93f8583627afa151cc202635f10fceba9e','a799a64ae1d5e5bc2bad6978d0052780',1,'2026-12-25 12:34:12.563638+00:00','2026-12-25 12:34:12.578732+00:00',NULL,NULL,NULL);
INSERT INTO "skills_di_sessions" VALUES('skills-di companion 1 5297b8581a22b344b83b00b05469b19724ee328a8175c99399ca9d562ba1e8cc','{"":"8693b4151df89e8e430860d2ad9a07a97d602204c377587ccefbeb48fec404fb"}','9a85e2434d4b9295f801b366767c4c93f8583627afa151cc202635f10fceba9e','0fe2e05dbdf26bae5da34b24280331c4',2,'2026-12-25 12:34:12.615660+00:00','2026-12-25 12:34:12.651848+00:00',NULL,NULL,NULL);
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
