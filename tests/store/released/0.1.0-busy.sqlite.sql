-- A store as replylane 0.1.0 wrote it, stopped with work of each kind under way. Never edit it.
BEGIN TRANSACTION;
CREATE TABLE audit (
    id INTEGER PRIMARY KEY,
    body TEXT NOT NULL
);
CREATE TABLE cursors (
    account TEXT NOT NULL,
    conversation TEXT NOT NULL,
    position INTEGER NOT NULL,
    at REAL NOT NULL,
    PRIMARY KEY (account, conversation)
) WITHOUT ROWID;
CREATE TABLE hosts (
    id TEXT PRIMARY KEY,
    expires REAL NOT NULL,
    commits INTEGER NOT NULL,
    takes_work INTEGER NOT NULL
);
CREATE TABLE inbox (
    id INTEGER PRIMARY KEY,
    event TEXT NOT NULL UNIQUE,
    queue TEXT NOT NULL,
    phase TEXT NOT NULL CHECK (phase IN ('intake', 'turn', 'command', 'held', 'done')),
    starts INTEGER NOT NULL,
    strikes INTEGER NOT NULL,
    job TEXT,
    CHECK ((job IS NULL) = (phase = 'done'))
);
INSERT INTO "inbox" VALUES(63211090927047759,'telegram:default:7000000001:6:2','telegram:default:6','done',1,1,NULL);
INSERT INTO "inbox" VALUES(63211090971258759,'telegram:default:7000000001:11:3','telegram:default:11','held',0,0,'{"id":63211090971258759,"queue":"telegram:default:11","message":{"conversation":{"channel":"telegram","account_id":"default","chat_id":"11"},"sender":{"id":"11","name":"User 11"},"message_id":"3","event_id":"7000000001:11:3","text":"set aside","timestamp":1798900690.0}}');
INSERT INTO "inbox" VALUES(63211090998576759,'telegram:default:7000000001:1:5','telegram:default:1','done',1,1,NULL);
INSERT INTO "inbox" VALUES(63211091070362759,'telegram:default:7000000001:1:7','telegram:default:1','done',1,1,NULL);
INSERT INTO "inbox" VALUES(63211094086546759,'telegram:default:cron:d2e2cc5dbc:0','telegram:default:1','turn',0,0,'{"id":63211094086546759,"queue":"telegram:default:1","message":{"conversation":{"channel":"telegram","account_id":"default","chat_id":"1"},"sender":{"id":"1"},"message_id":"","event_id":"cron:d2e2cc5dbc:0","text":"[The job d2e2cc5dbc, scheduled earlier, is due. It is now Saturday 2027-01-02 14:38 UTC. Carry it out now. Your answer is sent to the chat; answer NO_REPLY to send nothing.]\n\ntake the cake out","timestamp":1798900694.086538},"errand":{"kind":"cron","id":"d2e2cc5dbc","agent_id":"main","tools":["message","read","apply_patch","cron","spawn_agent","propose_skill","web_fetch"]},"phase":"turn"}');
INSERT INTO "inbox" VALUES(63211094125905759,'telegram:default:7000000001:9:9','telegram:default:9','turn',0,0,'{"id":63211094125905759,"queue":"telegram:default:9","message":{"conversation":{"channel":"telegram","account_id":"default","chat_id":"9"},"sender":{"id":"9","name":"User 9"},"message_id":"9","event_id":"7000000001:9:9","text":"running","timestamp":1798900694.0}}');
INSERT INTO "inbox" VALUES(63211094171713759,'telegram:default:7000000001:9:10','telegram:default:9','turn',0,0,'{"id":63211094171713759,"queue":"telegram:default:9","message":{"conversation":{"channel":"telegram","account_id":"default","chat_id":"9"},"sender":{"id":"9","name":"User 9"},"message_id":"10","event_id":"7000000001:9:10","text":"waiting","timestamp":1798900694.0}}');
INSERT INTO "inbox" VALUES(63211094171878759,'telegram:default:7000000001:8:11','telegram:default:8','intake',0,0,'{"id":63211094171878759,"queue":"telegram:default:8","message":{"conversation":{"channel":"telegram","account_id":"default","chat_id":"8"},"sender":{"id":"8","name":"User 8"},"message_id":"11","event_id":"7000000001:8:11","text":"just arrived","timestamp":1798900694.0}}');
INSERT INTO "inbox" VALUES(63211094171949759,'telegram:default:7000000001:10:12','telegram:default:10','done',1,0,NULL);
INSERT INTO "inbox" VALUES(63211094171999759,'telegram:default:7000000001:7:13','telegram:default:7','done',1,0,NULL);
CREATE TABLE leases (
    name TEXT PRIMARY KEY,
    host TEXT NOT NULL REFERENCES hosts ON DELETE CASCADE
);
CREATE TABLE outbox (
    id INTEGER PRIMARY KEY,
    queue TEXT NOT NULL,
    state TEXT NOT NULL CHECK (state IN ('queued', 'held', 'preview')),
    since REAL NOT NULL,
    letter TEXT NOT NULL
);
INSERT INTO "outbox" VALUES(63211090953327759,'telegram:default:6','held',1.79890069095984292033e+09,'{"to":{"channel":"telegram","account_id":"default","chat_id":"6"},"payload":{"text":"You said: refused"},"origin":{"trace_id":63211090927047759,"session_key":"agent:main:telegram:default:direct:6","run_id":"63211090927047759","message_id":"2","sender_id":"6","usage":{"input":300,"output":5}},"owes":["keeper.check"],"chunks":[{"text":"You said: refused"}]}');
INSERT INTO "outbox" VALUES(63211094221132759,'telegram:default:10','queued',1.79890069422113656996e+09,'{"to":{"channel":"telegram","account_id":"default","chat_id":"10"},"payload":{"text":"You said: unchecked"},"origin":{"trace_id":63211094171949759,"session_key":"agent:main:telegram:default:direct:10","run_id":"63211094171949759","message_id":"12","sender_id":"10","usage":{"input":301,"output":5}},"owes":["keeper.check"]}');
INSERT INTO "outbox" VALUES(63211094221589759,'telegram:default:7','queued',1.79890069422159266476e+09,'{"to":{"channel":"telegram","account_id":"default","chat_id":"7"},"payload":{"text":"You said: unsent"},"origin":{"trace_id":63211094171999759,"session_key":"agent:main:telegram:default:direct:7","run_id":"63211094171999759","message_id":"13","sender_id":"7","usage":{"input":300,"output":5}},"owes":["keeper.check"],"chunks":[{"text":"You said: unsent"}]}');
CREATE TABLE pairing_requests (
    channel TEXT NOT NULL,
    account_id TEXT NOT NULL,
    sender_id TEXT NOT NULL,
    code TEXT NOT NULL UNIQUE,
    state TEXT NOT NULL CHECK (state IN ('new', 'pending', 'denied')),
    expires REAL NOT NULL,
    body TEXT NOT NULL,
    PRIMARY KEY (channel, account_id, sender_id)
) WITHOUT ROWID;
CREATE TABLE people (
    channel TEXT NOT NULL,
    account_id TEXT NOT NULL,
    sender_id TEXT NOT NULL,
    standing TEXT NOT NULL CHECK (standing IN ('approved', 'owner', 'blocked')),
    body TEXT NOT NULL,
    PRIMARY KEY (channel, account_id, sender_id)
) WITHOUT ROWID;
CREATE TABLE progress (
    id INTEGER PRIMARY KEY REFERENCES outbox ON DELETE CASCADE,
    progress TEXT NOT NULL
);
INSERT INTO "progress" VALUES(63211090953327759,'{"first_tried":1798900690.9576664,"reason":"Telegram answered 403: Forbidden: bot was blocked by the user"}');
INSERT INTO "progress" VALUES(63211094221589759,'{"first_tried":1798900694.9991806,"reason":"not sent: Telegram answered 502: not a Bot API response"}');
CREATE TABLE schedules (
    id TEXT PRIMARY KEY,
    creator TEXT NOT NULL,
    version INTEGER NOT NULL,
    is_running INTEGER NOT NULL,
    due REAL,
    body TEXT NOT NULL
) WITHOUT ROWID;
INSERT INTO "schedules" VALUES('2be38c07fd','telegram:default:1',0,0,1.79890429104297924038e+09,'{"id":"2be38c07fd","name":"water the plants","prompt":"water the plants","kind":"every","when":"1h","timezone":"UTC","session":"fresh","creator":{"channel":"telegram","account_id":"default","sender_id":"1"},"conversation":{"channel":"telegram","account_id":"default","chat_id":"1"},"chat_type":"direct","tools":["message","read","apply_patch","cron","spawn_agent","propose_skill","web_fetch"],"created":1798900691.0429792,"due":1798904291.0429792,"version":0,"run_id":null,"disabled_because":null,"failures":0,"undelivered":0,"last_run":null,"last_status":null,"last_error":null}');
INSERT INTO "schedules" VALUES('d2e2cc5dbc','telegram:default:1',1,1,NULL,'{"id":"d2e2cc5dbc","name":"take the cake out","prompt":"take the cake out","kind":"at","when":"2027-01-02T14:38:14+00:00","timezone":"UTC","session":"main","creator":{"channel":"telegram","account_id":"default","sender_id":"1"},"conversation":{"channel":"telegram","account_id":"default","chat_id":"1"},"chat_type":"direct","tools":["message","read","apply_patch","cron","spawn_agent","propose_skill","web_fetch"],"created":1798900691.0837288,"due":1798900694.0837288,"version":1,"run_id":63211094086546759,"disabled_because":null,"failures":0,"undelivered":0,"last_run":null,"last_status":null,"last_error":null}');
CREATE TABLE sessions (
    id TEXT PRIMARY KEY,
    key TEXT NOT NULL,
    is_current INTEGER NOT NULL,
    updated REAL NOT NULL,
    window_start INTEGER NOT NULL,
    body TEXT NOT NULL
) WITHOUT ROWID;
INSERT INTO "sessions" VALUES('1a2d6d62ff93c6314','agent:main:telegram:default:direct:6',1,1.79890069095325279236e+09,0,'{"id":"1a2d6d62ff93c6314","key":"agent:main:telegram:default:direct:6","agent_id":"main","started":1798900690.937401,"updated":1798900690.9532528,"last_input":1798900690.953213,"conversation":{"channel":"telegram","account_id":"default","chat_id":"6"},"message_count":2,"turns":1,"tokens":305}');
INSERT INTO "sessions" VALUES('1a2d6d6303effe348','agent:main:telegram:default:direct:1',1,1.79890069108842587473e+09,0,'{"id":"1a2d6d6303effe348","key":"agent:main:telegram:default:direct:1","agent_id":"main","started":1798900691.0063498,"updated":1798900691.0884259,"last_input":1798900691.0884023,"conversation":{"channel":"telegram","account_id":"default","chat_id":"1"},"message_count":8,"turns":2,"tokens":4381}');
INSERT INTO "sessions" VALUES('1a2d6d63c84a9428a','agent:main:telegram:default:direct:9',1,1.79890069414854860308e+09,0,'{"id":"1a2d6d63c84a9428a","key":"agent:main:telegram:default:direct:9","agent_id":"main","started":1798900694.1485486,"updated":1798900694.1485486,"last_input":1798900694.1485486,"conversation":{"channel":"telegram","account_id":"default","chat_id":"9"}}');
INSERT INTO "sessions" VALUES('1a2d6d63cbc8890a4','agent:main:telegram:default:direct:10',1,1798900694.22104,0,'{"id":"1a2d6d63cbc8890a4","key":"agent:main:telegram:default:direct:10","agent_id":"main","started":1798900694.2043917,"updated":1798900694.22104,"last_input":1798900694.2209892,"conversation":{"channel":"telegram","account_id":"default","chat_id":"10"},"message_count":2,"turns":1,"tokens":306}');
INSERT INTO "sessions" VALUES('1a2d6d63cc193dc02','agent:main:telegram:default:direct:7',1,1.79890069422151494026e+09,0,'{"id":"1a2d6d63cc193dc02","key":"agent:main:telegram:default:direct:7","agent_id":"main","started":1798900694.20938,"updated":1798900694.221515,"last_input":1798900694.2214894,"conversation":{"channel":"telegram","account_id":"default","chat_id":"7"},"message_count":2,"turns":1,"tokens":305}');
CREATE TABLE signals (
    topic TEXT NOT NULL,
    body TEXT NOT NULL
);
CREATE TABLE skill_events (
    sequence INTEGER PRIMARY KEY,
    id TEXT NOT NULL UNIQUE,
    proposal_id TEXT NOT NULL,
    event TEXT NOT NULL
);
CREATE TABLE skill_lock (id INTEGER PRIMARY KEY);
CREATE TABLE skill_news (id INTEGER PRIMARY KEY, news TEXT NOT NULL);
CREATE TABLE skill_proposals (
    id TEXT PRIMARY KEY,
    name TEXT NOT NULL,
    status TEXT NOT NULL CHECK (status IN ('pending', 'applied', 'rejected', 'quarantined', 'stale')),
    revision INTEGER NOT NULL,
    base TEXT NOT NULL,
    created REAL NOT NULL,
    summary TEXT NOT NULL,
    contents TEXT NOT NULL,
    evaluations TEXT NOT NULL
);
CREATE TABLE skills (
    name TEXT PRIMARY KEY,
    tree TEXT NOT NULL,
    summary TEXT NOT NULL,
    bundle TEXT NOT NULL
);
CREATE TABLE state (
    scope TEXT NOT NULL,
    key TEXT NOT NULL,
    expires REAL,
    value TEXT NOT NULL,
    PRIMARY KEY (scope, key)
) WITHOUT ROWID;
CREATE TABLE steps (
    job_id INTEGER NOT NULL,
    seq INTEGER NOT NULL,
    message TEXT NOT NULL,
    PRIMARY KEY (job_id, seq)
);
CREATE TABLE subagents (
    id TEXT PRIMARY KEY,
    ancestors TEXT NOT NULL,
    requester_session TEXT NOT NULL,
    chat TEXT NOT NULL,
    sender TEXT NOT NULL,
    body TEXT NOT NULL
) WITHOUT ROWID;
CREATE TABLE tickets (
    digest TEXT PRIMARY KEY,
    expires REAL NOT NULL,
    used_by TEXT,
    body TEXT NOT NULL
) WITHOUT ROWID;
CREATE TABLE traces (
    id INTEGER PRIMARY KEY,
    conversation TEXT NOT NULL,
    sender TEXT NOT NULL,
    steps TEXT NOT NULL
);
INSERT INTO "traces" VALUES(63211090927047759,'telegram:default:6','6','[1798900690.927109,"access","","admitted: open to everyone",null]
[1798900690.9324646,"before_dispatch","keeper","ok",0.2]
[1798900690.9530687,"model","simulated","answered (305 tokens)",11.27]
[1798900690.957396,"before_deliver","keeper.check","ok",0.22]
[1798900690.9598384,"reply","final","held as 63211090953327759: Telegram answered 403: Forbidden: bot was blocked by the user",null]
');
INSERT INTO "traces" VALUES(63211090971258759,'telegram:default:11','11','[1798900690.971335,"access","","admitted: open to everyone",null]
[1798900690.9757767,"queue","","held: it was running at each of 3 crashes",null]
[1798900690.979844,"before_deliver","keeper.check","ok",0.05]
[1798900690.9835775,"send","chunk 1 of 1","sent",3.45]
[1798900690.9836104,"reply","final","delivered",null]
');
INSERT INTO "traces" VALUES(63211090998576759,'telegram:default:1','1','[1798900690.9986906,"access","","admitted: owner",null]
[1798900691.0027978,"before_dispatch","keeper","ok",0.06]
[1798900691.0379655,"model","simulated","answered (1042 tokens)",9.1]
[1798900691.045369,"tool","cron","ok",2.92]
[1798900691.052601,"model","simulated","answered (1094 tokens)",1.1]
[1798900691.0576398,"before_deliver","keeper.check","ok",0.05]
[1798900691.058906,"send","chunk 1 of 1","sent",1.08]
[1798900691.0589285,"reply","final","delivered",null]
');
INSERT INTO "traces" VALUES(63211091070362759,'telegram:default:1','1','[1798900691.0704215,"access","","admitted: owner",null]
[1798900691.072319,"before_dispatch","keeper","ok",0.05]
[1798900691.0760648,"model","simulated","answered (1096 tokens)",0.85]
[1798900691.0867689,"tool","cron","ok",3.36]
[1798900691.0882802,"model","simulated","answered (1149 tokens)",0.96]
[1798900691.0912578,"before_deliver","keeper.check","ok",0.05]
[1798900691.0925086,"send","chunk 1 of 1","sent",1.08]
[1798900691.0925257,"reply","final","delivered",null]
');
INSERT INTO "traces" VALUES(63211094086546759,'telegram:default:1','1','[1798900694.1009314,"cron","d2e2cc5dbc","began",null]
[1798900695.3549101,"model","simulated","aborted",1244.92]
');
INSERT INTO "traces" VALUES(63211094125905759,'telegram:default:9','9','[1798900694.1259663,"access","","admitted: open to everyone",null]
[1798900694.1412663,"before_dispatch","keeper","ok",0.11]
[1798900695.3553114,"model","simulated","aborted",1206.21]
');
INSERT INTO "traces" VALUES(63211094171713759,'telegram:default:9','9','[1798900694.1717908,"access","","admitted: open to everyone",null]
[1798900694.1919851,"before_dispatch","keeper","ok",0.17]
');
INSERT INTO "traces" VALUES(63211094171878759,'telegram:default:8','8','[1798900694.1719005,"access","","admitted: open to everyone",null]
[1798900695.3554928,"before_dispatch","keeper","interrupted",1163.62]
');
INSERT INTO "traces" VALUES(63211094171949759,'telegram:default:10','10','[1798900694.171967,"access","","admitted: open to everyone",null]
[1798900694.1921206,"before_dispatch","keeper","ok",0.22]
[1798900694.2207844,"model","simulated","answered (306 tokens)",12.06]
[1798900695.4603553,"before_deliver","keeper.check","interrupted",1221.47]
');
INSERT INTO "traces" VALUES(63211094171999759,'telegram:default:7','7','[1798900694.1720116,"access","","admitted: open to everyone",null]
[1798900694.1921518,"before_dispatch","keeper","ok",0.23]
[1798900694.2213635,"model","simulated","answered (305 tokens)",11.6]
[1798900694.2395105,"before_deliver","keeper.check","ok",0.59]
[1798900694.2488372,"send","chunk 1 of 1","not sent: Telegram answered 502: not a Bot API response",8.97]
[1798900694.5120976,"send","chunk 1 of 1","not sent: Telegram answered 502: not a Bot API response",5.7]
[1798900695.0084913,"send","chunk 1 of 1","not sent: Telegram answered 502: not a Bot API response",9.29]
');
CREATE TABLE transcript (
    session_id TEXT NOT NULL,
    seq INTEGER NOT NULL,
    at REAL NOT NULL,
    message TEXT NOT NULL,
    PRIMARY KEY (session_id, seq)
);
INSERT INTO "transcript" VALUES('1a2d6d62ff93c6314',0,1.79890069095325279236e+09,'{"role":"user","content":"refused"}');
INSERT INTO "transcript" VALUES('1a2d6d62ff93c6314',1,1.79890069095325279236e+09,'{"role":"assistant","content":"You said: refused"}');
INSERT INTO "transcript" VALUES('1a2d6d6303effe348',0,1.79890069105277824405e+09,'{"role":"user","content":"hourly"}');
INSERT INTO "transcript" VALUES('1a2d6d6303effe348',1,1.79890069105277824405e+09,'{"role":"assistant","tool_calls":[{"id":"call_2","name":"cron","arguments":"{\"action\":\"add\",\"every\":\"1h\",\"prompt\":\"water the plants\",\"session\":\"fresh\"}"}]}');
INSERT INTO "transcript" VALUES('1a2d6d6303effe348',2,1.79890069105277824405e+09,'{"role":"tool","content":"Added 2be38c07fd: every 1h, next on Saturday 2027-01-02 15:38 UTC: ''water the plants''\nIt is now Saturday 2027-01-02 14:38 UTC.","tool_call_id":"call_2"}');
INSERT INTO "transcript" VALUES('1a2d6d6303effe348',3,1.79890069105277824405e+09,'{"role":"assistant","content":"Added."}');
INSERT INTO "transcript" VALUES('1a2d6d6303effe348',4,1.79890069108842587473e+09,'{"role":"user","content":"remind me"}');
INSERT INTO "transcript" VALUES('1a2d6d6303effe348',5,1.79890069108842587473e+09,'{"role":"assistant","tool_calls":[{"id":"call_5","name":"cron","arguments":"{\"action\":\"add\",\"at\":\"in 3s\",\"prompt\":\"take the cake out\"}"}]}');
INSERT INTO "transcript" VALUES('1a2d6d6303effe348',6,1.79890069108842587473e+09,'{"role":"tool","content":"Added d2e2cc5dbc: at 2027-01-02T14:38:14+00:00, next on Saturday 2027-01-02 14:38 UTC: ''take the cake out''\nIt is now Saturday 2027-01-02 14:38 UTC.","tool_call_id":"call_5"}');
INSERT INTO "transcript" VALUES('1a2d6d6303effe348',7,1.79890069108842587473e+09,'{"role":"assistant","content":"Added."}');
INSERT INTO "transcript" VALUES('1a2d6d63cbc8890a4',0,1798900694.22104,'{"role":"user","content":"unchecked"}');
INSERT INTO "transcript" VALUES('1a2d6d63cbc8890a4',1,1798900694.22104,'{"role":"assistant","content":"You said: unchecked"}');
INSERT INTO "transcript" VALUES('1a2d6d63cc193dc02',0,1.79890069422151494026e+09,'{"role":"user","content":"unsent"}');
INSERT INTO "transcript" VALUES('1a2d6d63cc193dc02',1,1.79890069422151494026e+09,'{"role":"assistant","content":"You said: unsent"}');
CREATE TABLE usage (
    sender TEXT NOT NULL,
    day TEXT NOT NULL,
    model TEXT NOT NULL,
    writer INTEGER NOT NULL,
    calls INTEGER NOT NULL,
    input INTEGER NOT NULL,
    output INTEGER NOT NULL,
    cache_read INTEGER NOT NULL,
    PRIMARY KEY (sender, day, model, writer)
) WITHOUT ROWID;
INSERT INTO "usage" VALUES('','2027-01-02','simulated',759,7,5276,21,0);
INSERT INTO "usage" VALUES('telegram:1','2027-01-02','simulated',759,4,4375,6,0);
INSERT INTO "usage" VALUES('telegram:10','2027-01-02','simulated',759,1,301,5,0);
INSERT INTO "usage" VALUES('telegram:6','2027-01-02','simulated',759,1,300,5,0);
INSERT INTO "usage" VALUES('telegram:7','2027-01-02','simulated',759,1,300,5,0);
CREATE INDEX inbox_open ON inbox (queue) WHERE job IS NOT NULL;
CREATE INDEX outbox_queue ON outbox (queue, state);
CREATE UNIQUE INDEX sessions_current ON sessions (key) WHERE is_current = 1;
CREATE INDEX sessions_key ON sessions (key);
CREATE INDEX sessions_updated ON sessions (updated);
CREATE INDEX leases_host ON leases (host);
CREATE INDEX schedules_due ON schedules (due) WHERE due IS NOT NULL;
CREATE INDEX schedules_running ON schedules (id) WHERE is_running = 1;
CREATE INDEX schedules_creator ON schedules (creator);
CREATE INDEX skill_proposals_status ON skill_proposals (status, name);
CREATE INDEX skill_events_proposal ON skill_events (proposal_id, sequence);
COMMIT;
PRAGMA user_version = 3;
