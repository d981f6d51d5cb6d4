-- A store as replylane 0.1.0 wrote it, stopped with work of each kind under way. Never edit it.
CREATE TABLE audit (
    id bigint NOT NULL,
    body text NOT NULL COLLATE pg_catalog."C"
);
CREATE TABLE cursors (
    account text NOT NULL COLLATE pg_catalog."C",
    conversation text NOT NULL COLLATE pg_catalog."C",
    "position" bigint NOT NULL,
    at double precision NOT NULL
);
CREATE TABLE hosts (
    id text NOT NULL COLLATE pg_catalog."C",
    expires double precision NOT NULL,
    commits bigint NOT NULL,
    takes_work bigint NOT NULL
);
CREATE TABLE inbox (
    id bigint NOT NULL,
    event text NOT NULL COLLATE pg_catalog."C",
    queue text NOT NULL COLLATE pg_catalog."C",
    phase text NOT NULL COLLATE pg_catalog."C",
    starts bigint NOT NULL,
    strikes bigint NOT NULL,
    job text COLLATE pg_catalog."C",
    CONSTRAINT inbox_check CHECK (((job IS NULL) = (phase = 'done'::text))),
    CONSTRAINT inbox_phase_check CHECK ((phase = ANY (ARRAY['intake'::text, 'turn'::text, 'command'::text, 'held'::text, 'done'::text])))
);
CREATE TABLE leases (
    name text NOT NULL COLLATE pg_catalog."C",
    host text NOT NULL COLLATE pg_catalog."C"
);
CREATE TABLE outbox (
    id bigint NOT NULL,
    queue text NOT NULL COLLATE pg_catalog."C",
    state text NOT NULL COLLATE pg_catalog."C",
    since double precision NOT NULL,
    letter text NOT NULL COLLATE pg_catalog."C",
    CONSTRAINT outbox_state_check CHECK ((state = ANY (ARRAY['queued'::text, 'held'::text, 'preview'::text])))
);
CREATE TABLE pairing_requests (
    channel text NOT NULL COLLATE pg_catalog."C",
    account_id text NOT NULL COLLATE pg_catalog."C",
    sender_id text NOT NULL COLLATE pg_catalog."C",
    code text NOT NULL COLLATE pg_catalog."C",
    state text NOT NULL COLLATE pg_catalog."C",
    expires double precision NOT NULL,
    body text NOT NULL COLLATE pg_catalog."C",
    CONSTRAINT pairing_requests_state_check CHECK ((state = ANY (ARRAY['new'::text, 'pending'::text, 'denied'::text])))
);
CREATE TABLE people (
    channel text NOT NULL COLLATE pg_catalog."C",
    account_id text NOT NULL COLLATE pg_catalog."C",
    sender_id text NOT NULL COLLATE pg_catalog."C",
    standing text NOT NULL COLLATE pg_catalog."C",
    body text NOT NULL COLLATE pg_catalog."C",
    CONSTRAINT people_standing_check CHECK ((standing = ANY (ARRAY['approved'::text, 'owner'::text, 'blocked'::text])))
);
CREATE TABLE progress (
    id bigint NOT NULL,
    progress text NOT NULL COLLATE pg_catalog."C"
);
CREATE TABLE schedules (
    id text NOT NULL COLLATE pg_catalog."C",
    creator text NOT NULL COLLATE pg_catalog."C",
    version bigint NOT NULL,
    is_running bigint NOT NULL,
    due double precision,
    body text NOT NULL COLLATE pg_catalog."C"
);
CREATE TABLE schema_version (
    version bigint
);
CREATE TABLE sessions (
    id text NOT NULL COLLATE pg_catalog."C",
    key text NOT NULL COLLATE pg_catalog."C",
    is_current bigint NOT NULL,
    updated double precision NOT NULL,
    window_start bigint NOT NULL,
    body text NOT NULL COLLATE pg_catalog."C"
);
CREATE TABLE signals (
    topic text NOT NULL COLLATE pg_catalog."C",
    body text NOT NULL COLLATE pg_catalog."C"
);
CREATE TABLE skill_events (
    sequence bigint NOT NULL,
    id text NOT NULL COLLATE pg_catalog."C",
    proposal_id text NOT NULL COLLATE pg_catalog."C",
    event text NOT NULL COLLATE pg_catalog."C"
);
CREATE TABLE skill_lock (
    id bigint NOT NULL
);
CREATE TABLE skill_news (
    id bigint NOT NULL,
    news text NOT NULL COLLATE pg_catalog."C"
);
CREATE TABLE skill_proposals (
    id text NOT NULL COLLATE pg_catalog."C",
    name text NOT NULL COLLATE pg_catalog."C",
    status text NOT NULL COLLATE pg_catalog."C",
    revision bigint NOT NULL,
    base text NOT NULL COLLATE pg_catalog."C",
    created double precision NOT NULL,
    summary text NOT NULL COLLATE pg_catalog."C",
    contents text NOT NULL COLLATE pg_catalog."C",
    evaluations text NOT NULL COLLATE pg_catalog."C",
    CONSTRAINT skill_proposals_status_check CHECK ((status = ANY (ARRAY['pending'::text, 'applied'::text, 'rejected'::text, 'quarantined'::text, 'stale'::text])))
);
CREATE TABLE skills (
    name text NOT NULL COLLATE pg_catalog."C",
    tree text NOT NULL COLLATE pg_catalog."C",
    summary text NOT NULL COLLATE pg_catalog."C",
    bundle text NOT NULL COLLATE pg_catalog."C"
);
CREATE TABLE state (
    scope text NOT NULL COLLATE pg_catalog."C",
    key text NOT NULL COLLATE pg_catalog."C",
    expires double precision,
    value text NOT NULL COLLATE pg_catalog."C"
);
CREATE TABLE steps (
    job_id bigint NOT NULL,
    seq bigint NOT NULL,
    message text NOT NULL COLLATE pg_catalog."C"
);
CREATE TABLE subagents (
    id text NOT NULL COLLATE pg_catalog."C",
    ancestors text NOT NULL COLLATE pg_catalog."C",
    requester_session text NOT NULL COLLATE pg_catalog."C",
    chat text NOT NULL COLLATE pg_catalog."C",
    sender text NOT NULL COLLATE pg_catalog."C",
    body text NOT NULL COLLATE pg_catalog."C"
);
CREATE TABLE tickets (
    digest text NOT NULL COLLATE pg_catalog."C",
    expires double precision NOT NULL,
    used_by text COLLATE pg_catalog."C",
    body text NOT NULL COLLATE pg_catalog."C"
);
CREATE TABLE traces (
    id bigint NOT NULL,
    conversation text NOT NULL COLLATE pg_catalog."C",
    sender text NOT NULL COLLATE pg_catalog."C",
    steps text NOT NULL COLLATE pg_catalog."C"
);
CREATE TABLE transcript (
    session_id text NOT NULL COLLATE pg_catalog."C",
    seq bigint NOT NULL,
    at double precision NOT NULL,
    message text NOT NULL COLLATE pg_catalog."C"
);
CREATE TABLE usage (
    sender text NOT NULL COLLATE pg_catalog."C",
    day text NOT NULL COLLATE pg_catalog."C",
    model text NOT NULL COLLATE pg_catalog."C",
    writer bigint NOT NULL,
    calls bigint NOT NULL,
    input bigint NOT NULL,
    output bigint NOT NULL,
    cache_read bigint NOT NULL
);
INSERT INTO inbox VALUES (63211099675663552, 'telegram:default:7000000001:6:2', 'telegram:default:6', 'done', 1, 1, NULL);
INSERT INTO inbox VALUES (63211099725132552, 'telegram:default:7000000001:11:3', 'telegram:default:11', 'held', 0, 0, '{"id":63211099725132552,"queue":"telegram:default:11","message":{"conversation":{"channel":"telegram","account_id":"default","chat_id":"11"},"sender":{"id":"11","name":"User 11"},"message_id":"3","event_id":"7000000001:11:3","text":"set aside","timestamp":1798900699.0}}');
INSERT INTO inbox VALUES (63211099751551552, 'telegram:default:7000000001:1:5', 'telegram:default:1', 'done', 1, 1, NULL);
INSERT INTO inbox VALUES (63211099831188552, 'telegram:default:7000000001:1:7', 'telegram:default:1', 'done', 1, 1, NULL);
INSERT INTO inbox VALUES (63211103029099552, 'telegram:default:7000000001:9:10', 'telegram:default:9', 'turn', 0, 0, '{"id":63211103029099552,"queue":"telegram:default:9","message":{"conversation":{"channel":"telegram","account_id":"default","chat_id":"9"},"sender":{"id":"9","name":"User 9"},"message_id":"10","event_id":"7000000001:9:10","text":"waiting","timestamp":1798900703.0}}');
INSERT INTO inbox VALUES (63211103029345552, 'telegram:default:7000000001:10:12', 'telegram:default:10', 'done', 1, 0, NULL);
INSERT INTO inbox VALUES (63211103029378552, 'telegram:default:7000000001:7:13', 'telegram:default:7', 'done', 1, 0, NULL);
INSERT INTO inbox VALUES (63211102951850552, 'telegram:default:7000000001:9:9', 'telegram:default:9', 'turn', 0, 0, '{"id":63211102951850552,"queue":"telegram:default:9","message":{"conversation":{"channel":"telegram","account_id":"default","chat_id":"9"},"sender":{"id":"9","name":"User 9"},"message_id":"9","event_id":"7000000001:9:9","text":"running","timestamp":1798900702.0}}');
INSERT INTO inbox VALUES (63211102864769552, 'telegram:default:cron:8daa8ffcc2:0', 'telegram:default:1', 'turn', 0, 0, '{"id":63211102864769552,"queue":"telegram:default:1","message":{"conversation":{"channel":"telegram","account_id":"default","chat_id":"1"},"sender":{"id":"1"},"message_id":"","event_id":"cron:8daa8ffcc2:0","text":"[The job 8daa8ffcc2, scheduled earlier, is due. It is now Saturday 2027-01-02 14:38 UTC. Carry it out now. Your answer is sent to the chat; answer NO_REPLY to send nothing.]\n\ntake the cake out","timestamp":1798900702.8647556},"errand":{"kind":"cron","id":"8daa8ffcc2","agent_id":"main","tools":["message","read","apply_patch","cron","spawn_agent","propose_skill","web_fetch"]},"phase":"turn"}');
INSERT INTO inbox VALUES (63211103029292552, 'telegram:default:7000000001:8:11', 'telegram:default:8', 'intake', 0, 0, '{"id":63211103029292552,"queue":"telegram:default:8","message":{"conversation":{"channel":"telegram","account_id":"default","chat_id":"8"},"sender":{"id":"8","name":"User 8"},"message_id":"11","event_id":"7000000001:8:11","text":"just arrived","timestamp":1798900703.0}}');
INSERT INTO outbox VALUES (63211099701036552, 'telegram:default:6', 'held', 1798900699.7160487, '{"to":{"channel":"telegram","account_id":"default","chat_id":"6"},"payload":{"text":"You said: refused"},"origin":{"trace_id":63211099675663552,"session_key":"agent:main:telegram:default:direct:6","run_id":"63211099675663552","message_id":"2","sender_id":"6","usage":{"input":300,"output":5}},"owes":["keeper.check"],"chunks":[{"text":"You said: refused"}]}');
INSERT INTO outbox VALUES (63211103116404552, 'telegram:default:10', 'queued', 1798900703.116409, '{"to":{"channel":"telegram","account_id":"default","chat_id":"10"},"payload":{"text":"You said: unchecked"},"origin":{"trace_id":63211103029345552,"session_key":"agent:main:telegram:default:direct:10","run_id":"63211103029345552","message_id":"12","sender_id":"10","usage":{"input":301,"output":5}},"owes":["keeper.check"]}');
INSERT INTO outbox VALUES (63211103117003552, 'telegram:default:7', 'queued', 1798900703.1170068, '{"to":{"channel":"telegram","account_id":"default","chat_id":"7"},"payload":{"text":"You said: unsent"},"origin":{"trace_id":63211103029378552,"session_key":"agent:main:telegram:default:direct:7","run_id":"63211103029378552","message_id":"13","sender_id":"7","usage":{"input":300,"output":5}},"owes":["keeper.check"],"chunks":[{"text":"You said: unsent"}]}');
INSERT INTO progress VALUES (63211099701036552, '{"first_tried":1798900699.709582,"reason":"Telegram answered 403: Forbidden: bot was blocked by the user"}');
INSERT INTO progress VALUES (63211103117003552, '{"first_tried":1798900703.8633978,"reason":"not sent: Telegram answered 502: not a Bot API response"}');
INSERT INTO schedules VALUES ('053bb14de1', 'telegram:default:1', 0, 0, 1798904299.8104022, '{"id":"053bb14de1","name":"water the plants","prompt":"water the plants","kind":"every","when":"1h","timezone":"UTC","session":"fresh","creator":{"channel":"telegram","account_id":"default","sender_id":"1"},"conversation":{"channel":"telegram","account_id":"default","chat_id":"1"},"chat_type":"direct","tools":["message","read","apply_patch","cron","spawn_agent","propose_skill","web_fetch"],"created":1798900699.8104022,"due":1798904299.8104022,"version":0,"run_id":null,"disabled_because":null,"failures":0,"undelivered":0,"last_run":null,"last_status":null,"last_error":null}');
INSERT INTO schedules VALUES ('8daa8ffcc2', 'telegram:default:1', 1, 1, NULL, '{"id":"8daa8ffcc2","name":"take the cake out","prompt":"take the cake out","kind":"at","when":"2027-01-02T14:38:22+00:00","timezone":"UTC","session":"main","creator":{"channel":"telegram","account_id":"default","sender_id":"1"},"conversation":{"channel":"telegram","account_id":"default","chat_id":"1"},"chat_type":"direct","tools":["message","read","apply_patch","cron","spawn_agent","propose_skill","web_fetch"],"created":1798900699.8604777,"due":1798900702.8604777,"version":1,"run_id":63211102864769552,"disabled_because":null,"failures":0,"undelivered":0,"last_run":null,"last_status":null,"last_error":null}');
INSERT INTO schema_version VALUES (1);
INSERT INTO schema_version VALUES (2);
INSERT INTO schema_version VALUES (3);
INSERT INTO sessions VALUES ('1a2d6d6522a8b0323', 'agent:main:telegram:default:direct:6', 1, 1798900699.700939, 0, '{"id":"1a2d6d6522a8b0323","key":"agent:main:telegram:default:direct:6","agent_id":"main","started":1798900699.6907606,"updated":1798900699.700939,"last_input":1798900699.7008915,"conversation":{"channel":"telegram","account_id":"default","chat_id":"6"},"message_count":2,"turns":1,"tokens":305}');
INSERT INTO sessions VALUES ('1a2d6d6527c4079b4', 'agent:main:telegram:default:direct:1', 1, 1798900699.8693316, 0, '{"id":"1a2d6d6527c4079b4","key":"agent:main:telegram:default:direct:1","agent_id":"main","started":1798900699.7724912,"updated":1798900699.8693316,"last_input":1798900699.869301,"conversation":{"channel":"telegram","account_id":"default","chat_id":"1"},"message_count":8,"turns":2,"tokens":4381}');
INSERT INTO sessions VALUES ('1a2d6d65f18056c7f', 'agent:main:telegram:default:direct:9', 1, 1798900703.000167, 0, '{"id":"1a2d6d65f18056c7f","key":"agent:main:telegram:default:direct:9","agent_id":"main","started":1798900703.000167,"updated":1798900703.000167,"last_input":1798900703.000167,"conversation":{"channel":"telegram","account_id":"default","chat_id":"9"}}');
INSERT INTO sessions VALUES ('1a2d6d65f74f07f3c', 'agent:main:telegram:default:direct:10', 1, 1798900703.1163309, 0, '{"id":"1a2d6d65f74f07f3c","key":"agent:main:telegram:default:direct:10","agent_id":"main","started":1798900703.0925715,"updated":1798900703.1163309,"last_input":1798900703.1162922,"conversation":{"channel":"telegram","account_id":"default","chat_id":"10"},"message_count":2,"turns":1,"tokens":306}');
INSERT INTO sessions VALUES ('1a2d6d65f7553523f', 'agent:main:telegram:default:direct:7', 1, 1798900703.1169574, 0, '{"id":"1a2d6d65f7553523f","key":"agent:main:telegram:default:direct:7","agent_id":"main","started":1798900703.0936215,"updated":1798900703.1169574,"last_input":1798900703.1169345,"conversation":{"channel":"telegram","account_id":"default","chat_id":"7"},"message_count":2,"turns":1,"tokens":305}');
INSERT INTO traces VALUES (63211099675663552, 'telegram:default:6', '6', '[1798900699.675754,"access","","admitted: open to everyone",null]
[1798900699.6873732,"before_dispatch","keeper","ok",0.08]
[1798900699.700681,"model","simulated","answered (305 tokens)",2.18]
[1798900699.7092867,"before_deliver","keeper.check","ok",0.37]
[1798900699.7160442,"reply","final","held as 63211099701036552: Telegram answered 403: Forbidden: bot was blocked by the user",null]
');
INSERT INTO traces VALUES (63211099725132552, 'telegram:default:11', '11', '[1798900699.7251892,"access","","admitted: open to everyone",null]
[1798900699.7297378,"queue","","held: it was running at each of 3 crashes",null]
[1798900699.7315495,"before_deliver","keeper.check","ok",0.06]
[1798900699.739228,"send","chunk 1 of 1","sent",7.44]
[1798900699.7392724,"reply","final","delivered",null]
');
INSERT INTO traces VALUES (63211099751551552, 'telegram:default:1', '1', '[1798900699.7516117,"access","","admitted: owner",null]
[1798900699.764997,"before_dispatch","keeper","ok",0.09]
[1798900699.7996824,"model","simulated","answered (1042 tokens)",7.53]
[1798900699.8123794,"tool","cron","ok",5.38]
[1798900699.8150651,"model","simulated","answered (1094 tokens)",1.14]
[1798900699.8208225,"before_deliver","keeper.check","ok",1.17]
[1798900699.8243155,"send","chunk 1 of 1","sent",3.27]
[1798900699.8243394,"reply","final","delivered",null]
');
INSERT INTO traces VALUES (63211099831188552, 'telegram:default:1', '1', '[1798900699.831238,"access","","admitted: owner",null]
[1798900699.8431172,"before_dispatch","keeper","ok",0.07]
[1798900699.8583107,"model","simulated","answered (1096 tokens)",6.55]
[1798900699.867132,"tool","cron","ok",7.14]
[1798900699.86916,"model","simulated","answered (1149 tokens)",1.1]
[1798900699.875866,"before_deliver","keeper.check","ok",0.11]
[1798900699.8824375,"send","chunk 1 of 1","sent",6.37]
[1798900699.8825014,"reply","final","delivered",null]
');
INSERT INTO traces VALUES (63211103029099552, 'telegram:default:9', '9', '[1798900703.0291934,"access","","admitted: open to everyone",null]
[1798900703.0624602,"before_dispatch","keeper","ok",0.19]
');
INSERT INTO traces VALUES (63211103029345552, 'telegram:default:10', '10', '[1798900703.0293572,"access","","admitted: open to everyone",null]
[1798900703.0625846,"before_dispatch","keeper","ok",0.22]
[1798900703.1160998,"model","simulated","answered (306 tokens)",23.04]
');
INSERT INTO traces VALUES (63211103029378552, 'telegram:default:7', '7', '[1798900703.0293877,"access","","admitted: open to everyone",null]
[1798900703.0626178,"before_dispatch","keeper","ok",0.22]
[1798900703.1168056,"model","simulated","answered (305 tokens)",22.86]
[1798900703.1407313,"before_deliver","keeper.check","ok",0.06]
[1798900703.1553524,"send","chunk 1 of 1","not sent: Telegram answered 502: not a Bot API response",14.43]
[1798900703.3869722,"send","chunk 1 of 1","not sent: Telegram answered 502: not a Bot API response",9.66]
[1798900703.868414,"send","chunk 1 of 1","not sent: Telegram answered 502: not a Bot API response",5.01]
');
INSERT INTO traces VALUES (63211102864769552, 'telegram:default:1', '1', '[1798900702.9068353,"cron","8daa8ffcc2","began",null]
[1798900704.2525,"model","simulated","aborted",1322.58]
');
INSERT INTO traces VALUES (63211102951850552, 'telegram:default:9', '9', '[1798900702.9519298,"access","","admitted: open to everyone",null]
[1798900702.9801319,"before_dispatch","keeper","ok",0.12]
[1798900704.252012,"model","simulated","aborted",1251.43]
');
INSERT INTO traces VALUES (63211103029292552, 'telegram:default:8', '8', '[1798900703.0293093,"access","","admitted: open to everyone",null]
[1798900704.2526815,"before_dispatch","keeper","interrupted",1190.34]
');
INSERT INTO transcript VALUES ('1a2d6d6522a8b0323', 0, 1798900699.700939, '{"role":"user","content":"refused"}');
INSERT INTO transcript VALUES ('1a2d6d6522a8b0323', 1, 1798900699.700939, '{"role":"assistant","content":"You said: refused"}');
INSERT INTO transcript VALUES ('1a2d6d6527c4079b4', 0, 1798900699.815292, '{"role":"user","content":"hourly"}');
INSERT INTO transcript VALUES ('1a2d6d6527c4079b4', 1, 1798900699.815292, '{"role":"assistant","tool_calls":[{"id":"call_2","name":"cron","arguments":"{\"action\":\"add\",\"every\":\"1h\",\"prompt\":\"water the plants\",\"session\":\"fresh\"}"}]}');
INSERT INTO transcript VALUES ('1a2d6d6527c4079b4', 2, 1798900699.815292, '{"role":"tool","content":"Added 053bb14de1: every 1h, next on Saturday 2027-01-02 15:38 UTC: ''water the plants''\nIt is now Saturday 2027-01-02 14:38 UTC.","tool_call_id":"call_2"}');
INSERT INTO transcript VALUES ('1a2d6d6527c4079b4', 3, 1798900699.815292, '{"role":"assistant","content":"Added."}');
INSERT INTO transcript VALUES ('1a2d6d6527c4079b4', 4, 1798900699.8693316, '{"role":"user","content":"remind me"}');
INSERT INTO transcript VALUES ('1a2d6d6527c4079b4', 5, 1798900699.8693316, '{"role":"assistant","tool_calls":[{"id":"call_5","name":"cron","arguments":"{\"action\":\"add\",\"at\":\"in 3s\",\"prompt\":\"take the cake out\"}"}]}');
INSERT INTO transcript VALUES ('1a2d6d6527c4079b4', 6, 1798900699.8693316, '{"role":"tool","content":"Added 8daa8ffcc2: at 2027-01-02T14:38:22+00:00, next on Saturday 2027-01-02 14:38 UTC: ''take the cake out''\nIt is now Saturday 2027-01-02 14:38 UTC.","tool_call_id":"call_5"}');
INSERT INTO transcript VALUES ('1a2d6d6527c4079b4', 7, 1798900699.8693316, '{"role":"assistant","content":"Added."}');
INSERT INTO transcript VALUES ('1a2d6d65f74f07f3c', 0, 1798900703.1163309, '{"role":"user","content":"unchecked"}');
INSERT INTO transcript VALUES ('1a2d6d65f74f07f3c', 1, 1798900703.1163309, '{"role":"assistant","content":"You said: unchecked"}');
INSERT INTO transcript VALUES ('1a2d6d65f7553523f', 0, 1798900703.1169574, '{"role":"user","content":"unsent"}');
INSERT INTO transcript VALUES ('1a2d6d65f7553523f', 1, 1798900703.1169574, '{"role":"assistant","content":"You said: unsent"}');
INSERT INTO usage VALUES ('telegram:6', '2027-01-02', 'simulated', 552, 1, 300, 5, 0);
INSERT INTO usage VALUES ('telegram:1', '2027-01-02', 'simulated', 552, 4, 4375, 6, 0);
INSERT INTO usage VALUES ('telegram:10', '2027-01-02', 'simulated', 552, 1, 301, 5, 0);
INSERT INTO usage VALUES ('telegram:7', '2027-01-02', 'simulated', 552, 1, 300, 5, 0);
INSERT INTO usage VALUES ('', '2027-01-02', 'simulated', 552, 7, 5276, 21, 0);
ALTER TABLE ONLY audit
    ADD CONSTRAINT audit_pkey PRIMARY KEY (id);
ALTER TABLE ONLY cursors
    ADD CONSTRAINT cursors_pkey PRIMARY KEY (account, conversation);
ALTER TABLE ONLY hosts
    ADD CONSTRAINT hosts_pkey PRIMARY KEY (id);
ALTER TABLE ONLY inbox
    ADD CONSTRAINT inbox_event_key UNIQUE (event);
ALTER TABLE ONLY inbox
    ADD CONSTRAINT inbox_pkey PRIMARY KEY (id);
ALTER TABLE ONLY leases
    ADD CONSTRAINT leases_pkey PRIMARY KEY (name);
ALTER TABLE ONLY outbox
    ADD CONSTRAINT outbox_pkey PRIMARY KEY (id);
ALTER TABLE ONLY pairing_requests
    ADD CONSTRAINT pairing_requests_code_key UNIQUE (code);
ALTER TABLE ONLY pairing_requests
    ADD CONSTRAINT pairing_requests_pkey PRIMARY KEY (channel, account_id, sender_id);
ALTER TABLE ONLY people
    ADD CONSTRAINT people_pkey PRIMARY KEY (channel, account_id, sender_id);
ALTER TABLE ONLY progress
    ADD CONSTRAINT progress_pkey PRIMARY KEY (id);
ALTER TABLE ONLY schedules
    ADD CONSTRAINT schedules_pkey PRIMARY KEY (id);
ALTER TABLE ONLY sessions
    ADD CONSTRAINT sessions_pkey PRIMARY KEY (id);
ALTER TABLE ONLY skill_events
    ADD CONSTRAINT skill_events_id_key UNIQUE (id);
ALTER TABLE ONLY skill_events
    ADD CONSTRAINT skill_events_pkey PRIMARY KEY (sequence);
ALTER TABLE ONLY skill_lock
    ADD CONSTRAINT skill_lock_pkey PRIMARY KEY (id);
ALTER TABLE ONLY skill_news
    ADD CONSTRAINT skill_news_pkey PRIMARY KEY (id);
ALTER TABLE ONLY skill_proposals
    ADD CONSTRAINT skill_proposals_pkey PRIMARY KEY (id);
ALTER TABLE ONLY skills
    ADD CONSTRAINT skills_pkey PRIMARY KEY (name);
ALTER TABLE ONLY state
    ADD CONSTRAINT state_pkey PRIMARY KEY (scope, key);
ALTER TABLE ONLY steps
    ADD CONSTRAINT steps_pkey PRIMARY KEY (job_id, seq);
ALTER TABLE ONLY subagents
    ADD CONSTRAINT subagents_pkey PRIMARY KEY (id);
ALTER TABLE ONLY tickets
    ADD CONSTRAINT tickets_pkey PRIMARY KEY (digest);
ALTER TABLE ONLY traces
    ADD CONSTRAINT traces_pkey PRIMARY KEY (id);
ALTER TABLE ONLY transcript
    ADD CONSTRAINT transcript_pkey PRIMARY KEY (session_id, seq);
ALTER TABLE ONLY usage
    ADD CONSTRAINT usage_pkey PRIMARY KEY (sender, day, model, writer);
CREATE INDEX inbox_open ON inbox USING btree (queue) WHERE (job IS NOT NULL);
CREATE INDEX leases_host ON leases USING btree (host);
CREATE INDEX outbox_queue ON outbox USING btree (queue, state);
CREATE INDEX schedules_creator ON schedules USING btree (creator);
CREATE INDEX schedules_due ON schedules USING btree (due) WHERE (due IS NOT NULL);
CREATE INDEX schedules_running ON schedules USING btree (id) WHERE (is_running = 1);
CREATE UNIQUE INDEX sessions_current ON sessions USING btree (key) WHERE (is_current = 1);
CREATE INDEX sessions_key ON sessions USING btree (key);
CREATE INDEX sessions_updated ON sessions USING btree (updated);
CREATE INDEX skill_events_proposal ON skill_events USING btree (proposal_id, sequence);
CREATE INDEX skill_proposals_status ON skill_proposals USING btree (status, name);
ALTER TABLE ONLY leases
    ADD CONSTRAINT leases_host_fkey FOREIGN KEY (host) REFERENCES hosts(id) ON DELETE CASCADE;
ALTER TABLE ONLY progress
    ADD CONSTRAINT progress_id_fkey FOREIGN KEY (id) REFERENCES outbox(id) ON DELETE CASCADE;
