-- Made by tests/stores/make_fixture.py, with a scripted model.
BEGIN TRANSACTION;
CREATE TABLE skills_di_checkpoints (
    session_id TEXT NOT NULL REFERENCES skills_di_sessions (id) ON DELETE CASCADE PRIMARY KEY,
    position INTEGER NOT NULL, state TEXT NOT NULL);
INSERT INTO "skills_di_checkpoints" VALUES('long',32,'{"config":{},"listing":[{"name":"refund","version":"747b843ca16e9d2a"},{"name":"billing","version":"b0be2d7be8a9a4fb"},{"name":"transfer_to_billing","version":"d88a9d3a10cba9f7"}],"turns":5,"turn_start":8,"tokens_before_turn":0,"steps":0,"typed":false,"has_written":false,"failure":null,"version":1,"messages":9,"chars":59,"files":[],"dropped":[],"tables":{},"set":{},"unset":[],"requests":{},"reviews":[],"handoffs":[],"summary":["The user is Ann.",6],"usage":{"requests":7,"input_tokens":0,"output_tokens":0,"cached_tokens":0,"reasoning_tokens":0,"cache_write_tokens":0}}');
INSERT INTO "skills_di_checkpoints" VALUES('reviewed',18,'{"config":{},"listing":[{"name":"refund","version":"747b843ca16e9d2a"},{"name":"billing","version":"b0be2d7be8a9a4fb"},{"name":"transfer_to_billing","version":"d88a9d3a10cba9f7"}],"turns":1,"turn_start":0,"tokens_before_turn":0,"steps":2,"typed":false,"has_written":false,"failure":null,"version":1,"messages":6,"chars":656,"files":[],"dropped":[],"tables":{},"set":{},"unset":[],"requests":{},"reviews":[["4d1e0568ff49571d5d31cdc2","refund",{"amount":100},{"amount":100},"747b843ca16e9d2a","",[],2,"waiting",""],["d7ba05fdef24e34f6f86ddbb","refund",{"amount":200},{"amount":200},"747b843ca16e9d2a","",[],2,"waiting",""],["b78cde698e9fabdf20153984","refund",{"amount":300},{"amount":300},"747b843ca16e9d2a","",[],2,"waiting",""]],"handoffs":[],"summary":null,"usage":{"requests":2,"input_tokens":0,"output_tokens":0,"cached_tokens":0,"reasoning_tokens":0,"cache_write_tokens":0}}');
CREATE TABLE skills_di_files (
    session_id TEXT NOT NULL REFERENCES skills_di_sessions (id) ON DELETE CASCADE,
    id TEXT NOT NULL, data BLOB NOT NULL, PRIMARY KEY (session_id, id));
INSERT INTO "skills_di_files" VALUES('d18ea2a9e18c0396aec86ed98b7e3ba4:1','2cf24dba5fb0a30e26e83b2ac5b9e29e1b161e5c1fa7425e73043362938b9824',X'68656C6C6F');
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
INSERT INTO "skills_di_reviews" VALUES(1,'4d1e0568ff49571d5d31cdc2','reviewed','{"org":"north","user":"ann"}','d18ea2a9e18c0396aec86ed98b7e3ba4509951c1342d98e8cf3aed108a61efcb','4c3a5cb0f1cdcc1980b3704b28ae6d61ce52b94528d450438e1bb9d91862ee38','refund','747b843ca16e9d2a','{"amount":100}','','2026-12-31 12:32:52.279263+00:00',NULL,'approved','{"org":"north","user":"max"}','2026-12-31 12:32:52.288988+00:00','Fine.','6b364b74b67dff56840374b285f5');
INSERT INTO "skills_di_reviews" VALUES(2,'d7ba05fdef24e34f6f86ddbb','reviewed','{"org":"north","user":"ann"}','d18ea2a9e18c0396aec86ed98b7e3ba4509951c1342d98e8cf3aed108a61efcb','4c3a5cb0f1cdcc1980b3704b28ae6d61ce52b94528d450438e1bb9d91862ee38','refund','747b843ca16e9d2a','{"amount":200}','','2026-12-31 12:32:52.282084+00:00',NULL,'approved','{"org":"north","user":"max"}','2026-12-31 12:32:52.297206+00:00','Also fine.','6b364b74637b53c8407de848589a');
INSERT INTO "skills_di_reviews" VALUES(3,'b78cde698e9fabdf20153984','reviewed','{"org":"north","user":"ann"}','d18ea2a9e18c0396aec86ed98b7e3ba4509951c1342d98e8cf3aed108a61efcb','4c3a5cb0f1cdcc1980b3704b28ae6d61ce52b94528d450438e1bb9d91862ee38','refund','747b843ca16e9d2a','{"amount":300}','','2026-12-31 12:32:52.285325+00:00',NULL,'waiting',NULL,NULL,'',NULL);
CREATE TABLE skills_di_revisions (number INTEGER NOT NULL PRIMARY KEY);
INSERT INTO "skills_di_revisions" VALUES(1);
CREATE TABLE skills_di_rows (
    session_id TEXT NOT NULL, position INTEGER NOT NULL, subject TEXT NOT NULL, data TEXT NOT NULL, receipt TEXT,
    PRIMARY KEY (session_id, position));
