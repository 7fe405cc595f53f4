-- Made by tests/stores/make_fixture.py, with a scripted model.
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
CREATE TABLE public.skills_di_rows (
    session_id text NOT NULL,
    "position" integer NOT NULL,
    subject text NOT NULL,
    data text NOT NULL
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
    lease_expires timestamp with time zone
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
ALTER TABLE ONLY public.skills_di_versions ALTER COLUMN id SET DEFAULT nextval('public.skills_di_versions_id_seq'::regclass);
INSERT INTO public.skills_di_format VALUES (1);
INSERT INTO public.skills_di_logs VALUES (1, '2026-12-25 03:45:43.703815+00', 'choose', 'a272f8fac9ed62dd', '1329593c9c83c3d0024e9706', 'kept', '{"name":"south"}', '{"name":"model"}', 'chosen', NULL, 0.0075198670001555);
INSERT INTO public.skills_di_rows VALUES ('kept', 0, 'table', '{"name":"visits","rows":[{"day":"2026-05-04","where":"north"}]}');
INSERT INTO public.skills_di_rows VALUES ('kept', 1, 'config', '{"temperature":0.25}');
INSERT INTO public.skills_di_rows VALUES ('kept', 2, 'progress', '{"event":"turn"}');
INSERT INTO public.skills_di_rows VALUES ('kept', 3, 'messages', '{"role":"user","content":"Grüße 😀, NUL �0000, half �d83d. Use the south clinic."}');
INSERT INTO public.skills_di_rows VALUES ('kept', 4, 'tools', '{"tools":[{"name":"choose","version":"a272f8fac9ed62dd"},{"name":"chosen","version":"49a617ea12c2d327"},{"name":"book","version":"9246f72dea5549a4"}]}');
INSERT INTO public.skills_di_rows VALUES ('kept', 5, 'messages', '{"role":"assistant","content":null,"tool_calls":[{"id":"call_1","type":"function","function":{"name":"choose","arguments":"{\"name\":\"south\"}"}}]}');
INSERT INTO public.skills_di_rows VALUES ('kept', 6, 'tool_calls', '{"id":"1329593c9c83c3d0024e9706","call_id":"call_1","tool":"choose","arguments":{"name":"south"},"version":"a272f8fac9ed62dd"}');
INSERT INTO public.skills_di_rows VALUES ('kept', 7, 'progress', '{"event":"usage","requests":1,"input_tokens":0,"output_tokens":0}');
INSERT INTO public.skills_di_rows VALUES ('kept', 8, 'progress', '{"event":"started","call":"1329593c9c83c3d0024e9706"}');
INSERT INTO public.skills_di_rows VALUES ('kept', 9, 'progress', '{"event":"set","name":"clinic","value":"south"}');
INSERT INTO public.skills_di_rows VALUES ('kept', 10, 'messages', '{"role":"tool","tool_call_id":"call_1","content":"chosen"}');
INSERT INTO public.skills_di_rows VALUES ('kept', 11, 'messages', '{"role":"assistant","content":"South it is."}');
INSERT INTO public.skills_di_rows VALUES ('kept', 12, 'progress', '{"event":"usage","requests":1,"input_tokens":0,"output_tokens":0}');
INSERT INTO public.skills_di_rows VALUES ('kept', 13, 'progress', '{"event":"turn"}');
INSERT INTO public.skills_di_rows VALUES ('kept', 14, 'messages', '{"role":"user","content":"Book 1 March."}');
INSERT INTO public.skills_di_rows VALUES ('kept', 15, 'messages', '{"role":"assistant","content":null,"tool_calls":[{"id":"call_2","type":"function","function":{"name":"book","arguments":"{\"day\":\"2027-03-01\"}"}}]}');
INSERT INTO public.skills_di_rows VALUES ('kept', 16, 'tool_calls', '{"id":"d1d712c00e1adeaa1011fe32","call_id":"call_2","tool":"book","arguments":{"day":"2027-03-01"},"version":"9246f72dea5549a4"}');
INSERT INTO public.skills_di_rows VALUES ('kept', 17, 'progress', '{"event":"usage","requests":1,"input_tokens":0,"output_tokens":0}');
INSERT INTO public.skills_di_rows VALUES ('kept', 18, 'progress', '{"event":"asked","call":"d1d712c00e1adeaa1011fe32","frozen":{"day":"2027-03-01","where":"south"},"arguments":{"day":"2027-03-01","where":"south"},"version":"9246f72dea5549a4","writes":true,"reason":"","needs_result":false}');
INSERT INTO public.skills_di_sessions VALUES ('kept', '{"patient":42}', '0a43a0723c0c9be8613f7522427645818fc827bf190acfa751187be84d279d86', '9efbce57f2a175e689efad114c3ceb3d', 19, '2026-12-25 03:45:43.590295+00', '2026-12-25 03:45:43.801594+00', NULL, NULL);
INSERT INTO public.skills_di_versions VALUES (1, 'choose', 'a272f8fac9ed62dd', '{"name":"choose","description":"Choose a clinic.","parameters":{"properties":{"name":{"type":"string"}},"required":["name"],"type":"object","additionalProperties":false}}');
INSERT INTO public.skills_di_versions VALUES (2, 'chosen', '49a617ea12c2d327', '{"name":"chosen","description":"Name the chosen clinic.","parameters":{"properties":{},"type":"object","additionalProperties":false}}');
INSERT INTO public.skills_di_versions VALUES (3, 'book', '9246f72dea5549a4', '{"name":"book","description":"Book a visit.","parameters":{"properties":{"day":{"format":"date","type":"string"},"where":{"type":"string"}},"required":["day"],"type":"object","additionalProperties":false}}');
SELECT pg_catalog.setval('public.skills_di_logs_id_seq', 1, true);
SELECT pg_catalog.setval('public.skills_di_versions_id_seq', 4, true);
ALTER TABLE ONLY public.skills_di_logs
    ADD CONSTRAINT skills_di_logs_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.skills_di_rows
    ADD CONSTRAINT skills_di_rows_pkey PRIMARY KEY (session_id, "position");
ALTER TABLE ONLY public.skills_di_sessions
    ADD CONSTRAINT skills_di_sessions_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.skills_di_versions
    ADD CONSTRAINT skills_di_versions_pkey PRIMARY KEY (id);
CREATE INDEX skills_di_logs_by_session ON public.skills_di_logs USING btree (session_id);
CREATE INDEX skills_di_logs_by_time ON public.skills_di_logs USING btree ("time");
CREATE INDEX skills_di_logs_by_tool ON public.skills_di_logs USING btree (tool, "time");
CREATE INDEX skills_di_sessions_by_owner ON public.skills_di_sessions USING btree (owner_hash);
CREATE UNIQUE INDEX skills_di_versions_by_tool ON public.skills_di_versions USING btree (tool, version);
