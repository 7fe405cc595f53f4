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
INSERT INTO "skills_di_rows" VALUES('skills-di companion 1 b2bc6f37d1c2a558df3765b07869f1866909af1a7c7037c973ef417903bc0098',0,'file','{"base64":"AAECAwQFBgcICQoLDA0ODxAREhMUFRYXGBkaGxwdHh8gISIjJCUmJygpKissLS4vMDEyMzQ1Njc4OTo7PD0+P0BBQkNERUZHSElKS0xNTk9QUVJTVFVWV1hZWltcXV5fYGFiY2RlZmdoaWprbG1ub3BxcnN0dXZ3eHl6e3x9fn+AgYKDhIWGh4iJiouMjY6PkJGSk5SVlpeYmZqbnJ2en6ChoqOkpaanqKmqq6ytrq+wsbKztLW2t7i5uru8vb6/wMHCw8TFxsfIycrLzM3Oz9DR0tPU1dbX2Nna29zd3t/g4eLj5OXm5+jp6uvs7e7v8PHy8/T19vf4+fr7/P3+/w=="}',NULL);
INSERT INTO "skills_di_rows" VALUES('skills-di companion 1 ffdbc26da59ac31181f6d407318dabf0dd290d845d288c374c4d018d6c646fee',0,'listed','{"id":"waiting","group":"{\"org\":\"acme\"}"}',NULL);
INSERT INTO "skills_di_rows" VALUES('skills-di companion 1 25451fe97b341ed4603d1ae87d32852ba4782b4b7be03b300685dcf7ae50c802',0,'review','{"id":"waiting","tool":"refund","version":"v1","session_id":"extras","why":"It is large.","arguments":{"amount":900,"note":"a�0000b �d83d"},"owner":"{\"user\":\"ann\"}","asked_at":"2026-03-01T12:00:00.123456+00:00","epoch":"feec8179cef8059663a1c4c99512b6ed","expires":null}',NULL);
INSERT INTO "skills_di_rows" VALUES('skills-di companion 1 ffdbc26da59ac31181f6d407318dabf0dd290d845d288c374c4d018d6c646fee',1,'listed','{"id":"approved","group":"{\"org\":\"acme\"}"}',NULL);
INSERT INTO "skills_di_rows" VALUES('skills-di companion 1 5297b8581a22b344b83b00b05469b19724ee328a8175c99399ca9d562ba1e8cc',0,'review','{"id":"approved","tool":"refund","version":"v1","session_id":"extras","why":"It is large.","arguments":{"amount":900,"note":"a�0000b �d83d"},"owner":"{\"user\":\"ann\"}","asked_at":"2026-03-01T12:00:00.123456+00:00","epoch":"feec8179cef8059663a1c4c99512b6ed","expires":null}',NULL);
INSERT INTO "skills_di_rows" VALUES('skills-di companion 1 5297b8581a22b344b83b00b05469b19724ee328a8175c99399ca9d562ba1e8cc',1,'outcome','{"status":"approved","by":"{\"user\":\"bob\"}","at":"2026-12-25T16:47:29.134190+00:00","reason":"Fine."}',NULL);
INSERT INTO "skills_di_rows" VALUES('extras',0,'messages','{"content":"a"}',NULL);
INSERT INTO "skills_di_rows" VALUES('extras',1,'messages','{"content":"b"}',NULL);
INSERT INTO "skills_di_rows" VALUES('extras',2,'messages','{"content":"c"}',NULL);
CREATE TABLE skills_di_sessions (
    id TEXT NOT NULL PRIMARY KEY, owner TEXT NOT NULL, owner_hash TEXT NOT NULL, epoch TEXT NOT NULL,
    row_count INTEGER NOT NULL, created TEXT NOT NULL, updated TEXT NOT NULL,
    lease_token TEXT, lease_expires TEXT, stop_token TEXT);
INSERT INTO "skills_di_sessions" VALUES('extras','{"user":"ann"}','574747fc19acac80e835cb1f1a4790662bf79bcf80f079ccd5c7e70e9686d86b','feec8179cef8059663a1c4c99512b6ed',3,'2026-12-25 16:47:29.122670+00:00','2026-12-25 16:47:29.136087+00:00',NULL,NULL,NULL);
INSERT INTO "skills_di_sessions" VALUES('skills-di companion 1 b2bc6f37d1c2a558df3765b07869f1866909af1a7c7037c973ef417903bc0098','{"":"877ffc78d57ae0fa6706c7f47f38fa07f2e274c1aae2e08de89ad8f05171eecf"}','d648ccf72b27fb15fc6829930181deca6085aa1c7ec68e3fc2a100ff3b96faad','699b3698d8baedf12601e373e743479b',1,'2026-12-25 16:47:29.126671+00:00','2026-12-25 16:47:29.127453+00:00',NULL,NULL,NULL);
INSERT INTO "skills_di_sessions" VALUES('skills-di companion 1 ffdbc26da59ac31181f6d407318dabf0dd290d845d288c374c4d018d6c646fee','{"":"2cb822da4605740b9f87f6bacdd34e9a72acb1b7188fb3a041fea540bde28ae9"}','5252445ff615b82aea154016ec2ed0156d11b9001e1b2f20fd6799eb1308d01e','733f6bc5dcf5e825c2a4c7b6b04f0793',2,'2026-12-25 16:47:29.128855+00:00','2026-12-25 16:47:29.132184+00:00',NULL,NULL,NULL);
INSERT INTO "skills_di_sessions" VALUES('skills-di companion 1 25451fe97b341ed4603d1ae87d32852ba4782b4b7be03b300685dcf7ae50c802','{"":"8693b4151df89e8e430860d2ad9a07a97d602204c377587ccefbeb48fec404fb"}','9a85e2434d4b9295f801b366767c4c93f8583627afa151cc202635f10fceba9e','b9339b2a68197a35b5139e28cb8bf4b8',1,'2026-12-25 16:47:29.129878+00:00','2026-12-25 16:47:29.130693+00:00',NULL,NULL,NULL);
INSERT INTO "skills_di_sessions" VALUES('skills-di companion 1 5297b8581a22b344b83b00b05469b19724ee328a8175c99399ca9d562ba1e8cc','{"":"8693b4151df89e8e430860d2ad9a07a97d602204c377587ccefbeb48fec404fb"}','9a85e2434d4b9295f801b366767c4c93f8583627afa151cc202635f10fceba9e','86567763430609cd7c501f54100d3edc',2,'2026-12-25 16:47:29.132855+00:00','2026-12-25 16:47:29.134956+00:00',NULL,NULL,NULL);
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