INSERT INTO "skills_di_rows" VALUES('d18ea2a9e18c0396aec86ed98b7e3ba4:1',0,'progress','{"event":"turn"}',NULL);
INSERT INTO "skills_di_rows" VALUES('d18ea2a9e18c0396aec86ed98b7e3ba4:1',1,'messages','{"role":"user","content":"Read this.\n[file: note.txt, text/plain, 5 bytes]","files":[{"id":"2cf24dba5fb0a30e26e83b2ac5b9e29e1b161e5c1fa7425e73043362938b9824","media_type":"text/plain","name":"note.txt","size":5}]}',NULL);
INSERT INTO "skills_di_rows" VALUES('d18ea2a9e18c0396aec86ed98b7e3ba4:1',2,'turn_label','{"name":"m1","reply":"8d36598bfe1096ae5652ecd3","run":null}',NULL);
INSERT INTO "skills_di_rows" VALUES('d18ea2a9e18c0396aec86ed98b7e3ba4:1',3,'tools','{"tools":[{"name":"refund","version":"747b843ca16e9d2a"},{"name":"billing","version":"b0be2d7be8a9a4fb"},{"name":"transfer_to_billing","version":"d88a9d3a10cba9f7"}]}',NULL);
INSERT INTO "skills_di_rows" VALUES('d18ea2a9e18c0396aec86ed98b7e3ba4:1',4,'messages','{"role":"assistant","content":"It says hello."}',NULL);
INSERT INTO "skills_di_rows" VALUES('d18ea2a9e18c0396aec86ed98b7e3ba4:1',5,'model_requests','{"model":"scripted","agent":"desk","time":"2026-12-31T12:32:52.113921+00:00","duration":0.00022872099998494377,"input_tokens":0,"output_tokens":0,"cached_tokens":0,"reasoning_tokens":0,"cache_write_tokens":0,"error":null}',NULL);
INSERT INTO "skills_di_rows" VALUES('d18ea2a9e18c0396aec86ed98b7e3ba4:1',6,'progress','{"event":"usage","requests":1,"input_tokens":0,"output_tokens":0}',NULL);
INSERT INTO "skills_di_rows" VALUES('rewound',0,'progress','{"event":"turn"}',NULL);
INSERT INTO "skills_di_rows" VALUES('rewound',1,'messages','{"role":"user","content":"First."}',NULL);
INSERT INTO "skills_di_rows" VALUES('rewound',2,'tools','{"tools":[{"name":"refund","version":"747b843ca16e9d2a"},{"name":"billing","version":"b0be2d7be8a9a4fb"},{"name":"transfer_to_billing","version":"d88a9d3a10cba9f7"}]}',NULL);
INSERT INTO "skills_di_rows" VALUES('rewound',3,'messages','{"role":"assistant","content":"One."}',NULL);
INSERT INTO "skills_di_rows" VALUES('rewound',4,'model_requests','{"model":"scripted","agent":"desk","time":"2026-12-31T12:32:52.127432+00:00","duration":0.00010442599977977807,"input_tokens":0,"output_tokens":0,"cached_tokens":0,"reasoning_tokens":0,"cache_write_tokens":0,"error":null}',NULL);
INSERT INTO "skills_di_rows" VALUES('rewound',5,'progress','{"event":"usage","requests":1,"input_tokens":0,"output_tokens":0}',NULL);
INSERT INTO "skills_di_rows" VALUES('rewound',6,'progress','{"event":"turn"}',NULL);
INSERT INTO "skills_di_rows" VALUES('rewound',7,'messages','{"role":"user","content":"Second."}',NULL);
INSERT INTO "skills_di_rows" VALUES('rewound',8,'messages','{"role":"assistant","content":"Two."}',NULL);
INSERT INTO "skills_di_rows" VALUES('rewound',9,'model_requests','{"model":"scripted","agent":"desk","time":"2026-12-31T12:32:52.130376+00:00","duration":9.420100013812771e-05,"input_tokens":0,"output_tokens":0,"cached_tokens":0,"reasoning_tokens":0,"cache_write_tokens":0,"error":null}',NULL);
INSERT INTO "skills_di_rows" VALUES('rewound',10,'progress','{"event":"usage","requests":1,"input_tokens":0,"output_tokens":0}',NULL);
INSERT INTO "skills_di_rows" VALUES('rewound',11,'turn_rewind','{"keep":2,"chars":10,"start":7,"turn_start":0,"at":"2026-12-31T12:32:52.133107+00:00"}',NULL);
INSERT INTO "skills_di_rows" VALUES('long',0,'progress','{"event":"turn"}',NULL);
INSERT INTO "skills_di_rows" VALUES('long',1,'messages','{"role":"user","content":"Fact 0."}',NULL);
INSERT INTO "skills_di_rows" VALUES('long',2,'tools','{"tools":[{"name":"refund","version":"747b843ca16e9d2a"},{"name":"billing","version":"b0be2d7be8a9a4fb"},{"name":"transfer_to_billing","version":"d88a9d3a10cba9f7"}]}',NULL);
INSERT INTO "skills_di_rows" VALUES('long',3,'messages','{"role":"assistant","content":"Noted."}',NULL);
INSERT INTO "skills_di_rows" VALUES('long',4,'model_requests','{"model":"scripted","agent":"desk","time":"2026-12-31T12:32:52.144756+00:00","duration":6.162099998618942e-05,"input_tokens":0,"output_tokens":0,"cached_tokens":0,"reasoning_tokens":0,"cache_write_tokens":0,"error":null}',NULL);
INSERT INTO "skills_di_rows" VALUES('long',5,'progress','{"event":"usage","requests":1,"input_tokens":0,"output_tokens":0}',NULL);
INSERT INTO "skills_di_rows" VALUES('long',6,'progress','{"event":"turn"}',NULL);
INSERT INTO "skills_di_rows" VALUES('long',7,'messages','{"role":"user","content":"Fact 1."}',NULL);
INSERT INTO "skills_di_rows" VALUES('long',8,'messages','{"role":"assistant","content":"Noted."}',NULL);
INSERT INTO "skills_di_rows" VALUES('long',9,'model_requests','{"model":"scripted","agent":"desk","time":"2026-12-31T12:32:52.147219+00:00","duration":3.957899934903253e-05,"input_tokens":0,"output_tokens":0,"cached_tokens":0,"reasoning_tokens":0,"cache_write_tokens":0,"error":null}',NULL);
INSERT INTO "skills_di_rows" VALUES('long',10,'progress','{"event":"usage","requests":1,"input_tokens":0,"output_tokens":0}',NULL);
INSERT INTO "skills_di_rows" VALUES('long',11,'progress','{"event":"turn"}',NULL);
INSERT INTO "skills_di_rows" VALUES('long',12,'messages','{"role":"user","content":"Fact 2."}',NULL);
INSERT INTO "skills_di_rows" VALUES('long',13,'model_requests','{"model":"scripted","agent":"desk","time":"2026-12-31T12:32:52.149106+00:00","duration":3.0545000299753156e-05,"input_tokens":0,"output_tokens":0,"cached_tokens":0,"reasoning_tokens":0,"cache_write_tokens":0,"error":null}',NULL);
INSERT INTO "skills_di_rows" VALUES('long',14,'progress','{"event":"usage","requests":1,"input_tokens":0,"output_tokens":0}',NULL);
INSERT INTO "skills_di_rows" VALUES('long',15,'turn_summary','{"text":"The user is Ann.","end":2}',NULL);
INSERT INTO "skills_di_rows" VALUES('long',16,'messages','{"role":"assistant","content":"Noted."}',NULL);
INSERT INTO "skills_di_rows" VALUES('long',17,'model_requests','{"model":"scripted","agent":"desk","time":"2026-12-31T12:32:52.149747+00:00","duration":5.198700000619283e-05,"input_tokens":0,"output_tokens":0,"cached_tokens":0,"reasoning_tokens":0,"cache_write_tokens":0,"error":null}',NULL);
INSERT INTO "skills_di_rows" VALUES('long',18,'progress','{"event":"usage","requests":1,"input_tokens":0,"output_tokens":0}',NULL);
INSERT INTO "skills_di_rows" VALUES('long',19,'progress','{"event":"turn"}',NULL);
INSERT INTO "skills_di_rows" VALUES('long',20,'messages','{"role":"user","content":"Fact 3."}',NULL);
INSERT INTO "skills_di_rows" VALUES('long',21,'model_requests','{"model":"scripted","agent":"desk","time":"2026-12-31T12:32:52.152420+00:00","duration":4.6940000174799934e-05,"input_tokens":0,"output_tokens":0,"cached_tokens":0,"reasoning_tokens":0,"cache_write_tokens":0,"error":null}',NULL);
INSERT INTO "skills_di_rows" VALUES('long',22,'progress','{"event":"usage","requests":1,"input_tokens":0,"output_tokens":0}',NULL);
INSERT INTO "skills_di_rows" VALUES('long',23,'turn_summary','{"text":"The user is Ann.","end":4}',NULL);
INSERT INTO "skills_di_rows" VALUES('long',24,'messages','{"role":"assistant","content":"Noted."}',NULL);
INSERT INTO "skills_di_rows" VALUES('long',25,'model_requests','{"model":"scripted","agent":"desk","time":"2026-12-31T12:32:52.153212+00:00","duration":4.422599977260688e-05,"input_tokens":0,"output_tokens":0,"cached_tokens":0,"reasoning_tokens":0,"cache_write_tokens":0,"error":null}',NULL);
INSERT INTO "skills_di_rows" VALUES('long',26,'progress','{"event":"usage","requests":1,"input_tokens":0,"output_tokens":0}',NULL);
INSERT INTO "skills_di_rows" VALUES('long',27,'progress','{"event":"turn"}',NULL);
INSERT INTO "skills_di_rows" VALUES('long',28,'messages','{"role":"user","content":"Fact 4."}',NULL);
INSERT INTO "skills_di_rows" VALUES('long',29,'model_requests','{"model":"scripted","agent":"desk","time":"2026-12-31T12:32:52.155914+00:00","duration":3.573399953893386e-05,"input_tokens":0,"output_tokens":0,"cached_tokens":0,"reasoning_tokens":0,"cache_write_tokens":0,"error":null}',NULL);
INSERT INTO "skills_di_rows" VALUES('long',30,'progress','{"event":"usage","requests":1,"input_tokens":0,"output_tokens":0}',NULL);
INSERT INTO "skills_di_rows" VALUES('long',31,'turn_summary','{"text":"The user is Ann.","end":6}',NULL);
INSERT INTO "skills_di_rows" VALUES('long',32,'messages','{"role":"assistant","content":"Noted."}',NULL);
INSERT INTO "skills_di_rows" VALUES('long',33,'model_requests','{"model":"scripted","agent":"desk","time":"2026-12-31T12:32:52.156742+00:00","duration":4.248400000506081e-05,"input_tokens":0,"output_tokens":0,"cached_tokens":0,"reasoning_tokens":0,"cache_write_tokens":0,"error":null}',NULL);
INSERT INTO "skills_di_rows" VALUES('long',34,'progress','{"event":"usage","requests":1,"input_tokens":0,"output_tokens":0}',NULL);
INSERT INTO "skills_di_rows" VALUES('long',35,'progress','{"event":"turn"}',NULL);
INSERT INTO "skills_di_rows" VALUES('long',36,'messages','{"role":"user","content":"Fact 5."}',NULL);
INSERT INTO "skills_di_rows" VALUES('long',37,'model_requests','{"model":"scripted","agent":"desk","time":"2026-12-31T12:32:52.159463+00:00","duration":3.5432000004220754e-05,"input_tokens":0,"output_tokens":0,"cached_tokens":0,"reasoning_tokens":0,"cache_write_tokens":0,"error":null}',NULL);
INSERT INTO "skills_di_rows" VALUES('long',38,'progress','{"event":"usage","requests":1,"input_tokens":0,"output_tokens":0}',NULL);
INSERT INTO "skills_di_rows" VALUES('long',39,'turn_summary','{"text":"The user is Ann.","end":8}',NULL);
INSERT INTO "skills_di_rows" VALUES('long',40,'messages','{"role":"assistant","content":"Noted."}',NULL);
INSERT INTO "skills_di_rows" VALUES('long',41,'model_requests','{"model":"scripted","agent":"desk","time":"2026-12-31T12:32:52.160304+00:00","duration":4.8923000576905906e-05,"input_tokens":0,"output_tokens":0,"cached_tokens":0,"reasoning_tokens":0,"cache_write_tokens":0,"error":null}',NULL);
INSERT INTO "skills_di_rows" VALUES('long',42,'progress','{"event":"usage","requests":1,"input_tokens":0,"output_tokens":0}',NULL);
INSERT INTO "skills_di_rows" VALUES('failed',0,'progress','{"event":"turn"}',NULL);
INSERT INTO "skills_di_rows" VALUES('failed',1,'messages','{"role":"user","content":"Hello?"}',NULL);
INSERT INTO "skills_di_rows" VALUES('failed',2,'tools','{"tools":[{"name":"refund","version":"747b843ca16e9d2a"},{"name":"billing","version":"b0be2d7be8a9a4fb"},{"name":"transfer_to_billing","version":"d88a9d3a10cba9f7"}]}',NULL);
INSERT INTO "skills_di_rows" VALUES('failed',3,'model_requests','{"model":"scripted","agent":"desk","time":"2026-12-31T12:32:52.176849+00:00","duration":8.694000007380964e-05,"input_tokens":0,"output_tokens":0,"cached_tokens":0,"reasoning_tokens":0,"cache_write_tokens":0,"error":"ModelError: The server is overloaded."}',NULL);
INSERT INTO "skills_di_rows" VALUES('failed',4,'turn_failure','{"error":"ModelError","message":"The server is overloaded.","status":529,"at":"2026-12-31T12:32:52.230725+00:00"}',NULL);
INSERT INTO "skills_di_rows" VALUES('handed',0,'progress','{"event":"turn"}',NULL);
INSERT INTO "skills_di_rows" VALUES('handed',1,'messages','{"role":"user","content":"It is about my bill."}',NULL);
INSERT INTO "skills_di_rows" VALUES('handed',2,'tools','{"tools":[{"name":"refund","version":"747b843ca16e9d2a"},{"name":"billing","version":"b0be2d7be8a9a4fb"},{"name":"transfer_to_billing","version":"d88a9d3a10cba9f7"}]}',NULL);
INSERT INTO "skills_di_rows" VALUES('handed',3,'messages','{"role":"assistant","content":null,"tool_calls":[{"id":"call_1","type":"function","function":{"name":"transfer_to_billing","arguments":"{}"}}]}',NULL);
INSERT INTO "skills_di_rows" VALUES('handed',4,'tool_calls','{"id":"7b9c3e03130ccd62598e4eea","call_id":"call_1","tool":"transfer_to_billing","arguments":{},"version":"d88a9d3a10cba9f7"}',NULL);
INSERT INTO "skills_di_rows" VALUES('handed',5,'model_requests','{"model":"scripted","agent":"desk","time":"2026-12-31T12:32:52.242896+00:00","duration":0.0001006600004984648,"input_tokens":0,"output_tokens":0,"cached_tokens":0,"reasoning_tokens":0,"cache_write_tokens":0,"error":null}',NULL);
INSERT INTO "skills_di_rows" VALUES('handed',6,'progress','{"event":"usage","requests":1,"input_tokens":0,"output_tokens":0}',NULL);
INSERT INTO "skills_di_rows" VALUES('handed',7,'progress','{"event":"started","call":"7b9c3e03130ccd62598e4eea"}',NULL);
INSERT INTO "skills_di_rows" VALUES('handed',8,'turn_handoff','{"route":["transfer_to_billing"],"agent":"billing"}',NULL);
INSERT INTO "skills_di_rows" VALUES('handed',9,'messages','{"role":"tool","tool_call_id":"call_1","content":"The billing agent has the conversation now, and answers the user from here on."}',NULL);
INSERT INTO "skills_di_rows" VALUES('handed',10,'tools','{"tools":[{"name":"pay","version":"5a5da6c8c4d01764"}]}',NULL);
INSERT INTO "skills_di_rows" VALUES('handed',11,'messages','{"role":"assistant","content":"Billing here."}',NULL);
INSERT INTO "skills_di_rows" VALUES('handed',12,'model_requests','{"model":"scripted","agent":"billing","time":"2026-12-31T12:32:52.246533+00:00","duration":5.134599996381439e-05,"input_tokens":0,"output_tokens":0,"cached_tokens":0,"reasoning_tokens":0,"cache_write_tokens":0,"error":null}',NULL);
INSERT INTO "skills_di_rows" VALUES('handed',13,'progress','{"event":"usage","requests":1,"input_tokens":0,"output_tokens":0}',NULL);
INSERT INTO "skills_di_rows" VALUES('nested',0,'progress','{"event":"turn"}',NULL);
INSERT INTO "skills_di_rows" VALUES('nested',1,'messages','{"role":"user","content":"Pay my invoice."}',NULL);
INSERT INTO "skills_di_rows" VALUES('nested',2,'tools','{"tools":[{"name":"refund","version":"747b843ca16e9d2a"},{"name":"billing","version":"b0be2d7be8a9a4fb"},{"name":"transfer_to_billing","version":"d88a9d3a10cba9f7"}]}',NULL);
INSERT INTO "skills_di_rows" VALUES('nested',3,'messages','{"role":"assistant","content":null,"tool_calls":[{"id":"call_1","type":"function","function":{"name":"billing","arguments":"{\"question\":\"Pay invoice 7.\"}"}}]}',NULL);
INSERT INTO "skills_di_rows" VALUES('nested',4,'tool_calls','{"id":"2ecb43a76a61127d4fa0df9e","call_id":"call_1","tool":"billing","arguments":{"question":"Pay invoice 7."},"version":"b0be2d7be8a9a4fb"}',NULL);
INSERT INTO "skills_di_rows" VALUES('nested',5,'model_requests','{"model":"scripted","agent":"desk","time":"2026-12-31T12:32:52.263953+00:00","duration":6.327499977487605e-05,"input_tokens":0,"output_tokens":0,"cached_tokens":0,"reasoning_tokens":0,"cache_write_tokens":0,"error":null}',NULL);
INSERT INTO "skills_di_rows" VALUES('nested',6,'progress','{"event":"usage","requests":1,"input_tokens":0,"output_tokens":0}',NULL);
INSERT INTO "skills_di_rows" VALUES('nested',7,'progress','{"event":"started","call":"2ecb43a76a61127d4fa0df9e"}',NULL);
INSERT INTO "skills_di_rows" VALUES('nested',8,'call_inner','{"call":"2ecb43a76a61127d4fa0df9e","attempt":"0d6ccaf20939605830fb573d","subject":"claim","data":{}}',NULL);
INSERT INTO "skills_di_rows" VALUES('nested',9,'call_inner','{"call":"2ecb43a76a61127d4fa0df9e","attempt":"0d6ccaf20939605830fb573d","subject":"progress","data":{"event":"turn"}}',NULL);
INSERT INTO "skills_di_rows" VALUES('nested',10,'call_inner','{"call":"2ecb43a76a61127d4fa0df9e","attempt":"0d6ccaf20939605830fb573d","subject":"messages","data":{"role":"user","content":"Pay invoice 7."}}',NULL);
INSERT INTO "skills_di_rows" VALUES('nested',11,'call_inner','{"call":"2ecb43a76a61127d4fa0df9e","attempt":"0d6ccaf20939605830fb573d","subject":"tools","data":{"tools":[{"name":"pay","version":"5a5da6c8c4d01764"}]}}',NULL);
INSERT INTO "skills_di_rows" VALUES('nested',12,'call_inner','{"call":"2ecb43a76a61127d4fa0df9e","attempt":"0d6ccaf20939605830fb573d","subject":"messages","data":{"role":"assistant","content":null,"tool_calls":[{"id":"call_2","type":"function","function":{"name":"pay","arguments":"{\"amount\":5}"}}]}}',NULL);
INSERT INTO "skills_di_rows" VALUES('nested',13,'call_inner','{"call":"2ecb43a76a61127d4fa0df9e","attempt":"0d6ccaf20939605830fb573d","subject":"tool_calls","data":{"id":"1b499de91dea048f2bf6cdfb","call_id":"call_2","tool":"pay","arguments":{"amount":5},"version":"5a5da6c8c4d01764"}}',NULL);
INSERT INTO "skills_di_rows" VALUES('nested',14,'call_inner','{"call":"2ecb43a76a61127d4fa0df9e","attempt":"0d6ccaf20939605830fb573d","subject":"model_requests","data":{"model":"scripted","agent":"billing","time":"2026-12-31T12:32:52.267309+00:00","duration":5.583300026046345e-05,"input_tokens":0,"output_tokens":0,"cached_tokens":0,"reasoning_tokens":0,"cache_write_tokens":0,"error":null}}',NULL);
INSERT INTO "skills_di_rows" VALUES('nested',15,'call_inner','{"call":"2ecb43a76a61127d4fa0df9e","attempt":"0d6ccaf20939605830fb573d","subject":"progress","data":{"event":"usage","requests":1,"input_tokens":0,"output_tokens":0}}',NULL);
INSERT INTO "skills_di_rows" VALUES('nested',16,'model_requests','{"model":"scripted","agent":"billing","time":"2026-12-31T12:32:52.267309+00:00","duration":5.583300026046345e-05,"input_tokens":0,"output_tokens":0,"cached_tokens":0,"reasoning_tokens":0,"cache_write_tokens":0,"error":null}',NULL);
INSERT INTO "skills_di_rows" VALUES('nested',17,'progress','{"event":"usage","requests":1,"input_tokens":0,"output_tokens":0}',NULL);
INSERT INTO "skills_di_rows" VALUES('nested',18,'call_inner','{"call":"2ecb43a76a61127d4fa0df9e","attempt":"0d6ccaf20939605830fb573d","subject":"progress","data":{"event":"asked","call":"1b499de91dea048f2bf6cdfb","frozen":{"amount":5},"at":"2026-12-31T12:32:52.268370+00:00","seconds":null,"arguments":{"amount":5},"version":"5a5da6c8c4d01764","writes":true,"reason":"","needs_result":false}}',NULL);
INSERT INTO "skills_di_rows" VALUES('reviewed',0,'progress','{"event":"turn"}',NULL);
INSERT INTO "skills_di_rows" VALUES('reviewed',1,'messages','{"role":"user","content":"Refund all three."}',NULL);
INSERT INTO "skills_di_rows" VALUES('reviewed',2,'tools','{"tools":[{"name":"refund","version":"747b843ca16e9d2a"},{"name":"billing","version":"b0be2d7be8a9a4fb"},{"name":"transfer_to_billing","version":"d88a9d3a10cba9f7"}]}',NULL);
INSERT INTO "skills_di_rows" VALUES('reviewed',3,'messages','{"role":"assistant","content":null,"tool_calls":[{"id":"call_1","type":"function","function":{"name":"refund","arguments":"{\"amount\":100}"}},{"id":"call_2","type":"function","function":{"name":"refund","arguments":"{\"amount\":200}"}},{"id":"call_3","type":"function","function":{"name":"refund","arguments":"{\"amount\":300}"}}]}',NULL);
INSERT INTO "skills_di_rows" VALUES('reviewed',4,'tool_calls','{"id":"4d1e0568ff49571d5d31cdc2","call_id":"call_1","tool":"refund","arguments":{"amount":100},"version":"747b843ca16e9d2a"}',NULL);
INSERT INTO "skills_di_rows" VALUES('reviewed',5,'tool_calls','{"id":"d7ba05fdef24e34f6f86ddbb","call_id":"call_2","tool":"refund","arguments":{"amount":200},"version":"747b843ca16e9d2a"}',NULL);
INSERT INTO "skills_di_rows" VALUES('reviewed',6,'tool_calls','{"id":"b78cde698e9fabdf20153984","call_id":"call_3","tool":"refund","arguments":{"amount":300},"version":"747b843ca16e9d2a"}',NULL);
INSERT INTO "skills_di_rows" VALUES('reviewed',7,'model_requests','{"model":"scripted","agent":"desk","time":"2026-12-31T12:32:52.277792+00:00","duration":5.8106000324187335e-05,"input_tokens":0,"output_tokens":0,"cached_tokens":0,"reasoning_tokens":0,"cache_write_tokens":0,"error":null}',NULL);
INSERT INTO "skills_di_rows" VALUES('reviewed',8,'progress','{"event":"usage","requests":1,"input_tokens":0,"output_tokens":0}',NULL);
INSERT INTO "skills_di_rows" VALUES('reviewed',9,'call_review','{"event":"asked","id":"4d1e0568ff49571d5d31cdc2","frozen":{"amount":100},"tool":"refund","arguments":{"amount":100},"version":"747b843ca16e9d2a","why":""}',NULL);
INSERT INTO "skills_di_rows" VALUES('reviewed',10,'messages','{"role":"tool","tool_call_id":"call_1","content":"This call has not run: it waits for review by someone else, which may take a while. Do not make it again. When it has been decided, it will appear again in this conversation with its outcome."}',NULL);
INSERT INTO "skills_di_rows" VALUES('reviewed',11,'call_review','{"event":"asked","id":"d7ba05fdef24e34f6f86ddbb","frozen":{"amount":200},"tool":"refund","arguments":{"amount":200},"version":"747b843ca16e9d2a","why":""}',NULL);
INSERT INTO "skills_di_rows" VALUES('reviewed',12,'messages','{"role":"tool","tool_call_id":"call_2","content":"This call has not run: it waits for review by someone else, which may take a while. Do not make it again. When it has been decided, it will appear again in this conversation with its outcome."}',NULL);
INSERT INTO "skills_di_rows" VALUES('reviewed',13,'call_review','{"event":"asked","id":"b78cde698e9fabdf20153984","frozen":{"amount":300},"tool":"refund","arguments":{"amount":300},"version":"747b843ca16e9d2a","why":""}',NULL);
INSERT INTO "skills_di_rows" VALUES('reviewed',14,'messages','{"role":"tool","tool_call_id":"call_3","content":"This call has not run: it waits for review by someone else, which may take a while. Do not make it again. When it has been decided, it will appear again in this conversation with its outcome."}',NULL);
INSERT INTO "skills_di_rows" VALUES('reviewed',15,'messages','{"role":"assistant","content":"They are with a manager."}',NULL);
INSERT INTO "skills_di_rows" VALUES('reviewed',16,'model_requests','{"model":"scripted","agent":"desk","time":"2026-12-31T12:32:52.286836+00:00","duration":7.212700074887834e-05,"input_tokens":0,"output_tokens":0,"cached_tokens":0,"reasoning_tokens":0,"cache_write_tokens":0,"error":null}',NULL);
INSERT INTO "skills_di_rows" VALUES('reviewed',17,'progress','{"event":"usage","requests":1,"input_tokens":0,"output_tokens":0}',NULL);
INSERT INTO "skills_di_rows" VALUES('reviewed',18,'call_review','{"event":"decided","id":"4d1e0568ff49571d5d31cdc2","status":"approved","reason":"Fine."}',NULL);
INSERT INTO "skills_di_rows" VALUES('reviewed',19,'progress','{"event":"turn"}',NULL);
INSERT INTO "skills_di_rows" VALUES('reviewed',20,'messages','{"role":"user","content":"[A call that was waiting for review has been decided. Tell me the outcome.]"}',NULL);
INSERT INTO "skills_di_rows" VALUES('reviewed',21,'messages','{"role":"assistant","content":null,"tool_calls":[{"id":"call_dc606fdb57a0bcb0155a73d0","type":"function","function":{"name":"refund","arguments":"{\"amount\":100}"}}]}',NULL);
INSERT INTO "skills_di_rows" VALUES('reviewed',22,'tool_calls','{"id":"4d1e0568ff49571d5d31cdc2-decided","call_id":"call_dc606fdb57a0bcb0155a73d0","tool":"refund","arguments":{"amount":100},"version":"747b843ca16e9d2a"}',NULL);
INSERT INTO "skills_di_rows" VALUES('reviewed',23,'call_review','{"event":"called","id":"4d1e0568ff49571d5d31cdc2","call":"4d1e0568ff49571d5d31cdc2-decided","after":2}',NULL);
INSERT INTO "skills_di_rows" VALUES('reviewed',24,'progress','{"event":"started","call":"4d1e0568ff49571d5d31cdc2-decided"}',NULL);
INSERT INTO "skills_di_rows" VALUES('reviewed',25,'messages','{"role":"tool","tool_call_id":"call_dc606fdb57a0bcb0155a73d0","content":"refunded 100 for ann"}',NULL);
INSERT INTO "skills_di_rows" VALUES('reviewed',26,'messages','{"role":"assistant","content":"One went through."}',NULL);
INSERT INTO "skills_di_rows" VALUES('reviewed',27,'model_requests','{"model":"scripted","agent":"desk","time":"2026-12-31T12:32:52.295825+00:00","duration":9.742499969433993e-05,"input_tokens":0,"output_tokens":0,"cached_tokens":0,"reasoning_tokens":0,"cache_write_tokens":0,"error":null}',NULL);
INSERT INTO "skills_di_rows" VALUES('reviewed',28,'progress','{"event":"usage","requests":1,"input_tokens":0,"output_tokens":0}',NULL);
CREATE TABLE skills_di_sessions (
    id TEXT NOT NULL PRIMARY KEY, owner TEXT NOT NULL, owner_hash TEXT NOT NULL, epoch TEXT NOT NULL,
    row_count INTEGER NOT NULL, created TEXT NOT NULL, updated TEXT NOT NULL,
    lease_token TEXT, lease_expires TEXT, stop_token TEXT);
