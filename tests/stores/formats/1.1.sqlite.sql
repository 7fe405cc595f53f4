-- Made by tests/stores/make_fixture.py, with a scripted model.
BEGIN TRANSACTION;
CREATE TABLE skills_di_checkpoints (
    session_id TEXT NOT NULL REFERENCES skills_di_sessions (id) ON DELETE CASCADE PRIMARY KEY,
    position INTEGER NOT NULL, state TEXT NOT NULL);
INSERT INTO "skills_di_checkpoints" VALUES('extras',2,'{"seen":2}');
CREATE TABLE skills_di_files (
    session_id TEXT NOT NULL REFERENCES skills_di_sessions (id) ON DELETE CASCADE,
    id TEXT NOT NULL, data BLOB NOT NULL, PRIMARY KEY (session_id, id));
INSERT INTO "skills_di_files" VALUES('extras','logo',X'000102030405060708090A0B0C0D0E0F101112131415161718191A1B1C1D1E1F202122232425262728292A2B2C2D2E2F303132333435363738393A3B3C3D3E3F404142434445464748494A4B4C4D4E4F505152535455565758595A5B5C5D5E5F606162636465666768696A6B6C6D6E6F707172737475767778797A7B7C7D7E7F808182838485868788898A8B8C8D8E8F909192939495969798999A9B9C9D9E9FA0A1A2A3A4A5A6A7A8A9AAABACADAEAFB0B1B2B3B4B5B6B7B8B9BABBBCBDBEBFC0C1C2C3C4C5C6C7C8C9CACBCCCDCECFD0D1D2D3D4D5D6D7D8D9DADBDCDDDEDFE0E1E2E3E4E5E6E7E8E9EAEBECEDEEEFF0F1F2F3F4F5F6F7F8F9FAFBFCFDFEFF');
CREATE TABLE skills_di_format (version INTEGER NOT NULL);
INSERT INTO "skills_di_format" VALUES(1);
CREATE TABLE skills_di_logs (
    id INTEGER NOT NULL PRIMARY KEY, time TEXT NOT NULL, tool TEXT NOT NULL, version TEXT NOT NULL,
    call_id TEXT NOT NULL, session_id TEXT, arguments TEXT NOT NULL, sources TEXT NOT NULL, output TEXT, error TEXT,
    duration DOUBLE PRECISION NOT NULL);
INSERT INTO "skills_di_logs" VALUES(1,'2026-12-25 12:19:25.644286+00:00','choose','a272f8fac9ed62dd','ac53903320391bf119a2d88b','kept','{"name":"south"}','{"name":"model"}','chosen',NULL,7.18899000003148103132e-03);
CREATE TABLE skills_di_reviews (
    number INTEGER NOT NULL PRIMARY KEY, id TEXT NOT NULL,
    session_id TEXT NOT NULL REFERENCES skills_di_sessions (id) ON DELETE CASCADE,
    owner TEXT NOT NULL, owner_hash TEXT NOT NULL, group_hash TEXT NOT NULL,
    tool TEXT NOT NULL, version TEXT NOT NULL, arguments TEXT NOT NULL, why TEXT NOT NULL,
    asked_at TEXT NOT NULL, expires TEXT, status TEXT NOT NULL,
    decided_by TEXT, decided_at TEXT, reason TEXT NOT NULL, receipt TEXT);
INSERT INTO "skills_di_reviews" VALUES(1,'waiting','extras','{"user":"ann"}','574747fc19acac80e835cb1f1a4790662bf79bcf80f079ccd5c7e70e9686d86b','58254b0e26919029350797476450b63bbcceb64c4539de20ef5d490f18a13cba','refund','v1','{"amount":900,"note":"a�0000b �d83d"}','It is large.','2026-03-01 12:00:00.123456+00:00',NULL,'waiting',NULL,NULL,'',NULL);
INSERT INTO "skills_di_reviews" VALUES(2,'approved','extras','{"user":"ann"}','574747fc19acac80e835cb1f1a4790662bf79bcf80f079ccd5c7e70e9686d86b','58254b0e26919029350797476450b63bbcceb64c4539de20ef5d490f18a13cba','refund','v1','{"amount":900,"note":"a�0000b �d83d"}','It is large.','2026-03-01 12:00:00.123456+00:00',NULL,'approved','{"user":"bob"}','2026-12-25 12:19:25.763878+00:00','Fine.','6b2e5f4d27a747bf6cb62b7f79f5');
CREATE TABLE skills_di_revisions (number INTEGER NOT NULL PRIMARY KEY);
INSERT INTO "skills_di_revisions" VALUES(1);
CREATE TABLE skills_di_rows (
    session_id TEXT NOT NULL, position INTEGER NOT NULL, subject TEXT NOT NULL, data TEXT NOT NULL, receipt TEXT,
    PRIMARY KEY (session_id, position));
