-- Made by tests/stores/make_fixture.py, with a scripted model.
CREATE TABLE public.skills_di_checkpoints (
    session_id text NOT NULL,
    "position" integer NOT NULL,
    state text NOT NULL
);
CREATE TABLE public.skills_di_files (
    session_id text NOT NULL,
    id text NOT NULL,
    data bytea NOT NULL
);
CREATE TABLE public.skills_di_format (
    version integer NOT NULL
);
CREATE TABLE public.skills_di_logs (
    id bigint NOT NULL,
    "time" timestamp with time zone NOT NULL,
    tool text NOT NULL,
    version text NOT NULL,
    call_id text NOT NULL,
    session_id text,
    arguments text NOT NULL,
    sources text NOT NULL,
    output text,
    error text,
    duration double precision NOT NULL
);
CREATE SEQUENCE public.skills_di_logs_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.skills_di_logs_id_seq OWNED BY public.skills_di_logs.id;
CREATE TABLE public.skills_di_reviews (
    number bigint NOT NULL,
    id text NOT NULL,
    session_id text NOT NULL,
    owner text NOT NULL,
    owner_hash text NOT NULL,
    group_hash text NOT NULL,
    tool text NOT NULL,
    version text NOT NULL,
    arguments text NOT NULL,
    why text NOT NULL,
    asked_at timestamp with time zone NOT NULL,
    expires timestamp with time zone,
    status text NOT NULL,
    decided_by text,
    decided_at timestamp with time zone,
    reason text NOT NULL,
    receipt text
);
CREATE SEQUENCE public.skills_di_reviews_number_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.skills_di_reviews_number_seq OWNED BY public.skills_di_reviews.number;
CREATE TABLE public.skills_di_revisions (
    number integer NOT NULL
);
CREATE TABLE public.skills_di_rows (
    session_id text NOT NULL,
    "position" integer NOT NULL,
    subject text NOT NULL,
    data text NOT NULL,
    receipt text
);
CREATE TABLE public.skills_di_sessions (
    id text NOT NULL,
    owner text NOT NULL,
    owner_hash text NOT NULL,
    epoch text NOT NULL,
    row_count integer NOT NULL,
    created timestamp with time zone NOT NULL,
    updated timestamp with time zone NOT NULL,
    lease_token text,
    lease_expires timestamp with time zone,
    stop_token text
);
CREATE TABLE public.skills_di_versions (
    id bigint NOT NULL,
    tool text NOT NULL,
    version text NOT NULL,
    definition text NOT NULL
);
CREATE SEQUENCE public.skills_di_versions_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.skills_di_versions_id_seq OWNED BY public.skills_di_versions.id;
ALTER TABLE ONLY public.skills_di_logs ALTER COLUMN id SET DEFAULT nextval('public.skills_di_logs_id_seq'::regclass);
ALTER TABLE ONLY public.skills_di_reviews ALTER COLUMN number SET DEFAULT nextval('public.skills_di_reviews_number_seq'::regclass);
ALTER TABLE ONLY public.skills_di_versions ALTER COLUMN id SET DEFAULT nextval('public.skills_di_versions_id_seq'::regclass);
INSERT INTO public.skills_di_checkpoints VALUES ('extras', 2, '{"seen":2}');
INSERT INTO public.skills_di_files VALUES ('extras', 'logo', '\x000102030405060708090a0b0c0d0e0f101112131415161718191a1b1c1d1e1f202122232425262728292a2b2c2d2e2f303132333435363738393a3b3c3d3e3f404142434445464748494a4b4c4d4e4f505152535455565758595a5b5c5d5e5f606162636465666768696a6b6c6d6e6f707172737475767778797a7b7c7d7e7f808182838485868788898a8b8c8d8e8f909192939495969798999a9b9c9d9e9fa0a1a2a3a4a5a6a7a8a9aaabacadaeafb0b1b2b3b4b5b6b7b8b9babbbcbdbebfc0c1c2c3c4c5c6c7c8c9cacbcccdcecfd0d1d2d3d4d5d6d7d8d9dadbdcdddedfe0e1e2e3e4e5e6e7e8e9eaebecedeeeff0f1f2f3f4f5f6f7f8f9fafbfcfdfeff');
INSERT INTO public.skills_di_format VALUES (1);
INSERT INTO public.skills_di_logs VALUES (1, '2026-12-25 12:19:29.398576+00', 'choose', 'a272f8fac9ed62dd', '71bc3e1c03c5fc7f2aaf12ae', 'kept', '{"name":"south"}', '{"name":"model"}', 'chosen', NULL, 0.005058576000010362);
INSERT INTO public.skills_di_reviews VALUES (1, 'waiting', 'extras', '{"user":"ann"}', '574747fc19acac80e835cb1f1a4790662bf79bcf80f079ccd5c7e70e9686d86b', '58254b0e26919029350797476450b63bbcceb64c4539de20ef5d490f18a13cba', 'refund', 'v1', '{"amount":900,"note":"a�0000b �d83d"}', 'It is large.', '2026-03-01 12:00:00.123456+00', NULL, 'waiting', NULL, NULL, '', NULL);
INSERT INTO public.skills_di_reviews VALUES (2, 'approved', 'extras', '{"user":"ann"}', '574747fc19acac80e835cb1f1a4790662bf79bcf80f079ccd5c7e70e9686d86b', '58254b0e26919029350797476450b63bbcceb64c4539de20ef5d490f18a13cba', 'refund', 'v1', '{"amount":900,"note":"a�0000b �d83d"}', 'It is large.', '2026-03-01 12:00:00.123456+00', NULL, 'approved', '{"user":"bob"}', '2026-12-25 12:19:29.489889+00', 'Fine.', '6b2e5f5142817f46cae7c7ae3229');
INSERT INTO public.skills_di_revisions VALUES (1);
INSERT INTO public.skills_di_rows VALUES ('kept', 0, 'table', '{"name":"visits","rows":[{"day":"2026-05-04","where":"north"}]}', '6b2e5f51593e73018e3cb25f603c');
INSERT INTO public.skills_di_rows VALUES ('kept', 1, 'config', '{"temperature":0.25}', '6b2e5f51909e1d2c4115d34c4ad1');
INSERT INTO public.skills_di_rows VALUES ('kept', 2, 'progress', '{"event":"turn"}', NULL);
INSERT INTO public.skills_di_rows VALUES ('kept', 3, 'messages', '{"role":"user","content":"Grüße 😀, NUL �0000, half �d83d. Use the south clinic."}', '6b2e5f51ea311372d972bae16287');
INSERT INTO public.skills_di_rows VALUES ('kept', 4, 'tools', '{"tools":[{"name":"choose","version":"a272f8fac9ed62dd"},{"name":"chosen","version":"49a617ea12c2d327"},{"name":"book","version":"9246f72dea5549a4"}]}', '6b2e5f51a59992df6b2e01bec716');
INSERT INTO public.skills_di_rows VALUES ('kept', 5, 'messages', '{"role":"assistant","content":null,"tool_calls":[{"id":"call_1","type":"function","function":{"name":"choose","arguments":"{\"name\":\"south\"}"}}]}', NULL);
INSERT INTO public.skills_di_rows VALUES ('kept', 6, 'tool_calls', '{"id":"71bc3e1c03c5fc7f2aaf12ae","call_id":"call_1","tool":"choose","arguments":{"name":"south"},"version":"a272f8fac9ed62dd"}', NULL);
INSERT INTO public.skills_di_rows VALUES ('kept', 7, 'progress', '{"event":"usage","requests":1,"input_tokens":0,"output_tokens":0}', '6b2e5f51912c06c9f26585f113e5');
INSERT INTO public.skills_di_rows VALUES ('kept', 8, 'progress', '{"event":"started","call":"71bc3e1c03c5fc7f2aaf12ae"}', '6b2e5f51c8bc48df57623f7fa2a9');
INSERT INTO public.skills_di_rows VALUES ('kept', 9, 'progress', '{"event":"set","name":"clinic","value":"south"}', NULL);
INSERT INTO public.skills_di_rows VALUES ('kept', 10, 'messages', '{"role":"tool","tool_call_id":"call_1","content":"chosen"}', '6b2e5f51aede3955c7edfb690da3');
INSERT INTO public.skills_di_rows VALUES ('kept', 11, 'messages', '{"role":"assistant","content":"South it is."}', NULL);
INSERT INTO public.skills_di_rows VALUES ('kept', 12, 'progress', '{"event":"usage","requests":1,"input_tokens":0,"output_tokens":0}', '6b2e5f51ac54b1fcf4a00699a57e');
INSERT INTO public.skills_di_rows VALUES ('kept', 13, 'progress', '{"event":"turn"}', NULL);
INSERT INTO public.skills_di_rows VALUES ('kept', 14, 'messages', '{"role":"user","content":"Book 1 March."}', '6b2e5f519602b45e276b3bd0243b');
INSERT INTO public.skills_di_rows VALUES ('kept', 15, 'messages', '{"role":"assistant","content":null,"tool_calls":[{"id":"call_2","type":"function","function":{"name":"book","arguments":"{\"day\":\"2027-03-01\"}"}}]}', NULL);
INSERT INTO public.skills_di_rows VALUES ('kept', 16, 'tool_calls', '{"id":"2ad32d2c9b3908ba8efcca0d","call_id":"call_2","tool":"book","arguments":{"day":"2027-03-01"},"version":"9246f72dea5549a4"}', NULL);
INSERT INTO public.skills_di_rows VALUES ('kept', 17, 'progress', '{"event":"usage","requests":1,"input_tokens":0,"output_tokens":0}', '6b2e5f51637b24086ae1477a498a');
INSERT INTO public.skills_di_rows VALUES ('kept', 18, 'progress', '{"event":"asked","call":"2ad32d2c9b3908ba8efcca0d","frozen":{"day":"2027-03-01","where":"south"},"arguments":{"day":"2027-03-01","where":"south"},"version":"9246f72dea5549a4","writes":true,"reason":"","needs_result":false}', '6b2e5f515188d61f7c2d42257bdf');
INSERT INTO public.skills_di_rows VALUES ('extras', 0, 'messages', '{"content":"a"}', NULL);
INSERT INTO public.skills_di_rows VALUES ('extras', 1, 'messages', '{"content":"b"}', NULL);
INSERT INTO public.skills_di_rows VALUES ('extras', 2, 'messages', '{"content":"c"}', '6b2e5f51adbbc9c16a6f0148c2d6');
INSERT INTO public.skills_di_sessions VALUES ('kept', '{"patient":42}', '0a43a0723c0c9be8613f7522427645818fc827bf190acfa751187be84d279d86', '0e2eee4acc280f3915211503636ebc12', 19, '2026-12-25 12:19:29.365287+00', '2026-12-25 12:19:29.425642+00', NULL, NULL, NULL);
INSERT INTO public.skills_di_sessions VALUES ('extras', '{"user":"ann"}', '574747fc19acac80e835cb1f1a4790662bf79bcf80f079ccd5c7e70e9686d86b', '631ac70ef00ca535f60d805712d40852', 3, '2026-12-25 12:19:29.465188+00', '2026-12-25 12:19:29.492486+00', NULL, NULL, NULL);
INSERT INTO public.skills_di_versions VALUES (1, 'choose', 'a272f8fac9ed62dd', '{"name":"choose","description":"Choose a clinic.","parameters":{"properties":{"name":{"type":"string"}},"required":["name"],"type":"object","additionalProperties":false}}');
INSERT INTO public.skills_di_versions VALUES (2, 'chosen', '49a617ea12c2d327', '{"name":"chosen","description":"Name the chosen clinic.","parameters":{"properties":{},"type":"object","additionalProperties":false}}');
INSERT INTO public.skills_di_versions VALUES (3, 'book', '9246f72dea5549a4', '{"name":"book","description":"Book a visit.","parameters":{"properties":{"day":{"format":"date","type":"string"},"where":{"type":"string"}},"required":["day"],"type":"object","additionalProperties":false}}');
SELECT pg_catalog.setval('public.skills_di_logs_id_seq', 1, true);
SELECT pg_catalog.setval('public.skills_di_reviews_number_seq', 2, true);
SELECT pg_catalog.setval('public.skills_di_versions_id_seq', 4, true);
ALTER TABLE ONLY public.skills_di_checkpoints
    ADD CONSTRAINT skills_di_checkpoints_pkey PRIMARY KEY (session_id);
