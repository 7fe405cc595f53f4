-- Made by tests/stores/make_fixture.py, with a scripted model.
BEGIN TRANSACTION;
CREATE TABLE skills_di_format (
	version INTEGER NOT NULL
);
INSERT INTO "skills_di_format" VALUES(1);
CREATE TABLE skills_di_logs (
	id INTEGER NOT NULL, 
	time TEXT NOT NULL, 
	tool TEXT NOT NULL, 
	version TEXT NOT NULL, 
	call_id TEXT NOT NULL, 
	session_id TEXT, 
	arguments TEXT NOT NULL, 
	sources TEXT NOT NULL, 
	output TEXT, 
	error TEXT, 
	duration DOUBLE NOT NULL, 
	PRIMARY KEY (id)
);
INSERT INTO "skills_di_logs" VALUES(1,'2026-12-25 03:45:41.602341+00:00','choose','a272f8fac9ed62dd','5b5fc79c17b18297a3bc037d','kept','{"name":"south"}','{"name":"model"}','chosen',NULL,5.0395940002090355847e-03);
CREATE TABLE skills_di_rows (
	session_id TEXT NOT NULL, 
	position INTEGER NOT NULL, 
	subject TEXT NOT NULL, 
	data TEXT NOT NULL, 
	PRIMARY KEY (session_id, position)
);
INSERT INTO "skills_di_rows" VALUES('kept',0,'table','{"name":"visits","rows":[{"day":"2026-05-04","where":"north"}]}');
INSERT INTO "skills_di_rows" VALUES('kept',1,'config','{"temperature":0.25}');
INSERT INTO "skills_di_rows" VALUES('kept',2,'progress','{"event":"turn"}');
INSERT INTO "skills_di_rows" VALUES('kept',3,'messages','{"role":"user","content":"Grüße 😀, NUL �0000, half �d83d. Use the south clinic."}');
INSERT INTO "skills_di_rows" VALUES('kept',4,'tools','{"tools":[{"name":"choose","version":"a272f8fac9ed62dd"},{"name":"chosen","version":"49a617ea12c2d327"},{"name":"book","version":"9246f72dea5549a4"}]}');
INSERT INTO "skills_di_rows" VALUES('kept',5,'messages','{"role":"assistant","content":null,"tool_calls":[{"id":"call_1","type":"function","function":{"name":"choose","arguments":"{\"name\":\"south\"}"}}]}');
INSERT INTO "skills_di_rows" VALUES('kept',6,'tool_calls','{"id":"5b5fc79c17b18297a3bc037d","call_id":"call_1","tool":"choose","arguments":{"name":"south"},"version":"a272f8fac9ed62dd"}');
INSERT INTO "skills_di_rows" VALUES('kept',7,'progress','{"event":"usage","requests":1,"input_tokens":0,"output_tokens":0}');
INSERT INTO "skills_di_rows" VALUES('kept',8,'progress','{"event":"started","call":"5b5fc79c17b18297a3bc037d"}');
INSERT INTO "skills_di_rows" VALUES('kept',9,'progress','{"event":"set","name":"clinic","value":"south"}');
INSERT INTO "skills_di_rows" VALUES('kept',10,'messages','{"role":"tool","tool_call_id":"call_1","content":"chosen"}');
INSERT INTO "skills_di_rows" VALUES('kept',11,'messages','{"role":"assistant","content":"South it is."}');
INSERT INTO "skills_di_rows" VALUES('kept',12,'progress','{"event":"usage","requests":1,"input_tokens":0,"output_tokens":0}');
INSERT INTO "skills_di_rows" VALUES('kept',13,'progress','{"event":"turn"}');
INSERT INTO "skills_di_rows" VALUES('kept',14,'messages','{"role":"user","content":"Book 1 March."}');
INSERT INTO "skills_di_rows" VALUES('kept',15,'messages','{"role":"assistant","content":null,"tool_calls":[{"id":"call_2","type":"function","function":{"name":"book","arguments":"{\"day\":\"2027-03-01\"}"}}]}');
INSERT INTO "skills_di_rows" VALUES('kept',16,'tool_calls','{"id":"9473fcd194607c27feea7120","call_id":"call_2","tool":"book","arguments":{"day":"2027-03-01"},"version":"9246f72dea5549a4"}');
INSERT INTO "skills_di_rows" VALUES('kept',17,'progress','{"event":"usage","requests":1,"input_tokens":0,"output_tokens":0}');
INSERT INTO "skills_di_rows" VALUES('kept',18,'progress','{"event":"asked","call":"9473fcd194607c27feea7120","frozen":{"day":"2027-03-01","where":"south"},"arguments":{"day":"2027-03-01","where":"south"},"version":"9246f72dea5549a4","writes":true,"reason":"","needs_result":false}');
CREATE TABLE skills_di_sessions (
	id TEXT NOT NULL, 
	owner TEXT NOT NULL, 
	owner_hash TEXT NOT NULL, 
	epoch TEXT NOT NULL, 
	row_count INTEGER NOT NULL, 
	created TEXT NOT NULL, 
	updated TEXT NOT NULL, 
	lease_token TEXT, 
	lease_expires TEXT, 
	PRIMARY KEY (id)
);
INSERT INTO "skills_di_sessions" VALUES('kept','{"patient":42}','0a43a0723c0c9be8613f7522427645818fc827bf190acfa751187be84d279d86','1c12bf7fc2ebc52d81499d8f5a9b96b4',19,'2026-12-25 03:45:41.545116+00:00','2026-12-25 03:45:41.647446+00:00',NULL,NULL);
CREATE TABLE skills_di_versions (
	id INTEGER NOT NULL, 
	tool TEXT NOT NULL, 
	version TEXT NOT NULL, 
	definition TEXT NOT NULL, 
	PRIMARY KEY (id)
);
INSERT INTO "skills_di_versions" VALUES(1,'choose','a272f8fac9ed62dd','{"name":"choose","description":"Choose a clinic.","parameters":{"properties":{"name":{"type":"string"}},"required":["name"],"type":"object","additionalProperties":false}}');
INSERT INTO "skills_di_versions" VALUES(2,'chosen','49a617ea12c2d327','{"name":"chosen","description":"Name the chosen clinic.","parameters":{"properties":{},"type":"object","additionalProperties":false}}');
INSERT INTO "skills_di_versions" VALUES(3,'book','9246f72dea5549a4','{"name":"book","description":"Book a visit.","parameters":{"properties":{"day":{"format":"date","type":"string"},"where":{"type":"string"}},"required":["day"],"type":"object","additionalProperties":false}}');
CREATE INDEX skills_di_sessions_by_owner ON skills_di_sessions (owner_hash);
CREATE UNIQUE INDEX skills_di_versions_by_tool ON skills_di_versions (tool, version);
CREATE INDEX skills_di_logs_by_time ON skills_di_logs (time);
CREATE INDEX skills_di_logs_by_tool ON skills_di_logs (tool, time);
CREATE INDEX skills_di_logs_by_session ON skills_di_logs (session_id);
COMMIT;
