-- A store as replylane 0.1.0 wrote it. Never edit it: add a file for each later release.
BEGIN TRANSACTION;
CREATE TABLE audit (
    id INTEGER PRIMARY KEY,
    body TEXT NOT NULL
);
INSERT INTO "audit" VALUES(63199902909082745,'{"at":1798889502.90907,"action":"approve","subject":"telegram:default:5","by":"operator"}');
INSERT INTO "audit" VALUES(63199902910141745,'{"at":1798889502.9101338,"action":"approve","subject":"telegram:default:6","by":"operator"}');
INSERT INTO "audit" VALUES(63199902911122745,'{"at":1798889502.911115,"action":"approve","subject":"telegram:default:7","by":"operator"}');
INSERT INTO "audit" VALUES(63199902912896745,'{"at":1798889502.9128885,"action":"approve","subject":"telegram:default:8","by":"operator"}');
INSERT INTO "audit" VALUES(63199902914005745,'{"at":1798889502.9139974,"action":"approve","subject":"telegram:default:9","by":"operator"}');
INSERT INTO "audit" VALUES(63199902915052745,'{"at":1798889502.915046,"action":"block","subject":"telegram:default:4","by":"operator"}');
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
INSERT INTO "inbox" VALUES(63199902916057745,'telegram:default:7000000001:5:2','telegram:default:5','done',1,1,NULL);
INSERT INTO "inbox" VALUES(63199902934157745,'telegram:default:7000000001:5:4','telegram:default:5','done',1,1,NULL);
INSERT INTO "inbox" VALUES(63199902944843745,'telegram:default:7000000001:6:5','telegram:default:6','done',1,1,NULL);
INSERT INTO "inbox" VALUES(63199902960425745,'telegram:default:7000000001:1:6','telegram:default:1','done',1,1,NULL);
INSERT INTO "inbox" VALUES(63199903747853745,'telegram:default:7000000001:7:8','telegram:default:7','done',1,1,NULL);
INSERT INTO "inbox" VALUES(63199903758784745,'telegram:default:7000000001:9:9','telegram:default:9','turn',0,0,'{"id":63199903758784745,"queue":"telegram:default:9","message":{"conversation":{"channel":"telegram","account_id":"default","chat_id":"9"},"sender":{"id":"9","name":"User 9"},"message_id":"9","event_id":"7000000001:9:9","text":"unfinished","timestamp":1798889503.0},"has_steps":true,"phase":"turn","starts":1,"strikes":1,"marked_from":[0,0]}');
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
INSERT INTO "outbox" VALUES(63199902948259745,'telegram:default:6','held',1.79888950295532059663e+09,'{"to":{"channel":"telegram","account_id":"default","chat_id":"6"},"payload":{"text":"You said: held"},"origin":{"trace_id":63199902944843745,"session_key":"agent:main:telegram:default:direct:6","run_id":"63199902944843745","message_id":"5","sender_id":"6","usage":{"input":352,"output":4}},"chunks":[{"text":"You said: held"}]}');
INSERT INTO "outbox" VALUES(63199903753120745,'telegram:default:7','queued',1.79888950375312352183e+09,'{"to":{"channel":"telegram","account_id":"default","chat_id":"7"},"payload":{"text":"You said: queued"},"origin":{"trace_id":63199903747853745,"session_key":"agent:main:telegram:default:direct:7","run_id":"63199903747853745","message_id":"8","sender_id":"7","usage":{"input":482,"output":5}},"chunks":[{"text":"You said: queued"}]}');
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
INSERT INTO "people" VALUES('telegram','default','4','blocked','{"person":{"channel":"telegram","account_id":"default","sender_id":"4"},"standing":"blocked","by":"operator","at":1798889502.915046}');
INSERT INTO "people" VALUES('telegram','default','5','approved','{"person":{"channel":"telegram","account_id":"default","sender_id":"5"},"standing":"approved","by":"operator","at":1798889502.90907}');
INSERT INTO "people" VALUES('telegram','default','6','approved','{"person":{"channel":"telegram","account_id":"default","sender_id":"6"},"standing":"approved","by":"operator","at":1798889502.9101338}');
INSERT INTO "people" VALUES('telegram','default','7','approved','{"person":{"channel":"telegram","account_id":"default","sender_id":"7"},"standing":"approved","by":"operator","at":1798889502.911115}');
INSERT INTO "people" VALUES('telegram','default','8','approved','{"person":{"channel":"telegram","account_id":"default","sender_id":"8"},"standing":"approved","by":"operator","at":1798889502.9128885}');
INSERT INTO "people" VALUES('telegram','default','9','approved','{"person":{"channel":"telegram","account_id":"default","sender_id":"9"},"standing":"approved","by":"operator","at":1798889502.9139974}');
CREATE TABLE progress (
    id INTEGER PRIMARY KEY REFERENCES outbox ON DELETE CASCADE,
    progress TEXT NOT NULL
);
INSERT INTO "progress" VALUES(63199902948259745,'{"first_tried":1798889502.9488444,"reason":"Telegram answered 403: Forbidden: bot was blocked by the user"}');
INSERT INTO "progress" VALUES(63199903753120745,'{"first_tried":1798889503.7533348,"reason":"not sent: Telegram answered 502: not a Bot API response"}');
CREATE TABLE schedules (
    id TEXT PRIMARY KEY,
    creator TEXT NOT NULL,
    version INTEGER NOT NULL,
    is_running INTEGER NOT NULL,
    due REAL,
    body TEXT NOT NULL
) WITHOUT ROWID;
INSERT INTO "schedules" VALUES('13eb3eb80e','telegram:default:1',0,0,1798966800.0,'{"id":"13eb3eb80e","name":"Say good morning","prompt":"Say good morning","kind":"cron","when":"0 9 * * *","timezone":"UTC","session":"fresh","creator":{"channel":"telegram","account_id":"default","sender_id":"1"},"conversation":{"channel":"telegram","account_id":"default","chat_id":"1"},"chat_type":"direct","tools":["message","read","apply_patch","cron","spawn_agent","propose_skill","web_fetch","add"],"created":1798889502.9714575,"due":1798966800.0,"version":0,"run_id":null,"disabled_because":null,"failures":0,"undelivered":0,"last_run":null,"last_status":null,"last_error":null}');
CREATE TABLE sessions (
    id TEXT PRIMARY KEY,
    key TEXT NOT NULL,
    is_current INTEGER NOT NULL,
    updated REAL NOT NULL,
    window_start INTEGER NOT NULL,
    body TEXT NOT NULL
) WITHOUT ROWID;
INSERT INTO "sessions" VALUES('1a2d62b78c662c012','agent:main:telegram:default:direct:5',1,1.79888950292747831346e+09,0,'{"id":"1a2d62b78c662c012","key":"agent:main:telegram:default:direct:5","agent_id":"main","started":1798889502.918414,"updated":1798889502.9274783,"last_input":1798889502.927451,"conversation":{"channel":"telegram","account_id":"default","chat_id":"5"},"message_count":4,"turns":1,"tokens":711}');
INSERT INTO "sessions" VALUES('1a2d62b78e2c40186','agent:main:telegram:default:direct:6',1,1.79888950294820737845e+09,0,'{"id":"1a2d62b78e2c40186","key":"agent:main:telegram:default:direct:6","agent_id":"main","started":1798889502.9466946,"updated":1798889502.9482074,"last_input":1798889502.948177,"conversation":{"channel":"telegram","account_id":"default","chat_id":"6"},"message_count":2,"turns":1,"tokens":356}');
INSERT INTO "sessions" VALUES('1a2d62b78f2ad6118','agent:main:telegram:default:direct:1',1,1.79888950297592592236e+09,0,'{"id":"1a2d62b78f2ad6118","key":"agent:main:telegram:default:direct:1","agent_id":"main","started":1798889502.962859,"updated":1798889502.975926,"last_input":1798889502.9758923,"conversation":{"channel":"telegram","account_id":"default","chat_id":"1"},"message_count":4,"turns":1,"tokens":2237}');
INSERT INTO "sessions" VALUES('1a2d62b7c069dd1b8','agent:main:telegram:default:direct:7',1,1.79888950375305914875e+09,0,'{"id":"1a2d62b7c069dd1b8","key":"agent:main:telegram:default:direct:7","agent_id":"main","started":1798889503.7504137,"updated":1798889503.7530591,"last_input":1798889503.7530336,"conversation":{"channel":"telegram","account_id":"default","chat_id":"7"},"message_count":2,"turns":1,"tokens":487}');
INSERT INTO "sessions" VALUES('1a2d62b7c10d73b3d','agent:main:telegram:default:direct:9',1,1.79888950376072907452e+09,0,'{"id":"1a2d62b7c10d73b3d","key":"agent:main:telegram:default:direct:9","agent_id":"main","started":1798889503.760729,"updated":1798889503.760729,"last_input":1798889503.760729,"conversation":{"channel":"telegram","account_id":"default","chat_id":"9"}}');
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
INSERT INTO "skill_lock" VALUES(1);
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
INSERT INTO "skills" VALUES('greet','f98b4791d085a08267dc560762c3a4aa34f4cf79b2fa81cf6edf68854f9bf9f5','{"name":"greet","description":"How to greet.","source":"install","version":{"name":"greet","content_sha256":"743a027803accfe894fe88a2784fc86072b4f18a0200a0d20616024b86d790d2","tree_sha256":"f98b4791d085a08267dc560762c3a4aa34f4cf79b2fa81cf6edf68854f9bf9f5"}}','{"skill_md":"---\nname: greet\ndescription: How to greet.\n---\nSay hello.\n","tree_sha256":"f98b4791d085a08267dc560762c3a4aa34f4cf79b2fa81cf6edf68854f9bf9f5"}');
CREATE TABLE state (
    scope TEXT NOT NULL,
    key TEXT NOT NULL,
    expires REAL,
    value TEXT NOT NULL,
    PRIMARY KEY (scope, key)
) WITHOUT ROWID;
INSERT INTO "state" VALUES('conversation','telegram:default:8 binding',NULL,'{"plugin_id":"keeper","data":{"ticket":7},"bound_at":1798889502.938411}');
INSERT INTO "state" VALUES('injection','agent:main:telegram:default:direct:5 63199902937636745',4.95248950293781280531e+09,'{"plugin_id":"keeper","text":"an injection"}');
INSERT INTO "state" VALUES('plugin:keeper','note',NULL,'{"kept":[1,"two"]}');
CREATE TABLE steps (
    job_id INTEGER NOT NULL,
    seq INTEGER NOT NULL,
    message TEXT NOT NULL,
    PRIMARY KEY (job_id, seq)
);
INSERT INTO "steps" VALUES(63199903758784745,0,'{"role":"user","content":"unfinished"}');
INSERT INTO "steps" VALUES(63199903758784745,1,'{"role":"assistant","tool_calls":[{"id":"call_9","name":"add","arguments":"{\"a\":2,\"b\":2}"}]}');
INSERT INTO "steps" VALUES(63199903758784745,2,'{"role":"tool","content":"4","tool_call_id":"call_9"}');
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
INSERT INTO "traces" VALUES(63199902916057745,'telegram:default:5','5','[1798889502.916108,"access","","admitted: paired",null]
[1798889502.9245486,"model","simulated","answered (353 tokens)",2.09]
[1798889502.9259748,"tool","add","ok",0.29]
[1798889502.9273179,"model","simulated","answered (358 tokens)",0.73]
[1798889502.929906,"send","chunk 1 of 1","sent",1.64]
[1798889502.929934,"reply","final","delivered",null]
');
INSERT INTO "traces" VALUES(63199902934157745,'telegram:default:5','5','[1798889502.9341938,"access","","admitted: paired",null]
[1798889502.939552,"command","keep","ran",null]
');
INSERT INTO "traces" VALUES(63199902944843745,'telegram:default:6','6','[1798889502.9448779,"access","","admitted: paired",null]
[1798889502.9480581,"model","simulated","answered (356 tokens)",1.04]
[1798889502.9553177,"reply","final","held as 63199902948259745: Telegram answered 403: Forbidden: bot was blocked by the user",null]
');
INSERT INTO "traces" VALUES(63199902960425745,'telegram:default:1','1','[1798889502.9604564,"access","","admitted: owner",null]
[1798889502.970197,"model","simulated","answered (1094 tokens)",0.99]
[1798889502.973602,"tool","cron","ok",2.55]
[1798889502.9757662,"model","simulated","answered (1143 tokens)",1.63]
[1798889502.9790418,"send","chunk 1 of 1","sent",2.82]
[1798889502.9790668,"reply","final","delivered",null]
');
INSERT INTO "traces" VALUES(63199903747853745,'telegram:default:7','7','[1798889503.7479177,"access","","admitted: paired",null]
[1798889503.7529233,"model","simulated","answered (487 tokens)",0.85]
[1798889503.7554278,"send","chunk 1 of 1","not sent: Telegram answered 502: not a Bot API response",2.09]
');
INSERT INTO "traces" VALUES(63199903758784745,'telegram:default:9','9','[1798889503.7588234,"access","","admitted: paired",null]
[1798889503.762409,"model","simulated","answered (484 tokens)",1.4]
[1798889503.7633684,"tool","add","ok",0.27]
[1798889503.8720498,"model","simulated","aborted",108.06]
');
CREATE TABLE transcript (
    session_id TEXT NOT NULL,
    seq INTEGER NOT NULL,
    at REAL NOT NULL,
    message TEXT NOT NULL,
    PRIMARY KEY (session_id, seq)
);
INSERT INTO "transcript" VALUES('1a2d62b78c662c012',0,1.79888950292747831346e+09,'{"role":"user","content":"1+2?"}');
INSERT INTO "transcript" VALUES('1a2d62b78c662c012',1,1.79888950292747831346e+09,'{"role":"assistant","tool_calls":[{"id":"call_1","name":"add","arguments":"{\"a\":1,\"b\":2}"}]}');
INSERT INTO "transcript" VALUES('1a2d62b78c662c012',2,1.79888950292747831346e+09,'{"role":"tool","content":"3","tool_call_id":"call_1"}');
INSERT INTO "transcript" VALUES('1a2d62b78c662c012',3,1.79888950292747831346e+09,'{"role":"assistant","content":"It is 3."}');
INSERT INTO "transcript" VALUES('1a2d62b78e2c40186',0,1.79888950294820737845e+09,'{"role":"user","content":"held"}');
INSERT INTO "transcript" VALUES('1a2d62b78e2c40186',1,1.79888950294820737845e+09,'{"role":"assistant","content":"You said: held"}');
INSERT INTO "transcript" VALUES('1a2d62b78f2ad6118',0,1.79888950297592592236e+09,'{"role":"user","content":"daily"}');
INSERT INTO "transcript" VALUES('1a2d62b78f2ad6118',1,1.79888950297592592236e+09,'{"role":"assistant","tool_calls":[{"id":"call_5","name":"cron","arguments":"{\"action\":\"add\",\"cron\":\"0 9 * * *\",\"prompt\":\"Say good morning\"}"}]}');
INSERT INTO "transcript" VALUES('1a2d62b78f2ad6118',2,1.79888950297592592236e+09,'{"role":"tool","content":"Added 13eb3eb80e: cron 0 9 * * *, next on Sunday 2027-01-03 09:00 UTC: ''Say good morning''\nIt is now Saturday 2027-01-02 11:31 UTC.","tool_call_id":"call_5"}');
INSERT INTO "transcript" VALUES('1a2d62b78f2ad6118',3,1.79888950297592592236e+09,'{"role":"assistant","content":"ok"}');
INSERT INTO "transcript" VALUES('1a2d62b7c069dd1b8',0,1.79888950375305914875e+09,'{"role":"user","content":"queued"}');
INSERT INTO "transcript" VALUES('1a2d62b7c069dd1b8',1,1.79888950375305914875e+09,'{"role":"assistant","content":"You said: queued"}');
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
INSERT INTO "usage" VALUES('','2027-01-02','simulated',745,7,4259,16,0);
INSERT INTO "usage" VALUES('telegram:1','2027-01-02','simulated',745,2,2235,2,0);
INSERT INTO "usage" VALUES('telegram:5','2027-01-02','simulated',745,2,707,4,0);
INSERT INTO "usage" VALUES('telegram:6','2027-01-02','simulated',745,1,352,4,0);
INSERT INTO "usage" VALUES('telegram:7','2027-01-02','simulated',745,1,482,5,0);
INSERT INTO "usage" VALUES('telegram:9','2027-01-02','simulated',745,1,483,1,0);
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