ALTER TABLE ONLY public.skills_di_files
    ADD CONSTRAINT skills_di_files_pkey PRIMARY KEY (session_id, id);
ALTER TABLE ONLY public.skills_di_logs
    ADD CONSTRAINT skills_di_logs_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.skills_di_reviews
    ADD CONSTRAINT skills_di_reviews_pkey PRIMARY KEY (number);
ALTER TABLE ONLY public.skills_di_revisions
    ADD CONSTRAINT skills_di_revisions_pkey PRIMARY KEY (number);
ALTER TABLE ONLY public.skills_di_rows
    ADD CONSTRAINT skills_di_rows_pkey PRIMARY KEY (session_id, "position");
ALTER TABLE ONLY public.skills_di_sessions
    ADD CONSTRAINT skills_di_sessions_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.skills_di_versions
    ADD CONSTRAINT skills_di_versions_pkey PRIMARY KEY (id);
CREATE INDEX skills_di_logs_by_session ON public.skills_di_logs USING btree (session_id);
CREATE INDEX skills_di_logs_by_time ON public.skills_di_logs USING btree ("time");
CREATE INDEX skills_di_logs_by_tool ON public.skills_di_logs USING btree (tool, "time");
CREATE UNIQUE INDEX skills_di_reviews_by_id ON public.skills_di_reviews USING btree (id);
CREATE INDEX skills_di_reviews_by_session ON public.skills_di_reviews USING btree (session_id);
CREATE INDEX skills_di_reviews_waiting ON public.skills_di_reviews USING btree (group_hash, asked_at, number) WHERE (status = 'waiting'::text);
CREATE UNIQUE INDEX skills_di_rows_by_receipt ON public.skills_di_rows USING btree (receipt) WHERE (receipt IS NOT NULL);
CREATE INDEX skills_di_rows_by_subject ON public.skills_di_rows USING btree (session_id, subject, (("position" + 0)));
CREATE INDEX skills_di_sessions_by_change ON public.skills_di_sessions USING btree (owner_hash, updated DESC, id);
CREATE INDEX skills_di_sessions_by_owner ON public.skills_di_sessions USING btree (owner_hash);
CREATE UNIQUE INDEX skills_di_versions_by_tool ON public.skills_di_versions USING btree (tool, version);
ALTER TABLE ONLY public.skills_di_checkpoints
    ADD CONSTRAINT skills_di_checkpoints_session_id_fkey FOREIGN KEY (session_id) REFERENCES public.skills_di_sessions(id) ON DELETE CASCADE;
ALTER TABLE ONLY public.skills_di_files
    ADD CONSTRAINT skills_di_files_session_id_fkey FOREIGN KEY (session_id) REFERENCES public.skills_di_sessions(id) ON DELETE CASCADE;
ALTER TABLE ONLY public.skills_di_reviews
    ADD CONSTRAINT skills_di_reviews_session_id_fkey FOREIGN KEY (session_id) REFERENCES public.skills_di_sessions(id) ON DELETE CASCADE;