INSERT INTO "skills_di_sessions" VALUES('d18ea2a9e18c0396aec86ed98b7e3ba4:1','{"org":"north","user":"ann"}','d18ea2a9e18c0396aec86ed98b7e3ba4509951c1342d98e8cf3aed108a61efcb','eaa2fbd9d9fd73be078d611a10ba0c54',7,'2026-12-31 12:32:52.109908+00:00','2026-12-31 12:32:52.114335+00:00',NULL,NULL,NULL);
INSERT INTO "skills_di_sessions" VALUES('rewound','{"org":"north","user":"ann"}','d18ea2a9e18c0396aec86ed98b7e3ba4509951c1342d98e8cf3aed108a61efcb','c947a68d18c82663255956c996c8b960',12,'2026-12-31 12:32:52.123473+00:00','2026-12-31 12:32:52.133262+00:00',NULL,NULL,NULL);
INSERT INTO "skills_di_sessions" VALUES('long','{"org":"north","user":"ann"}','d18ea2a9e18c0396aec86ed98b7e3ba4509951c1342d98e8cf3aed108a61efcb','f8f7470d32a810a9c7090b650f992765',43,'2026-12-31 12:32:52.141000+00:00','2026-12-31 12:32:52.160552+00:00',NULL,NULL,NULL);
INSERT INTO "skills_di_sessions" VALUES('failed','{"org":"north","user":"ann"}','d18ea2a9e18c0396aec86ed98b7e3ba4509951c1342d98e8cf3aed108a61efcb','eff07a89ed528d6cff29ce647b101358',5,'2026-12-31 12:32:52.170306+00:00','2026-12-31 12:32:52.230908+00:00',NULL,NULL,NULL);
INSERT INTO "skills_di_sessions" VALUES('handed','{"org":"north","user":"ann"}','d18ea2a9e18c0396aec86ed98b7e3ba4509951c1342d98e8cf3aed108a61efcb','b61834d7ce5e08ffcfe94a18436af5e0',14,'2026-12-31 12:32:52.240018+00:00','2026-12-31 12:32:52.246752+00:00',NULL,NULL,NULL);
INSERT INTO "skills_di_sessions" VALUES('nested','{"org":"north","user":"ann"}','d18ea2a9e18c0396aec86ed98b7e3ba4509951c1342d98e8cf3aed108a61efcb','df3e982d4fad61a917751644eaea7b42',19,'2026-12-31 12:32:52.260126+00:00','2026-12-31 12:32:52.268534+00:00',NULL,NULL,NULL);
INSERT INTO "skills_di_sessions" VALUES('reviewed','{"org":"north","user":"ann"}','d18ea2a9e18c0396aec86ed98b7e3ba4509951c1342d98e8cf3aed108a61efcb','d2f50bf884a0c5584f38c9b297ee7a14',29,'2026-12-31 12:32:52.275288+00:00','2026-12-31 12:32:52.296103+00:00',NULL,NULL,NULL);
CREATE TABLE skills_di_versions (
    id INTEGER NOT NULL PRIMARY KEY, tool TEXT NOT NULL, version TEXT NOT NULL, definition TEXT NOT NULL);
INSERT INTO "skills_di_versions" VALUES(1,'refund','747b843ca16e9d2a','{"name":"refund","description":"Refund an order.","parameters":{"properties":{"amount":{"type":"integer"}},"required":["amount"],"type":"object","additionalProperties":false}}');
INSERT INTO "skills_di_versions" VALUES(2,'billing','b0be2d7be8a9a4fb','{"name":"billing","description":"Ask about invoices.","parameters":{"properties":{"question":{"type":"string"}},"required":["question"],"type":"object","additionalProperties":false}}');
INSERT INTO "skills_di_versions" VALUES(3,'transfer_to_billing','d88a9d3a10cba9f7','{"name":"transfer_to_billing","description":"Hand the conversation to the billing agent.","parameters":{"properties":{},"type":"object","additionalProperties":false}}');
INSERT INTO "skills_di_versions" VALUES(4,'pay','5a5da6c8c4d01764','{"name":"pay","description":"Pay an invoice.","parameters":{"properties":{"amount":{"type":"integer"}},"required":["amount"],"type":"object","additionalProperties":false}}');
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
