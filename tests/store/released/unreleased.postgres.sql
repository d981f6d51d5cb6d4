-- A store as replylane left it at 1798914279, by make.py. Never edit it.
CREATE TABLE approvals (
    id text NOT NULL COLLATE pg_catalog."C",
    job_id bigint,
    ending text COLLATE pg_catalog."C",
    body text NOT NULL COLLATE pg_catalog."C"
);
CREATE TABLE attachment_pieces (
    id bigint NOT NULL,
    part text NOT NULL COLLATE pg_catalog."C",
    seq bigint NOT NULL,
    padding text NOT NULL COLLATE pg_catalog."C",
    data bytea NOT NULL,
    CONSTRAINT attachment_pieces_part_check CHECK ((part = ANY (ARRAY['original'::text, 'text'::text, 'pictures'::text])))
);
CREATE TABLE attachments (
    id bigint NOT NULL,
    session_id text NOT NULL COLLATE pg_catalog."C",
    session_key text NOT NULL COLLATE pg_catalog."C",
    number bigint NOT NULL,
    at double precision NOT NULL,
    size bigint NOT NULL,
    is_kept bigint NOT NULL,
    about text NOT NULL COLLATE pg_catalog."C"
);
CREATE TABLE audit (
    id bigint NOT NULL,
    body text NOT NULL COLLATE pg_catalog."C"
);
CREATE TABLE commits (
    host text NOT NULL COLLATE pg_catalog."C",
    count bigint NOT NULL
);
CREATE TABLE cursors (
    account text NOT NULL COLLATE pg_catalog."C",
    conversation text NOT NULL COLLATE pg_catalog."C",
    "position" bigint NOT NULL,
    at double precision NOT NULL,
    person text COLLATE pg_catalog."C"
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
CREATE TABLE names (
    kind text NOT NULL COLLATE pg_catalog."C",
    key text NOT NULL COLLATE pg_catalog."C",
    channel text NOT NULL COLLATE pg_catalog."C",
    account_id text NOT NULL COLLATE pg_catalog."C",
    id text NOT NULL COLLATE pg_catalog."C",
    name text NOT NULL COLLATE pg_catalog."C",
    username text NOT NULL COLLATE pg_catalog."C",
    chat_id text COLLATE pg_catalog."C",
    is_admitted bigint NOT NULL,
    seen double precision NOT NULL,
    handle text NOT NULL COLLATE pg_catalog."C",
    words text NOT NULL COLLATE pg_catalog."C",
    mark bigint NOT NULL,
    CONSTRAINT names_kind_check CHECK ((kind = ANY (ARRAY['person'::text, 'chat'::text])))
);
CREATE TABLE outbox (
    id bigint NOT NULL,
    queue text NOT NULL COLLATE pg_catalog."C",
    state text NOT NULL COLLATE pg_catalog."C",
    since double precision NOT NULL,
    letter text NOT NULL COLLATE pg_catalog."C",
    is_retried bigint DEFAULT 0 NOT NULL,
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
    at double precision DEFAULT 0 NOT NULL,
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
    body text NOT NULL COLLATE pg_catalog."C",
    person text COLLATE pg_catalog."C"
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
CREATE TABLE spending (
    tally text NOT NULL COLLATE pg_catalog."C",
    period text NOT NULL COLLATE pg_catalog."C",
    sender text NOT NULL COLLATE pg_catalog."C",
    agent text NOT NULL COLLATE pg_catalog."C",
    model text NOT NULL COLLATE pg_catalog."C",
    writer bigint NOT NULL,
    calls bigint NOT NULL,
    input bigint NOT NULL,
    output bigint NOT NULL,
    cache_read bigint NOT NULL,
    priced_tokens bigint NOT NULL,
    cost double precision NOT NULL,
    estimates bigint NOT NULL,
    CONSTRAINT spending_tally_check CHECK ((tally = ANY (ARRAY['everyone'::text, 'person'::text])))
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
    message text NOT NULL COLLATE pg_catalog."C",
    sender text COLLATE pg_catalog."C"
);
CREATE TABLE usage (
    sender text NOT NULL COLLATE pg_catalog."C",
    day text NOT NULL COLLATE pg_catalog."C",
    model text NOT NULL COLLATE pg_catalog."C",
    writer bigint NOT NULL,
    calls bigint NOT NULL,
    input bigint NOT NULL,
    output bigint NOT NULL,
    cache_read bigint NOT NULL,
    priced_tokens bigint DEFAULT 0 NOT NULL,
    cost double precision DEFAULT 0 NOT NULL,
    estimates bigint DEFAULT 0 NOT NULL
);
INSERT INTO approvals VALUES ('1131f26a', 63224663730345984, 'allow-always', '{"id":"1131f26a","choices":["allow-once","allow-always","deny"],"places":[{"channel":"telegram","account_id":"default","chat_id":"1"}],"expires":1798914863.7447329,"message_id":63224663730345984,"subject":"80fdf3dbb11de7300812482f6e71a368d1fb52e3bfb3ac56559a4e2840cdaa17"}');
INSERT INTO approvals VALUES ('adf108b0', 63224663787980984, NULL, '{"id":"adf108b0","choices":["allow-once","allow-always","deny"],"places":[{"channel":"telegram","account_id":"default","chat_id":"1"},{"channel":"discord","account_id":"default","chat_id":"1"}],"expires":1798914863.802847,"message_id":63224663787980984,"subject":"17f6b32e2e20fc54b67f5e9e037909feee372a8b61a446f695da08519f067b1c"}');
INSERT INTO attachment_pieces VALUES (63224663589789984, 'original', 0, 'null', '\x312e206534206335');
INSERT INTO attachment_pieces VALUES (63224663589789984, 'text', 0, 'null', '\x312e206534206335');
INSERT INTO attachments VALUES (63224663589789984, '1a2d7a549b6612a5f', 'agent:main:telegram:default:direct:5', 1, 1798914263.5897965, 50000, 1, '{"attachment":{"number":1,"kind":"document","name":"moves.txt","mime_type":"text/plain","size":8},"run_id":"63224663512509984","turn":2,"heading":"[File moves.txt]","characters":8,"shown":8,"sender":"telegram:default:5"}');
INSERT INTO audit VALUES (63224663398011984, '{"at":1798914263.3980017,"action":"allow group","subject":"telegram:default:-4000000002","by":"telegram:default:1","name":"Chess club"}');
INSERT INTO audit VALUES (63224663709958984, '{"at":1798914263.709942,"action":"block","subject":"telegram:default:99","by":"test"}');
INSERT INTO cursors VALUES ('discord:default', '{"channel":"discord","account_id":"default","chat_id":"5"}', 1588986332934307840, 1798914263.7117317, '5');
INSERT INTO inbox VALUES (63224663711541984, 'discord:default:1588986332934307840', 'discord:default:5', 'done', 1, 1, NULL);
INSERT INTO inbox VALUES (63224663393016984, 'telegram:default:7000000001:press:1004', 'telegram:default:1', 'done', 1, 1, NULL);
INSERT INTO inbox VALUES (63224663410493984, 'telegram:default:7000000001:-4000000002:1006', 'telegram:default:-4000000002', 'done', 1, 1, NULL);
INSERT INTO inbox VALUES (63224663494633984, 'telegram:default:7000000001:5:1014', 'telegram:default:5', 'done', 1, 1, NULL);
INSERT INTO inbox VALUES (63224663639314984, 'telegram:default:7000000001:6:1023', 'telegram:default:6', 'done', 1, 1, NULL);
INSERT INTO inbox VALUES (63224663456701984, 'telegram:default:7000000001:5:1009', 'telegram:default:5', 'done', 1, 1, NULL);
INSERT INTO inbox VALUES (63224663761452984, 'telegram:default:7000000001:9:1032', 'telegram:default:9', 'done', 1, 1, NULL);
INSERT INTO inbox VALUES (63224663512509984, 'telegram:default:7000000001:5:1018', 'telegram:default:5', 'done', 1, 1, NULL);
INSERT INTO inbox VALUES (63224663472457984, 'telegram:default:7000000001:5:1011', 'telegram:default:5', 'done', 1, 1, NULL);
INSERT INTO inbox VALUES (63224663659695984, 'telegram:default:7000000001:reaction:1798914263:500010', 'telegram:default:6', 'done', 0, 0, NULL);
INSERT INTO inbox VALUES (63224663603572984, 'telegram:default:7000000001:1:1020', 'telegram:default:1', 'done', 1, 1, NULL);
INSERT INTO inbox VALUES (63224663668532984, 'telegram:default:7000000001:7:1025', 'telegram:default:7', 'done', 1, 1, NULL);
INSERT INTO inbox VALUES (63224663752407984, 'telegram:default:7000000001:press:1031', 'telegram:default:1', 'done', 1, 1, NULL);
INSERT INTO inbox VALUES (63224663787980984, 'telegram:default:7000000001:8:1036', 'telegram:default:8', 'turn', 0, 0, '{"id":63224663787980984,"queue":"telegram:default:8","message":{"conversation":{"channel":"telegram","account_id":"default","chat_id":"8"},"sender":{"id":"8","name":"User 8"},"message_id":"1036","event_id":"7000000001:8:1036","text":"refund 2","timestamp":1798914263.0},"has_steps":true,"phase":"turn","starts":1,"strikes":1,"marked_from":[0,0]}');
INSERT INTO inbox VALUES (63224663730345984, 'telegram:default:7000000001:1:1029', 'telegram:default:1', 'done', 1, 1, NULL);
INSERT INTO inbox VALUES (63224663818605984, 'telegram:default:7000000001:10:1039', 'telegram:default:10', 'turn', 0, 0, '{"id":63224663818605984,"queue":"telegram:default:10","message":{"conversation":{"channel":"telegram","account_id":"default","chat_id":"10"},"sender":{"id":"10","name":"User 10"},"message_id":"1039","event_id":"7000000001:10:1039","text":"parked","timestamp":1798914263.0},"has_steps":true,"phase":"turn","waiting_since":1798914263.824086,"was_told":true}');
INSERT INTO names VALUES ('person', 'telegram:default:1', 'telegram', 'default', '1', 'User 1', '', '1', 1, 1798914263.3930423, '', 'user 1', 2713395174);
INSERT INTO names VALUES ('chat', 'telegram:default:-4000000002', 'telegram', 'default', '-4000000002', 'Chess club', '', NULL, 1, 1798914263.4105713, '', 'chess club', 0);
INSERT INTO names VALUES ('person', 'telegram:default:5', 'telegram', 'default', '5', 'Grace', '', '5', 1, 1798914263.512537, '', 'grace', 2943176228);
INSERT INTO names VALUES ('person', 'telegram:default:6', 'telegram', 'default', '6', 'User 6', '', '6', 1, 1798914263.6597178, '', 'user 6', 2426611857);
INSERT INTO names VALUES ('person', 'telegram:default:7', 'telegram', 'default', '7', 'User 7', '', '7', 1, 1798914263.6685643, '', 'user 7', 294014390);
INSERT INTO names VALUES ('person', 'telegram:default:99', 'telegram', 'default', '99', '', '', NULL, 0, 0, '', '', 0);
INSERT INTO names VALUES ('person', 'discord:default:5', 'discord', 'default', '5', 'user5', 'user5', '5', 1, 1798914263.711569, 'user5', 'user5', 1973936686);
INSERT INTO names VALUES ('person', 'telegram:default:9', 'telegram', 'default', '9', 'User 9', '', '9', 1, 1798914263.7614741, '', 'user 9', 1941316440);
INSERT INTO names VALUES ('person', 'telegram:default:8', 'telegram', 'default', '8', 'User 8', '', '8', 1, 1798914263.7880044, '', 'user 8', 4069738111);
INSERT INTO names VALUES ('person', 'telegram:default:10', 'telegram', 'default', '10', 'User 10', '', '10', 1, 1798914263.8186333, '', 'user 10', 3718060794);
INSERT INTO outbox VALUES (63224663777584984, 'telegram:default:9', 'held', 1798914263.7791224, '{"to":{"channel":"telegram","account_id":"default","chat_id":"9"},"payload":{"text":"You said: withheld"},"origin":{"trace_id":63224663761452984,"session_key":"agent:main:telegram:default:direct:9","run_id":"63224663761452984","message_id":"1032","sender_id":"9","usage":{"input":934,"output":5,"cost":0.000939},"sequence":1,"entry":["1a2d7a54adf3d8a04",0]},"owes":["shop.check"]}', 1);
INSERT INTO people VALUES ('telegram', 'default', '99', 'blocked', '{"person":{"channel":"telegram","account_id":"default","sender_id":"99"},"standing":"blocked","by":"test","at":1798914263.709942}', 1798914263.709942);
INSERT INTO progress VALUES (63224663777584984, '{"reason":"stage shop.check failed (ConnectionError)","is_retried":true}');
INSERT INTO schedules VALUES ('8b5455ccd5', 'telegram:default:5', 0, 0, 1799000663.501909, '{"id":"8b5455ccd5","name":"water the plants","prompt":"water the plants","kind":"every","when":"1d","timezone":"Europe/Lisbon","session":"fresh","creator":{"channel":"telegram","account_id":"default","sender_id":"5"},"conversation":{"channel":"telegram","account_id":"default","chat_id":"5"},"chat_type":"direct","tools":["message","web_fetch","cron","memory_save","memory_search","memory_forget","ask_for_human","refund"],"created":1798914263.501909,"due":1799000663.501909,"has_outside_text":false,"addresses":[],"is_paused":false,"is_trial":false,"version":0,"run_id":null,"disabled_because":null,"failures":0,"undelivered":0,"last_run":null,"last_run_id":null,"last_status":null,"last_error":null}');
INSERT INTO schema_version VALUES (1);
INSERT INTO schema_version VALUES (2);
INSERT INTO schema_version VALUES (3);
INSERT INTO schema_version VALUES (4);
INSERT INTO schema_version VALUES (5);
INSERT INTO schema_version VALUES (6);
INSERT INTO schema_version VALUES (7);
INSERT INTO schema_version VALUES (8);
INSERT INTO schema_version VALUES (9);
INSERT INTO schema_version VALUES (10);
INSERT INTO schema_version VALUES (11);
INSERT INTO schema_version VALUES (12);
INSERT INTO schema_version VALUES (13);
INSERT INTO sessions VALUES ('1a2d7a5497c71778a', 'agent:main:telegram:default:group:-4000000002', 1, 1798914263.4351292, 0, '{"id":"1a2d7a5497c71778a","key":"agent:main:telegram:default:group:-4000000002","agent_id":"main","started":1798914263.4206476,"updated":1798914263.4351292,"last_input":1798914263.4350781,"conversation":{"channel":"telegram","account_id":"default","chat_id":"-4000000002"},"message_count":2,"turns":1,"tokens":512,"priced_tokens":512,"cost":0.000512,"first_speaker":"bbf167ffcc2da410"}', NULL);
INSERT INTO sessions VALUES ('1a2d7a549b6612a5f', 'agent:main:telegram:default:direct:5', 1, 1798914263.593779, 0, '{"id":"1a2d7a549b6612a5f","key":"agent:main:telegram:default:direct:5","agent_id":"main","started":1798914263.478013,"updated":1798914263.593779,"last_input":1798914263.593736,"conversation":{"channel":"telegram","account_id":"default","chat_id":"5"},"message_count":10,"turns":3,"tokens":4813,"priced_tokens":4813,"cost":0.0048130000000000004,"person":"telegram:default:5","attachments":1,"attached_at":1798914263.5895545,"has_outside_text":true}', 'telegram:default:5');
INSERT INTO sessions VALUES ('1a2d7a54a5e368c17', 'agent:main:telegram:default:direct:6', 1, 1798914263.6481333, 0, '{"id":"1a2d7a54a5e368c17","key":"agent:main:telegram:default:direct:6","agent_id":"main","started":1798914263.646726,"updated":1798914263.6481333,"last_input":1798914263.6480932,"conversation":{"channel":"telegram","account_id":"default","chat_id":"6"},"message_count":2,"turns":1,"tokens":940,"priced_tokens":940,"cost":0.00094,"person":"telegram:default:6"}', 'telegram:default:6');
INSERT INTO sessions VALUES ('1a2d7a54aa56940aa', 'agent:main:discord:default:direct:5', 1, 1798914263.7191467, 0, '{"id":"1a2d7a54aa56940aa","key":"agent:main:discord:default:direct:5","agent_id":"main","started":1798914263.7173538,"updated":1798914263.7191467,"last_input":1798914263.7191074,"conversation":{"channel":"discord","account_id":"default","chat_id":"5"},"message_count":2,"turns":1,"tokens":946,"priced_tokens":946,"cost":0.000946,"person":"discord:default:5"}', 'discord:default:5');
INSERT INTO sessions VALUES ('1a2d7a54a3d55e6fc', 'agent:main:telegram:default:direct:1', 1, 1798914263.7709277, 0, '{"id":"1a2d7a54a3d55e6fc","key":"agent:main:telegram:default:direct:1","agent_id":"main","started":1798914263.6133537,"updated":1798914263.7709277,"last_input":1798914263.7708828,"conversation":{"channel":"telegram","account_id":"default","chat_id":"1"},"message_count":8,"turns":2,"tokens":5713,"priced_tokens":5713,"cost":0.005713,"person":"telegram:default:1","has_outside_text":true}', 'telegram:default:1');
INSERT INTO sessions VALUES ('1a2d7a54adf3d8a04', 'agent:main:telegram:default:direct:9', 1, 1798914263.777538, 0, '{"id":"1a2d7a54adf3d8a04","key":"agent:main:telegram:default:direct:9","agent_id":"main","started":1798914263.7758904,"updated":1798914263.777538,"last_input":1798914263.7775033,"conversation":{"channel":"telegram","account_id":"default","chat_id":"9"},"message_count":2,"turns":1,"tokens":939,"priced_tokens":939,"cost":0.000939,"person":"telegram:default:9"}', 'telegram:default:9');
INSERT INTO sessions VALUES ('1a2d7a54af3bc2604', 'agent:main:telegram:default:direct:8', 1, 1798914263.7955108, 0, '{"id":"1a2d7a54af3bc2604","key":"agent:main:telegram:default:direct:8","agent_id":"main","started":1798914263.7955108,"updated":1798914263.7955108,"last_input":1798914263.7955108,"conversation":{"channel":"telegram","account_id":"default","chat_id":"8"},"person":"telegram:default:8"}', 'telegram:default:8');
INSERT INTO sessions VALUES ('1a2d7a54b0e220e2c', 'agent:main:telegram:default:direct:10', 1, 1798914271.337611, 0, '{"id":"1a2d7a54b0e220e2c","key":"agent:main:telegram:default:direct:10","agent_id":"main","started":1798914263.8227246,"updated":1798914271.337611,"last_input":1798914263.8227246,"conversation":{"channel":"telegram","account_id":"default","chat_id":"10"},"person":"telegram:default:10"}', 'telegram:default:10');
INSERT INTO spending VALUES ('person', '2027-01-02', 'telegram:5', 'main', 'simulated', 0, 6, 5300, 25, 0, 5325, 0.005325, 0);
INSERT INTO spending VALUES ('person', '2027-01', 'telegram:5', 'main', 'simulated', 0, 6, 5300, 25, 0, 5325, 0.005325, 0);
INSERT INTO spending VALUES ('person', '2027-01-02', 'telegram:6', 'main', 'simulated', 0, 1, 934, 6, 0, 940, 0.00094, 0);
INSERT INTO spending VALUES ('person', '2027-01', 'telegram:6', 'main', 'simulated', 0, 1, 934, 6, 0, 940, 0.00094, 0);
INSERT INTO spending VALUES ('person', '2027-01-02', 'discord:5', 'main', 'simulated', 0, 1, 938, 8, 0, 946, 0.000946, 0);
INSERT INTO spending VALUES ('person', '2027-01', 'discord:5', 'main', 'simulated', 0, 1, 938, 8, 0, 946, 0.000946, 0);
INSERT INTO spending VALUES ('person', '2027-01-02', 'telegram:1', 'main', 'simulated', 0, 4, 5704, 9, 0, 5713, 0.005713, 0);
INSERT INTO spending VALUES ('person', '2027-01', 'telegram:1', 'main', 'simulated', 0, 4, 5704, 9, 0, 5713, 0.005713, 0);
INSERT INTO spending VALUES ('person', '2027-01-02', 'telegram:9', 'main', 'simulated', 0, 1, 934, 5, 0, 939, 0.000939, 0);
INSERT INTO spending VALUES ('person', '2027-01', 'telegram:9', 'main', 'simulated', 0, 1, 934, 5, 0, 939, 0.000939, 0);
INSERT INTO spending VALUES ('everyone', '2027-01-02', '', 'main', 'simulated', 984, 14, 14744, 54, 0, 14798, 0.014798000000000002, 0);
INSERT INTO spending VALUES ('person', '2027-01-02', 'telegram:8', 'main', 'simulated', 0, 1, 934, 1, 0, 935, 0.000935, 0);
INSERT INTO spending VALUES ('person', '2027-01', 'telegram:8', 'main', 'simulated', 0, 1, 934, 1, 0, 935, 0.000935, 0);
INSERT INTO state VALUES ('store', 'origin', NULL, '727');
INSERT INTO state VALUES ('group told', 'telegram:default:1 40bef32190f0fca6ad3d 1798914263.3714082', 1799000663.378199, 'true');
INSERT INTO state VALUES ('group', 'telegram:default:-4000000002', NULL, '{"account":"telegram:default","id":"-4000000002","name":"Chess club","standing":"allowed","at":1798914263.3980017,"by":"telegram:default:1"}');
INSERT INTO state VALUES ('answer', '8ddd09ed4d8a6adc05d2', 1799519063.4466136, '[63224663410493984,["1a2d7a5497c71778a",0]]');
INSERT INTO state VALUES ('chatter', 'telegram:default:-4000000002 00063224663450846984 1008', 1798917863, '{"conversation":{"channel":"telegram","account_id":"default","chat_id":"-4000000002"},"sender":{"id":"6","name":"Ada"},"message_id":"1008","event_id":"7000000001:-4000000002:1008","text":"the board is in the attic","timestamp":1798914263.0,"chat_type":"group","chat_name":"Chess club"}');
INSERT INTO state VALUES ('timezone', 'telegram:5', NULL, '"Europe/Lisbon"');
INSERT INTO state VALUES ('person:telegram:5', 'memory
245f88', NULL, '{"text":"Plays the Sicilian","id":"245f88","at":1798914263.4866831}');
INSERT INTO state VALUES ('answer', 'f9c7775f99d0a1d63045', 1799519063.4929798, '[63224663472457984,["1a2d7a549b6612a5f",0]]');
INSERT INTO state VALUES ('answer', '2f1a05b967a40b7aa22a', 1799519063.5090296, '[63224663494633984,["1a2d7a549b6612a5f",4]]');
INSERT INTO state VALUES ('exposed', '1a2d7a549b6612a5f', 1830450263.5894973, 'true');
INSERT INTO state VALUES ('answer', '53820a0c88eab17bfcec', 1799519063.5974586, '[63224663512509984,["1a2d7a549b6612a5f",8]]');
INSERT INTO state VALUES ('checkpoint', 'discord:default 900000000000000001 0/1 heard', NULL, '1588986332934307840');
INSERT INTO state VALUES ('household:main', 'memory
864210', NULL, '{"text":"The bins go out on Monday","id":"864210","at":1798914263.621599,"shared_by":"telegram:1"}');
INSERT INTO state VALUES ('answer', 'aecccb9ced363687fc95', 1799519063.632719, '[63224663603572984,["1a2d7a54a3d55e6fc",0]]');
INSERT INTO state VALUES ('person:telegram:5', 'shop
basket', NULL, '["clock"]');
INSERT INTO state VALUES ('language', 'telegram:default:6', NULL, '"de"');
INSERT INTO state VALUES ('menu', 'telegram:default de', NULL, '"de"');
INSERT INTO state VALUES ('answer', 'a9dfc03942e29d3c1f33', 1799519063.65442, '[63224663639314984,["1a2d7a54a5e368c17",0]]');
INSERT INTO state VALUES ('person:telegram:6', 'rated answers
63224663639314984', 1806690263.661375, '{"answer":[63224663639314984,["1a2d7a54a5e368c17",0]],"is_up":false,"voter":{"channel":"telegram","account_id":"default","sender_id":"6"},"conversation":{"channel":"telegram","account_id":"default","chat_id":"6"},"at":1798914263.6613672}');
INSERT INTO state VALUES ('plugin:shop', 'receipt', NULL, '"63224663662486984"');
INSERT INTO state VALUES ('posted', '63224663662486984', 1801506263.6669812, '{"plugin_id":"shop","to":{"channel":"telegram","account_id":"default","chat_id":"6"},"in_history":true,"message_ids":["1026"],"version":63224663662486984}');
INSERT INTO state VALUES ('outcome', '63224663662486984', 1801506263.6670074, '{"status":"delivered","message_ids":["1026"]}');
INSERT INTO state VALUES ('aside', 'telegram:default:6 00063224663662486984', 1799519063.667025, '{"text":"Your parcel is packed","at":1798914263.667025,"is_untrusted":true}');
INSERT INTO state VALUES ('person:telegram:7', 'handoff
asked 499698', 1798917863.6763341, '1');
INSERT INTO state VALUES ('person:telegram:7', 'handoff
case telegram:default:7', NULL, '{"id":"ea98e206","identity":"telegram:7","asker":{"channel":"telegram","account_id":"default","sender_id":"7"},"conversation":{"channel":"telegram","account_id":"default","chat_id":"7"},"is_direct":true,"place":"telegram:default:7","until":1798921463.676739}');
INSERT INTO state VALUES ('posted', '63224663678988984', 1801506263.684875, '{"plugin_id":"handoff","to":{"channel":"telegram","account_id":"default","chat_id":"1"},"message_ids":["1027"],"version":63224663678988984}');
INSERT INTO state VALUES ('outcome', '63224663678988984', 1801506263.6848984, '{"status":"delivered","message_ids":["1027"]}');
INSERT INTO state VALUES ('posted', '63224663680780984', 1801506263.6885717, '{"plugin_id":"handoff","to":{"channel":"discord","account_id":"default","chat_id":"1"},"message_ids":["1588986332842033152"],"version":63224663680780984}');
INSERT INTO state VALUES ('outcome', '63224663680780984', 1801506263.688597, '{"status":"delivered","message_ids":["1588986332842033152"]}');
INSERT INTO state VALUES ('posted', '63224663699892984', 1801506263.7050505, '{"plugin_id":"handoff","to":{"channel":"telegram","account_id":"default","chat_id":"7"},"message_ids":["1028"],"version":63224663699892984}');
INSERT INTO state VALUES ('outcome', '63224663699892984', 1801506263.705074, '{"status":"delivered","message_ids":["1028"]}');
INSERT INTO state VALUES ('answer', 'eb3023813bf2d3ecad6d', 1799519063.7245479, '[63224663711541984,["1a2d7a54aa56940aa",0]]');
INSERT INTO state VALUES ('alert', 'plugin shop: stock', 1799519063.7288496, '{"text":"shop: The clocks are sold out.","since":1798914263.7288496,"until":1799519063.7288496}');
INSERT INTO state VALUES ('person:telegram:1', '(permissions)
6be29dfea6887c3e', 1801506263.7629783, '{"identity":"telegram:1","kind":"tool","subject":"refund","within":"session 1a2d7a54a3d55e6fc","question":"shop: Refund?","since":1798914263.762948}');
INSERT INTO state VALUES ('exposed', '1a2d7a54a3d55e6fc', 1830450263.7659097, 'true');
INSERT INTO state VALUES ('answer', '9daadffcb48c9c6b53e9', 1799519063.7738194, '[63224663730345984,["1a2d7a54a3d55e6fc",4]]');
INSERT INTO state VALUES ('gate', '63224663787980984', 1801506263.803108, '{"steps":2,"question":{"id":"adf108b0","choices":["allow-once","allow-always","deny"],"places":[{"channel":"telegram","account_id":"default","chat_id":"1"},{"channel":"discord","account_id":"default","chat_id":"1"}],"expires":1798914863.802847,"message_id":63224663787980984,"subject":"17f6b32e2e20fc54b67f5e9e037909feee372a8b61a446f695da08519f067b1c"}}');
INSERT INTO state VALUES ('tagged', 'adf108b0 telegram:default:1 1038', 1801506263.8139937, '{"to":{"channel":"telegram","account_id":"default","chat_id":"1"},"message_id":"1038","bare":{"text":"Refund?\nFor good.\n\nAsked for by telegram:default:8\nrefund {\n \"order\": 2\n}\n\nAn owner can press a button, or send /approve adf108b0 allow-once|allow-always|deny","link_previews":false}}');
INSERT INTO state VALUES ('tagged', 'adf108b0 discord:default:1 1588986333366321152', 1801506263.814081, '{"to":{"channel":"discord","account_id":"default","chat_id":"1"},"message_id":"1588986333366321152","bare":{"text":"Refund?\nFor good.\n\nAsked for by telegram:default:8\nrefund {\n \"order\": 2\n}\n\nAn owner can press a button, or send /approve adf108b0 allow-once\\|allow-always\\|deny","link_previews":false}}');
INSERT INTO state VALUES ('alert', 'failing:plugin:shop:stage shop.check', 1799000666.6104138, '{"text":"The plugin shop fails in its stage shop.check (ConnectionError). The log has more.","since":1798914266.6104138,"until":1799000666.6104138,"phrase":{"template":"The plugin {id} fails in its {part} ({failure}). The log has more.","values":{"id":"shop","part":{"template":"stage {name}","values":{"name":"shop.check"}},"failure":"ConnectionError"}}}');
INSERT INTO state VALUES ('told', 'telegram:default:1', NULL, '{"causes":{"plugin shop: stock":{"alert":{"text":"shop: The clocks are sold out.","since":1798914263.7288496,"until":1799519063.7288496}},"failing:plugin:shop:stage shop.check":{"alert":{"text":"The plugin shop fails in its stage shop.check (ConnectionError). The log has more.","since":1798914266.6104138,"until":1799000666.6104138,"phrase":{"template":"The plugin {id} fails in its {part} ({failure}). The log has more.","values":{"id":"shop","part":{"template":"stage {name}","values":{"name":"shop.check"}},"failure":"ConnectionError"}}}},"held":{"alert":{"text":"Replies or messages were held.","since":0,"phrase":{"template":"Replies or messages were held."}}}},"held":{"63224663777584984 1798914263779":1798914269616},"singles":[1798914266.6193113,1798914269.616414,1798914269.616414]}');
INSERT INTO state VALUES ('told', 'discord:default:1', NULL, '{"causes":{"plugin shop: stock":{"alert":{"text":"shop: The clocks are sold out.","since":1798914263.7288496,"until":1799519063.7288496}},"failing:plugin:shop:stage shop.check":{"alert":{"text":"The plugin shop fails in its stage shop.check (ConnectionError). The log has more.","since":1798914266.6104138,"until":1799000666.6104138,"phrase":{"template":"The plugin {id} fails in its {part} ({failure}). The log has more.","values":{"id":"shop","part":{"template":"stage {name}","values":{"name":"shop.check"}},"failure":"ConnectionError"}}}},"held":{"alert":{"text":"Replies or messages were held.","since":0,"phrase":{"template":"Replies or messages were held."}}}},"held":{"63224663777584984 1798914263779":1798914269618},"singles":[1798914266.6218555,1798914269.6181955,1798914269.6181955]}');
INSERT INTO state VALUES ('tagged', 'alert-63224663777584984 telegram:default:1 1042', 1801506269.625411, '{"to":{"channel":"telegram","account_id":"default","chat_id":"1"},"message_id":"1042","bare":{"text":"A reply to telegram:default:9 is held as 63224663777584984: a guard failed on it, and it is being tried again. `replylane outbox list` says why.","link_previews":false}}');
INSERT INTO state VALUES ('tagged', 'alert-63224663777584984 discord:default:1 1588986357747810304', 1801506269.6268928, '{"to":{"channel":"discord","account_id":"default","chat_id":"1"},"message_id":"1588986357747810304","bare":{"text":"A reply to telegram:default:9 is held as 63224663777584984: a guard failed on it, and it is being tried again. \\`replylane outbox list\\` says why.","link_previews":false}}');
INSERT INTO state VALUES ('checkpoint', 'discord:default 900000000000000001 0/1 handover', 1798915178.831758, '{"session":{"id":"session-1","url":"ws://127.0.0.1:43501/gateway","sequence":8,"intents":46593},"locations":{},"own_roles":{},"guilds_to_catch_up":null,"names":{}}');
INSERT INTO steps VALUES (63224663787980984, 0, '{"role":"user","content":"refund 2","stamp":"[Sent Saturday 2027-01-02 18:24 UTC; Telegram direct chat; from User 8]"}');
INSERT INTO steps VALUES (63224663787980984, 1, '{"role":"assistant","tool_calls":[{"id":"call_18","name":"refund","arguments":"{\"order\":2}"}]}');
INSERT INTO steps VALUES (63224663818605984, 0, '{"role":"user","content":"parked","stamp":"[Sent Saturday 2027-01-02 18:24 UTC; Telegram direct chat; from User 10]"}');
INSERT INTO traces VALUES (63224663378096984, 'telegram:default:1', '', '[1798914263.3835754,"before_deliver","shop.check","ok",0.04]
[1798914263.3855538,"send","chunk 1 of 1","sent",1.84]
[1798914263.3855913,"reply","final","delivered",null]
');
INSERT INTO traces VALUES (63224663393016984, 'telegram:default:1', '1', '[1798914263.393111,"access","","admitted: owner",null]
[1798914263.3999157,"button","allow","ran",null]
[1798914263.4040227,"before_deliver","shop.check","ok",0.04]
[1798914263.4051852,"send","chunk 1 of 1","sent",1.07]
[1798914263.405209,"reply","final","delivered",null]
');
INSERT INTO traces VALUES (63224663410493984, 'telegram:default:-4000000002', '5', '[1798914263.4106662,"access","","admitted: allowed group",null]
[1798914263.417225,"before_dispatch","handoff","ok",0.07]
[1798914263.4176362,"before_dispatch","handoff","ok",0.4]
[1798914263.4196196,"reply_dispatch","handoff","ok",0.32]
[1798914263.4349453,"model","simulated","answered (512 tokens)",3.53]
[1798914263.438193,"before_deliver","shop.check","ok",0.45]
[1798914263.4465868,"send","chunk 1 of 1","sent",8.04]
[1798914263.4466355,"reply","final","delivered",null]
');
INSERT INTO traces VALUES (63224663450846984, 'telegram:default:-4000000002', '6', '[1798914263.4520483,"access","","ignored: the bot was not mentioned",null]
');
INSERT INTO traces VALUES (63224663456701984, 'telegram:default:5', '5', '[1798914263.4568024,"access","","admitted: open to everyone",null]
[1798914263.4592779,"before_dispatch","handoff","ok",0.08]
[1798914263.4593236,"before_dispatch","handoff","ok",0.03]
[1798914263.4609995,"reply_dispatch","handoff","ok",0.05]
[1798914263.4610205,"command","timezone","ran",null]
[1798914263.4678555,"before_deliver","shop.check","ok",0.08]
[1798914263.4695148,"send","chunk 1 of 1","sent",1.56]
[1798914263.4695425,"reply","final","delivered",null]
');
INSERT INTO traces VALUES (63224663472457984, 'telegram:default:5', '5', '[1798914263.4725583,"access","","admitted: open to everyone",null]
[1798914263.474919,"before_dispatch","handoff","ok",0.1]
[1798914263.4749637,"before_dispatch","handoff","ok",0.03]
[1798914263.4774387,"reply_dispatch","handoff","ok",0.33]
[1798914263.4838128,"model","simulated","answered (911 tokens)",1.26]
[1798914263.4871314,"tool","memory_save","ok",1.5]
[1798914263.4879892,"before_deliver","shop.check","ok",0.07]
[1798914263.4880946,"before_deliver","shop.check","ok",0.07]
[1798914263.4887214,"model","simulated","answered (923 tokens)",1.02]
[1798914263.49116,"send","chunk 1 of 1","sent",2.96]
[1798914263.4911764,"reply","tool","delivered",null]
[1798914263.491691,"before_deliver","shop.check","ok",0.05]
[1798914263.4929621,"send","chunk 1 of 1","sent",1.14]
[1798914263.4929967,"reply","final","delivered",null]
');
INSERT INTO traces VALUES (63224663494633984, 'telegram:default:5', '5', '[1798914263.4946828,"access","","admitted: open to everyone",null]
[1798914263.4964843,"before_dispatch","handoff","ok",0.06]
[1798914263.4965262,"before_dispatch","handoff","ok",0.03]
[1798914263.4982114,"reply_dispatch","handoff","ok",0.36]
[1798914263.4999177,"model","simulated","answered (945 tokens)",0.78]
[1798914263.5033267,"tool","cron","ok",2.59]
[1798914263.5042694,"before_deliver","shop.check","ok",0.08]
[1798914263.5043662,"before_deliver","shop.check","ok",0.07]
[1798914263.5054479,"model","simulated","answered (997 tokens)",1.46]
[1798914263.507477,"send","chunk 1 of 1","sent",3.01]
[1798914263.5074952,"reply","tool","delivered",null]
[1798914263.5079489,"before_deliver","shop.check","ok",0.03]
[1798914263.509011,"send","chunk 1 of 1","sent",0.93]
[1798914263.5090458,"reply","final","delivered",null]
');
INSERT INTO traces VALUES (63224663512509984, 'telegram:default:5', '5', '[1798914263.5126078,"access","","admitted: open to everyone",null]
[1798914263.5148952,"before_dispatch","handoff","ok",0.06]
[1798914263.5149379,"before_dispatch","handoff","ok",0.03]
[1798914263.5167122,"reply_dispatch","handoff","ok",0.31]
[1798914263.5935094,"model","simulated","answered (1037 tokens)",1.37]
[1798914263.5957828,"before_deliver","shop.check","ok",0.09]
[1798914263.5974398,"send","chunk 1 of 1","sent",1.47]
[1798914263.5974753,"reply","final","delivered",null]
');
INSERT INTO traces VALUES (63224663603572984, 'telegram:default:1', '1', '[1798914263.6036232,"access","","admitted: owner",null]
[1798914263.6055238,"before_dispatch","handoff","ok",0.06]
[1798914263.6055768,"before_dispatch","handoff","ok",0.03]
[1798914263.6127086,"reply_dispatch","handoff","ok",0.34]
[1798914263.6193736,"model","simulated","answered (1402 tokens)",1.82]
[1798914263.6220577,"tool","memory_save","ok",1.64]
[1798914263.6229284,"before_deliver","shop.check","ok",0.08]
[1798914263.6230295,"before_deliver","shop.check","ok",0.07]
[1798914263.6241055,"model","simulated","answered (1420 tokens)",1.5]
[1798914263.626722,"send","chunk 1 of 1","sent",3.59]
[1798914263.6267443,"reply","tool","delivered",null]
[1798914263.6272051,"before_deliver","shop.check","ok",0.04]
[1798914263.6326962,"send","chunk 1 of 1","sent",5.34]
[1798914263.6327362,"reply","final","delivered",null]
');
INSERT INTO traces VALUES (63224663639314984, 'telegram:default:6', '6', '[1798914263.6394234,"access","","admitted: open to everyone",null]
[1798914263.6440945,"before_dispatch","handoff","ok",0.07]
[1798914263.644138,"before_dispatch","handoff","ok",0.03]
[1798914263.6460567,"reply_dispatch","handoff","ok",0.35]
[1798914263.6479714,"model","simulated","answered (940 tokens)",0.79]
[1798914263.6528425,"before_deliver","shop.check","ok",0.1]
[1798914263.6543984,"send","chunk 1 of 1","sent",1.4]
[1798914263.6544378,"reply","final","delivered",null]
');
INSERT INTO traces VALUES (63224663659695984, 'telegram:default:6', '6', '[1798914263.6597874,"access","","admitted: open to everyone",null]
[1798914263.661728,"feedback","","rated: the answer in trace 63224663639314984",null]
');
INSERT INTO traces VALUES (63224663662550984, 'telegram:default:6', '', '[1798914263.6648266,"before_deliver","shop.check","ok",0.06]
[1798914263.6669621,"send","chunk 1 of 1","sent",1.99]
[1798914263.667003,"handle","send","delivered",null]
[1798914263.6670477,"reply","final","delivered",null]
');
INSERT INTO traces VALUES (63224663668532984, 'telegram:default:7', '7', '[1798914263.6686318,"access","","admitted: open to everyone",null]
[1798914263.6730976,"before_dispatch","handoff","ok",0.07]
[1798914263.6731756,"before_dispatch","handoff","ok",0.07]
[1798914263.6753747,"reply_dispatch","handoff","ok",0.05]
[1798914263.6817167,"before_deliver","shop.check","ok",0.33]
[1798914263.6848593,"send","chunk 1 of 1","sent",3.03]
[1798914263.6848936,"handle","send","delivered",null]
[1798914263.6849062,"reply","final","delivered",null]
[1798914263.6871278,"before_deliver","shop.check","ok",0.04]
[1798914263.6885574,"send","chunk 1 of 1","sent",1.31]
[1798914263.6885934,"handle","send","delivered",null]
[1798914263.688604,"reply","final","delivered",null]
[1798914263.7007213,"command","human","ran",null]
[1798914263.7011595,"before_deliver","shop.check","ok",0.05]
[1798914263.7050333,"send","chunk 1 of 1","sent",3.76]
[1798914263.7050698,"handle","send","delivered",null]
[1798914263.705082,"reply","final","delivered",null]
');
INSERT INTO traces VALUES (63224663711541984, 'discord:default:5', '5', '[1798914263.7116373,"access","","admitted: open to everyone",null]
[1798914263.7134602,"before_dispatch","handoff","ok",0.06]
[1798914263.7135046,"before_dispatch","handoff","ok",0.03]
[1798914263.7170744,"reply_dispatch","handoff","ok",0.32]
[1798914263.7189841,"model","simulated","answered (946 tokens)",1.21]
[1798914263.7206821,"before_deliver","shop.check","ok",0.2]
[1798914263.7245278,"send","chunk 1 of 1","sent",3.69]
[1798914263.7245657,"reply","final","delivered",null]
');
INSERT INTO traces VALUES (63224663730345984, 'telegram:default:1', '1', '[1798914263.7304025,"access","","admitted: owner",null]
[1798914263.73252,"before_dispatch","handoff","ok",0.07]
[1798914263.7325633,"before_dispatch","handoff","ok",0.03]
[1798914263.7371728,"reply_dispatch","handoff","ok",0.37]
[1798914263.73883,"model","simulated","answered (1440 tokens)",0.96]
[1798914263.744334,"before_tool_call","shop","changed",0.11]
[1798914263.744978,"approval","","waiting for an approval",null]
[1798914263.7462137,"before_deliver","shop.check","ok",0.08]
[1798914263.747911,"send","chunk 1 of 1","sent",1.56]
[1798914263.7479527,"reply","tool","delivered",null]
[1798914263.762924,"approval","shop","allow-always",18.31]
[1798914263.7659376,"tool","refund","ok",22.12]
[1798914263.7706952,"model","simulated","answered (1451 tokens)",3.83]
[1798914263.7723143,"before_deliver","shop.check","ok",0.04]
[1798914263.7738013,"send","chunk 1 of 1","sent",1.34]
[1798914263.7738307,"reply","final","delivered",null]
');
INSERT INTO traces VALUES (63224663752407984, 'telegram:default:1', '1', '[1798914263.7524712,"access","","admitted: owner",null]
[1798914263.7550197,"command","approve","ran",null]
[1798914263.7621737,"before_deliver","shop.check","ok",0.04]
[1798914263.764704,"send","chunk 1 of 1","sent",2.42]
[1798914263.764722,"reply","final","delivered",null]
');
INSERT INTO traces VALUES (63224663787980984, 'telegram:default:8', '8', '[1798914263.7880695,"access","","admitted: open to everyone",null]
[1798914263.7899287,"before_dispatch","handoff","ok",0.06]
[1798914263.789971,"before_dispatch","handoff","ok",0.03]
[1798914263.7952464,"reply_dispatch","handoff","ok",0.33]
[1798914263.7969522,"model","simulated","answered (935 tokens)",1.04]
[1798914263.800322,"before_tool_call","shop","changed",0.09]
[1798914263.8031437,"approval","","waiting for an approval",null]
[1798914263.8043818,"before_deliver","shop.check","ok",0.1]
[1798914263.8067122,"send","chunk 1 of 1","sent",2.2]
[1798914263.8067298,"reply","tool","delivered",null]
[1798914263.807584,"before_deliver","shop.check","ok",0.06]
[1798914263.8077552,"before_deliver","shop.check","ok",0.21]
[1798914263.8139787,"send","chunk 1 of 1","sent",6.25]
[1798914263.814015,"reply","tool","delivered",null]
[1798914263.814074,"send","chunk 1 of 1","sent",6.23]
[1798914263.8140893,"reply","tool","delivered",null]
');
INSERT INTO traces VALUES (63224663761452984, 'telegram:default:9', '9', '[1798914263.7615373,"access","","admitted: open to everyone",null]
[1798914263.7659914,"before_dispatch","handoff","ok",0.16]
[1798914263.7662425,"before_dispatch","handoff","ok",0.24]
[1798914263.775557,"reply_dispatch","handoff","ok",0.61]
[1798914263.7773917,"model","simulated","answered (939 tokens)",1.07]
[1798914263.7790806,"before_deliver","shop.check","failed (ConnectionError)",0.72]
[1798914263.7791193,"reply","final","held as 63224663777584984: stage shop.check failed (ConnectionError)",null]
[1798914263.7824588,"before_deliver","shop.check","ok",0.03]
[1798914263.7836182,"send","chunk 1 of 1","sent",1.02]
[1798914263.78364,"reply","notice of the failure","delivered",null]
[1798914265.399024,"before_deliver","shop.check","failed (ConnectionError)",0.5]
[1798914266.9322617,"before_deliver","shop.check","failed (ConnectionError)",0.47]
[1798914268.8634098,"before_deliver","shop.check","failed (ConnectionError)",0.5]
[1798914270.317982,"before_deliver","shop.check","failed (ConnectionError)",0.74]
[1798914272.1022003,"before_deliver","shop.check","failed (ConnectionError)",0.47]
[1798914274.8253036,"before_deliver","shop.check","failed (ConnectionError)",0.48]
[1798914277.810899,"before_deliver","shop.check","failed (ConnectionError)",0.47]
');
INSERT INTO traces VALUES (63224663818605984, 'telegram:default:10', '10', '[1798914263.8187072,"access","","admitted: open to everyone",null]
[1798914263.8207407,"before_dispatch","handoff","ok",0.06]
[1798914263.820784,"before_dispatch","handoff","ok",0.03]
[1798914263.8224707,"reply_dispatch","handoff","ok",0.33]
[1798914263.8284552,"model","simulated","unavailable: HTTP 503: server_error: a scripted failure",5.31]
[1798914263.8294773,"queue","","waiting for the model",null]
[1798914264.3331628,"model","simulated","unavailable: HTTP 503: server_error: a scripted failure",0.92]
[1798914265.3381217,"model","simulated","unavailable: HTTP 503: server_error: a scripted failure",0.98]
[1798914267.335583,"model","simulated","unavailable: HTTP 503: server_error: a scripted failure",0.88]
[1798914271.3373406,"model","simulated","unavailable: HTTP 503: server_error: a scripted failure",1.2]
');
INSERT INTO transcript VALUES ('1a2d7a5497c71778a', 0, 1798914263.4351292, '{"role":"user","content":"Grace: who opens?","stamp":"[Sent Saturday 2027-01-02 18:24 UTC; Telegram group chat \"Chess club\"; from Grace]"}', 'telegram:default:5');
INSERT INTO transcript VALUES ('1a2d7a5497c71778a', 1, 1798914263.4351292, '{"role":"assistant","content":"You said: Grace: who opens?"}', 'telegram:default:5');
INSERT INTO transcript VALUES ('1a2d7a549b6612a5f', 0, 1798914263.4888844, '{"role":"user","content":"use memory_save","stamp":"[Sent Saturday 2027-01-02 18:24 Europe/Lisbon; Telegram direct chat; from User 5]"}', NULL);
INSERT INTO transcript VALUES ('1a2d7a549b6612a5f', 1, 1798914263.4888844, '{"role":"assistant","tool_calls":[{"id":"call_2","name":"memory_save","arguments":"{\"text\":\"Plays the Sicilian\"}"}]}', NULL);
INSERT INTO transcript VALUES ('1a2d7a549b6612a5f', 2, 1798914263.4888844, '{"role":"tool","content":"Saved as 245f88.","tool_call_id":"call_2"}', NULL);
INSERT INTO transcript VALUES ('1a2d7a549b6612a5f', 3, 1798914263.4888844, '{"role":"assistant","content":"Done."}', NULL);
INSERT INTO transcript VALUES ('1a2d7a549b6612a5f', 4, 1798914263.505607, '{"role":"user","content":"use cron","stamp":"[Sent Saturday 2027-01-02 18:24 Europe/Lisbon; Telegram direct chat; from User 5]"}', NULL);
INSERT INTO transcript VALUES ('1a2d7a549b6612a5f', 5, 1798914263.505607, '{"role":"assistant","tool_calls":[{"id":"call_5","name":"cron","arguments":"{\"action\":\"add\",\"prompt\":\"water the plants\",\"every\":\"1d\"}"}]}', NULL);
INSERT INTO transcript VALUES ('1a2d7a549b6612a5f', 6, 1798914263.505607, '{"role":"tool","content":"Added 8b5455ccd5: every 1d, next on Sunday 2027-01-03 18:24 Europe/Lisbon: ''water the plants''\nIt is now Saturday 2027-01-02 18:24 Europe/Lisbon.","tool_call_id":"call_5"}', NULL);
INSERT INTO transcript VALUES ('1a2d7a549b6612a5f', 7, 1798914263.505607, '{"role":"assistant","content":"Done."}', NULL);
INSERT INTO transcript VALUES ('1a2d7a549b6612a5f', 8, 1798914263.593779, '{"role":"user","content":"keep this\n\n[File moves.txt]\n1. e4 c5","stamp":"[Sent Saturday 2027-01-02 18:24 Europe/Lisbon; Telegram direct chat; from Grace]"}', NULL);
INSERT INTO transcript VALUES ('1a2d7a549b6612a5f', 9, 1798914263.593779, '{"role":"assistant","content":"You said: keep this\n\n[File moves.txt]\n1. e4 c5"}', NULL);
INSERT INTO transcript VALUES ('1a2d7a54a3d55e6fc', 0, 1798914263.6243255, '{"role":"user","content":"use memory_save","stamp":"[Sent Saturday 2027-01-02 18:24 UTC; Telegram direct chat; from User 1]"}', NULL);
INSERT INTO transcript VALUES ('1a2d7a54a3d55e6fc', 1, 1798914263.6243255, '{"role":"assistant","tool_calls":[{"id":"call_9","name":"memory_save","arguments":"{\"text\":\"The bins go out on Monday\",\"household\":true}"}]}', NULL);
INSERT INTO transcript VALUES ('1a2d7a54a3d55e6fc', 2, 1798914263.6243255, '{"role":"tool","content":"Saved as 864210.","tool_call_id":"call_9"}', NULL);
INSERT INTO transcript VALUES ('1a2d7a54a3d55e6fc', 3, 1798914263.6243255, '{"role":"assistant","content":"Done."}', NULL);
INSERT INTO transcript VALUES ('1a2d7a54a5e368c17', 0, 1798914263.6481333, '{"role":"user","content":"is it open?","stamp":"[Sent Saturday 2027-01-02 18:24 UTC; Telegram direct chat; from Ada]"}', NULL);
INSERT INTO transcript VALUES ('1a2d7a54a5e368c17', 1, 1798914263.6481333, '{"role":"assistant","content":"You said: is it open?"}', NULL);
INSERT INTO transcript VALUES ('1a2d7a54aa56940aa', 0, 1798914263.7191467, '{"role":"user","content":"hello from Discord","stamp":"[Sent Saturday 2027-01-02 18:24 UTC; Discord direct chat; from user5 (@user5)]"}', NULL);
INSERT INTO transcript VALUES ('1a2d7a54aa56940aa', 1, 1798914263.7191467, '{"role":"assistant","content":"You said: hello from Discord"}', NULL);
INSERT INTO transcript VALUES ('1a2d7a54a3d55e6fc', 4, 1798914263.7709277, '{"role":"user","content":"refund 1","stamp":"[Sent Saturday 2027-01-02 18:24 UTC; Telegram direct chat; from User 1]"}', NULL);
INSERT INTO transcript VALUES ('1a2d7a54a3d55e6fc', 5, 1798914263.7709277, '{"role":"assistant","tool_calls":[{"id":"call_14","name":"refund","arguments":"{\"order\":1}"}]}', NULL);
INSERT INTO transcript VALUES ('1a2d7a54a3d55e6fc', 6, 1798914263.7709277, '{"role":"tool","content":"Refunded order 1.","tool_call_id":"call_14"}', NULL);
INSERT INTO transcript VALUES ('1a2d7a54a3d55e6fc', 7, 1798914263.7709277, '{"role":"assistant","content":"You said: refund 1"}', NULL);
INSERT INTO transcript VALUES ('1a2d7a54adf3d8a04', 0, 1798914263.777538, '{"role":"user","content":"withheld","stamp":"[Sent Saturday 2027-01-02 18:24 UTC; Telegram direct chat; from User 9]"}', NULL);
INSERT INTO transcript VALUES ('1a2d7a54adf3d8a04', 1, 1798914263.777538, '{"role":"assistant","content":"You said: withheld"}', NULL);
INSERT INTO usage VALUES ('telegram:5', '2027-01-02', 'simulated', 984, 6, 5300, 25, 0, 5325, 0.005325, 0);
INSERT INTO usage VALUES ('telegram:6', '2027-01-02', 'simulated', 984, 1, 934, 6, 0, 940, 0.00094, 0);
INSERT INTO usage VALUES ('discord:5', '2027-01-02', 'simulated', 984, 1, 938, 8, 0, 946, 0.000946, 0);
INSERT INTO usage VALUES ('telegram:1', '2027-01-02', 'simulated', 984, 4, 5704, 9, 0, 5713, 0.005713, 0);
INSERT INTO usage VALUES ('telegram:9', '2027-01-02', 'simulated', 984, 1, 934, 5, 0, 939, 0.000939, 0);
INSERT INTO usage VALUES ('telegram:8', '2027-01-02', 'simulated', 984, 1, 934, 1, 0, 935, 0.000935, 0);
INSERT INTO usage VALUES ('', '2027-01-02', 'simulated', 984, 14, 14744, 54, 0, 14798, 0.014798000000000002, 0);
ALTER TABLE ONLY approvals
    ADD CONSTRAINT approvals_pkey PRIMARY KEY (id);
ALTER TABLE ONLY attachment_pieces
    ADD CONSTRAINT attachment_pieces_pkey PRIMARY KEY (id, part, seq);
ALTER TABLE ONLY attachments
    ADD CONSTRAINT attachments_pkey PRIMARY KEY (id);
ALTER TABLE ONLY attachments
    ADD CONSTRAINT attachments_session_id_number_key UNIQUE (session_id, number);
ALTER TABLE ONLY audit
    ADD CONSTRAINT audit_pkey PRIMARY KEY (id);
ALTER TABLE ONLY commits
    ADD CONSTRAINT commits_pkey PRIMARY KEY (host);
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
ALTER TABLE ONLY names
    ADD CONSTRAINT names_pkey PRIMARY KEY (kind, key);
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
ALTER TABLE ONLY spending
    ADD CONSTRAINT spending_pkey PRIMARY KEY (tally, period, sender, agent, model, writer);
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
CREATE INDEX names_chat ON names USING btree (chat_id);
CREATE INDEX names_id ON names USING btree (id);
CREATE INDEX names_seen ON names USING btree (seen);
CREATE INDEX outbox_queue ON outbox USING btree (queue, state);
CREATE INDEX outbox_retried ON outbox USING btree (queue) WHERE (is_retried = 1);
CREATE INDEX people_at ON people USING btree (at);
CREATE INDEX schedules_creator ON schedules USING btree (creator);
CREATE INDEX schedules_due ON schedules USING btree (due) WHERE (due IS NOT NULL);
CREATE INDEX schedules_running ON schedules USING btree (id) WHERE (is_running = 1);
CREATE UNIQUE INDEX sessions_current ON sessions USING btree (key) WHERE (is_current = 1);
CREATE INDEX sessions_key ON sessions USING btree (key);
CREATE INDEX sessions_person ON sessions USING btree (person);
CREATE INDEX sessions_updated ON sessions USING btree (updated);
CREATE INDEX skill_events_proposal ON skill_events USING btree (proposal_id, sequence);
CREATE INDEX skill_proposals_status ON skill_proposals USING btree (status, name);
CREATE INDEX traces_sender ON traces USING btree (sender);
CREATE INDEX transcript_sender ON transcript USING btree (sender, session_id) WHERE (sender IS NOT NULL);
ALTER TABLE ONLY attachment_pieces
    ADD CONSTRAINT attachment_pieces_id_fkey FOREIGN KEY (id) REFERENCES attachments(id) ON DELETE CASCADE;
ALTER TABLE ONLY attachments
    ADD CONSTRAINT attachments_session_id_fkey FOREIGN KEY (session_id) REFERENCES sessions(id) ON DELETE CASCADE;
ALTER TABLE ONLY commits
    ADD CONSTRAINT commits_host_fkey FOREIGN KEY (host) REFERENCES hosts(id) ON DELETE CASCADE;
ALTER TABLE ONLY leases
    ADD CONSTRAINT leases_host_fkey FOREIGN KEY (host) REFERENCES hosts(id) ON DELETE CASCADE;
ALTER TABLE ONLY progress
    ADD CONSTRAINT progress_id_fkey FOREIGN KEY (id) REFERENCES outbox(id) ON DELETE CASCADE;