INSERT INTO "skills_di_rows" VALUES('kept',0,'table','{"name":"visits","rows":[{"day":"2026-05-04","where":"north"}]}',NULL);
INSERT INTO "skills_di_rows" VALUES('kept',1,'config','{"temperature":0.25}',NULL);
INSERT INTO "skills_di_rows" VALUES('kept',2,'progress','{"event":"turn"}',NULL);
INSERT INTO "skills_di_rows" VALUES('kept',3,'messages','{"role":"user","content":"Grüße 😀, NUL �0000, half �d83d. Use the south clinic."}',NULL);
INSERT INTO "skills_di_rows" VALUES('kept',4,'tools','{"tools":[{"name":"choose","version":"a272f8fac9ed62dd"},{"name":"chosen","version":"49a617ea12c2d327"},{"name":"book","version":"9246f72dea5549a4"}]}',NULL);
INSERT INTO "skills_di_rows" VALUES('kept',5,'messages','{"role":"assistant","content":null,"tool_calls":[{"id":"call_1","type":"function","function":{"name":"choose","arguments":"{\"name\":\"south\"}"}}]}',NULL);
INSERT INTO "skills_di_rows" VALUES('kept',6,'tool_calls','{"id":"ac53903320391bf119a2d88b","call_id":"call_1","tool":"choose","arguments":{"name":"south"},"version":"a272f8fac9ed62dd"}',NULL);
INSERT INTO "skills_di_rows" VALUES('kept',7,'progress','{"event":"usage","requests":1,"input_tokens":0,"output_tokens":0}',NULL);
INSERT INTO "skills_di_rows" VALUES('kept',8,'progress','{"event":"started","call":"ac53903320391bf119a2d88b"}',NULL);
INSERT INTO "skills_di_rows" VALUES('kept',9,'progress','{"event":"set","name":"clinic","value":"south"}',NULL);
INSERT INTO "skills_di_rows" VALUES('kept',10,'messages','{"role":"tool","tool_call_id":"call_1","content":"chosen"}',NULL);
INSERT INTO "skills_di_rows" VALUES('kept',11,'messages','{"role":"assistant","content":"South it is."}',NULL);
INSERT INTO "skills_di_rows" VALUES('kept',12,'progress','{"event":"usage","requests":1,"input_tokens":0,"output_tokens":0}',NULL);
INSERT INTO "skills_di_rows" VALUES('kept',13,'progress','{"event":"turn"}',NULL);
INSERT INTO "skills_di_rows" VALUES('kept',14,'messages','{"role":"user","content":"Book 1 March."}',NULL);
INSERT INTO "skills_di_rows" VALUES('kept',15,'messages','{"role":"assistant","content":null,"tool_calls":[{"id":"call_2","type":"function","function":{"name":"book","arguments":"{\"day\":\"2027-03-01\"}"}}]}',NULL);
INSERT INTO "skills_di_rows" VALUES('kept',16,'tool_calls','{"id":"c56169112b298678eb350992","call_id":"call_2","tool":"book","arguments":{"day":"2027-03-01"},"version":"9246f72dea5549a4"}',NULL);
INSERT INTO "skills_di_rows" VALUES('kept',17,'progress','{"event":"usage","requests":1,"input_tokens":0,"output_tokens":0}',NULL);
INSERT INTO "skills_di_rows" VALUES('kept',18,'progress','{"event":"asked","call":"c56169112b298678eb350992","frozen":{"day":"2027-03-01","where":"south"},"arguments":{"day":"2027-03-01","where":"south"},"version":"9246f72dea5549a4","writes":true,"reason":"","needs_result":false}',NULL);
INSERT INTO "skills_di_rows" VALUES('extras',0,'messages','{"content":"a"}',NULL);
INSERT INTO "skills_di_rows" VALUES('extras',1,'messages','{"content":"b"}',NULL);
INSERT INTO "skills_di_rows" VALUES('extras',2,'messages','{"content":"c"}',NULL);
CREATE TABLE skills_di_sessions (
    id TEXT NOT NULL PRIMARY KEY, owner TEXT NOT NULL, owner_hash TEXT NOT NULL, epoch TEXT NOT NULL,
    row_count INTEGER NOT NULL, created TEXT NOT NULL, updated TEXT NOT NULL,
    lease_token TEXT, lease_expires TEXT, stop_token TEXT);
INSERT INTO "skills_di_sessions" VALUES('kept','{"patient":42}','0a43a0723c0c9be8613f7522427645818fc827bf190acfa751187be84d279d86','641566fc724ccc341ad21228ec218da4',19,'2026-12-25 12:19:25.554095+00:00','2026-12-25 12:19:25.711987+00:00',NULL,NULL,NULL);
INSERT INTO "skills_di_sessions" VALUES('extras','{"user":"ann"}','574747fc19acac80e835cb1f1a4790662bf79bcf80f079ccd5c7e70e9686d86b','3ebf29c70db21385ce4efd465ef88cbc',3,'2026-12-25 12:19:25.740129+00:00','2026-12-25 12:19:25.769702+00:00',NULL,NULL,NULL);
CREATE TABLE skills_di_versions (
    id INTEGER NOT NULL PRIMARY KEY, tool TEXT NOT NULL, version TEXT NOT NULL, definition TEXT NOT NULL);
INSERT INTO "skills_di_versions" VALUES(1,'choose','a272f8fac9ed62dd','{"name":"choose","description":"Choose a clinic.","parameters":{"properties":{"name":{"type":"string"}},"required":["name"],"type":"object","additionalProperties":false}}');
INSERT INTO "skills_di_versions" VALUES(2,'chosen','49a617ea12c2d327','{"name":"chosen","description":"Name the chosen clinic.","parameters":{"properties":{},"type":"object","additionalProperties":false}}');
INSERT INTO "skills_di_versions" VALUES(3,'book','9246f72dea5549a4','{"name":"book","description":"Book a visit.","parameters":{"properties":{"day":{"format":"date","type":"string"},"where":{"type":"string"}},"required":["day"],"type":"object","additionalProperties":false}}');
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
