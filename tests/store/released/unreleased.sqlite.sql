-- A store as replylane left it at 1798914263, by make.py. Never edit it.
BEGIN TRANSACTION;
CREATE TABLE approvals (
    id TEXT PRIMARY KEY,
    job_id INTEGER,
    ending TEXT,
    body TEXT NOT NULL
) WITHOUT ROWID;
INSERT INTO "approvals" VALUES('327a593e',63224648087087020,NULL,'{"id":"327a593e","choices":["allow-once","allow-always","deny"],"places":[{"channel":"telegram","account_id":"default","chat_id":"1"},{"channel":"discord","account_id":"default","chat_id":"1"}],"expires":1798914848.1002076,"message_id":63224648087087020,"subject":"17f6b32e2e20fc54b67f5e9e037909feee372a8b61a446f695da08519f067b1c"}');
INSERT INTO "approvals" VALUES('b84aa78b',63224647988896020,'allow-always','{"id":"b84aa78b","choices":["allow-once","allow-always","deny"],"places":[{"channel":"telegram","account_id":"default","chat_id":"1"}],"expires":1798914848.0162542,"message_id":63224647988896020,"subject":"80fdf3dbb11de7300812482f6e71a368d1fb52e3bfb3ac56559a4e2840cdaa17"}');
CREATE TABLE attachment_pieces (
    id INTEGER NOT NULL REFERENCES attachments ON DELETE CASCADE,
    part TEXT NOT NULL CHECK (part IN ('original', 'text', 'pictures')),
    seq INTEGER NOT NULL,
    padding TEXT NOT NULL,
    data BLOB NOT NULL,
    PRIMARY KEY (id, part, seq)
);
INSERT INTO "attachment_pieces" VALUES(63224647792205020,'original',0,'null',X'312E206534206335');
INSERT INTO "attachment_pieces" VALUES(63224647792205020,'text',0,'null',X'312E206534206335');
CREATE TABLE attachments (
    id INTEGER PRIMARY KEY,
    session_id TEXT NOT NULL REFERENCES sessions ON DELETE CASCADE,
    session_key TEXT NOT NULL,
    number INTEGER NOT NULL,
    at REAL NOT NULL,
    size INTEGER NOT NULL,
    is_kept INTEGER NOT NULL,
    about TEXT NOT NULL,
    UNIQUE (session_id, number)
);
INSERT INTO "attachments" VALUES(63224647792205020,'1a2d7a50b9ac7c03b','agent:main:telegram:default:direct:5',1,1.79891424779221200942e+09,50000,1,'{"attachment":{"number":1,"kind":"document","name":"moves.txt","mime_type":"text/plain","size":8},"run_id":"63224647684566020","turn":2,"heading":"[File moves.txt]","characters":8,"shown":8,"sender":"telegram:default:5"}');
CREATE TABLE audit (
    id INTEGER PRIMARY KEY,
    body TEXT NOT NULL
);
INSERT INTO "audit" VALUES(63224647379887020,'{"at":1798914247.3798776,"action":"allow group","subject":"telegram:default:-4000000002","by":"telegram:default:1","name":"Chess club"}');
INSERT INTO "audit" VALUES(63224647962929020,'{"at":1798914247.962912,"action":"block","subject":"telegram:default:99","by":"test"}');
CREATE TABLE commits (
    host TEXT PRIMARY KEY REFERENCES hosts ON DELETE CASCADE,
    count INTEGER NOT NULL
);
CREATE TABLE cursors (
    account TEXT NOT NULL,
    conversation TEXT NOT NULL,
    position INTEGER NOT NULL,
    at REAL NOT NULL, person TEXT,
    PRIMARY KEY (account, conversation)
) WITHOUT ROWID;
INSERT INTO "cursors" VALUES('discord:default','{"channel":"discord","account_id":"default","chat_id":"5"}',1588986266886602752,1.79891424796647500993e+09,'5');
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
INSERT INTO "inbox" VALUES(63224647369150020,'telegram:default:7000000001:press:1004','telegram:default:1','done',1,1,NULL);
INSERT INTO "inbox" VALUES(63224647399870020,'telegram:default:7000000001:-4000000002:1006','telegram:default:-4000000002','done',1,1,NULL);
INSERT INTO "inbox" VALUES(63224647499663020,'telegram:default:7000000001:5:1009','telegram:default:5','done',1,1,NULL);
INSERT INTO "inbox" VALUES(63224647567879020,'telegram:default:7000000001:5:1011','telegram:default:5','done',1,1,NULL);
INSERT INTO "inbox" VALUES(63224647618742020,'telegram:default:7000000001:5:1014','telegram:default:5','done',1,1,NULL);
INSERT INTO "inbox" VALUES(63224647684566020,'telegram:default:7000000001:5:1018','telegram:default:5','done',1,1,NULL);
INSERT INTO "inbox" VALUES(63224647813910020,'telegram:default:7000000001:1:1020','telegram:default:1','done',1,1,NULL);
INSERT INTO "inbox" VALUES(63224647841165020,'telegram:default:7000000001:6:1023','telegram:default:6','done',1,1,NULL);
INSERT INTO "inbox" VALUES(63224647888077020,'telegram:default:7000000001:reaction:1798914247:500010','telegram:default:6','done',0,0,NULL);
INSERT INTO "inbox" VALUES(63224647898834020,'telegram:default:7000000001:7:1025','telegram:default:7','done',1,1,NULL);
INSERT INTO "inbox" VALUES(63224647966304020,'discord:default:1588986266886602752','discord:default:5','done',1,1,NULL);
INSERT INTO "inbox" VALUES(63224647988896020,'telegram:default:7000000001:1:1029','telegram:default:1','done',1,1,NULL);
INSERT INTO "inbox" VALUES(63224648033585020,'telegram:default:7000000001:press:1031','telegram:default:1','done',1,1,NULL);
INSERT INTO "inbox" VALUES(63224648043373020,'telegram:default:7000000001:9:1032','telegram:default:9','done',1,1,NULL);
INSERT INTO "inbox" VALUES(63224648087087020,'telegram:default:7000000001:8:1036','telegram:default:8','turn',0,0,'{"id":63224648087087020,"queue":"telegram:default:8","message":{"conversation":{"channel":"telegram","account_id":"default","chat_id":"8"},"sender":{"id":"8","name":"User 8"},"message_id":"1036","event_id":"7000000001:8:1036","text":"refund 2","timestamp":1798914248.0},"has_steps":true,"phase":"turn","starts":1,"strikes":1,"marked_from":[0,0]}');
INSERT INTO "inbox" VALUES(63224648122399020,'telegram:default:7000000001:10:1039','telegram:default:10','turn',0,0,'{"id":63224648122399020,"queue":"telegram:default:10","message":{"conversation":{"channel":"telegram","account_id":"default","chat_id":"10"},"sender":{"id":"10","name":"User 10"},"message_id":"1039","event_id":"7000000001:10:1039","text":"parked","timestamp":1798914248.0},"has_steps":true,"phase":"turn","waiting_since":1798914248.1366644,"was_told":true}');
CREATE TABLE leases (
    name TEXT PRIMARY KEY,
    host TEXT NOT NULL REFERENCES hosts ON DELETE CASCADE
);
CREATE TABLE names (
    kind TEXT NOT NULL CHECK (kind IN ('person', 'chat')),
    key TEXT NOT NULL,
    channel TEXT NOT NULL,
    account_id TEXT NOT NULL,
    id TEXT NOT NULL,
    name TEXT NOT NULL,
    username TEXT NOT NULL,
    chat_id TEXT,
    is_admitted INTEGER NOT NULL,
    seen REAL NOT NULL,
    handle TEXT NOT NULL,
    words TEXT NOT NULL,
    mark INTEGER NOT NULL,
    PRIMARY KEY (kind, key)
) WITHOUT ROWID;
INSERT INTO "names" VALUES('chat','telegram:default:-4000000002','telegram','default','-4000000002','Chess club','',NULL,1,1798914247.39996,'','chess club',0);
INSERT INTO "names" VALUES('person','discord:default:5','discord','default','5','user5','user5','5',1,1.79891424796633410451e+09,'user5','user5',1973936686);
INSERT INTO "names" VALUES('person','telegram:default:1','telegram','default','1','User 1','','1',1,1.79891424736920142171e+09,'','user 1',2713395174);
INSERT INTO "names" VALUES('person','telegram:default:10','telegram','default','10','User 10','','10',1,1.79891424812242865568e+09,'','user 10',3718060794);
INSERT INTO "names" VALUES('person','telegram:default:5','telegram','default','5','Grace','','5',1,1.79891424768460345268e+09,'','grace',2943176228);
INSERT INTO "names" VALUES('person','telegram:default:6','telegram','default','6','User 6','','6',1,1.79891424788809943199e+09,'','user 6',2426611857);
INSERT INTO "names" VALUES('person','telegram:default:7','telegram','default','7','User 7','','7',1,1.79891424789886832233e+09,'','user 7',294014390);
INSERT INTO "names" VALUES('person','telegram:default:8','telegram','default','8','User 8','','8',1,1.7989142480871162414e+09,'','user 8',4069738111);
INSERT INTO "names" VALUES('person','telegram:default:9','telegram','default','9','User 9','','9',1,1.7989142480433983803e+09,'','user 9',1941316440);
INSERT INTO "names" VALUES('person','telegram:default:99','telegram','default','99','','',NULL,0,0.0,'','',0);
CREATE TABLE outbox (
    id INTEGER PRIMARY KEY,
    queue TEXT NOT NULL,
    state TEXT NOT NULL CHECK (state IN ('queued', 'held', 'preview')),
    since REAL NOT NULL,
    letter TEXT NOT NULL
, is_retried INTEGER NOT NULL DEFAULT 0);
INSERT INTO "outbox" VALUES(63224648069297020,'telegram:default:9','held',1.79891424807389283175e+09,'{"to":{"channel":"telegram","account_id":"default","chat_id":"9"},"payload":{"text":"You said: withheld"},"origin":{"trace_id":63224648043373020,"session_key":"agent:main:telegram:default:direct:9","run_id":"63224648043373020","message_id":"1032","sender_id":"9","usage":{"input":934,"output":5,"cost":0.000939},"sequence":1,"entry":["1a2d7a50d814bb7c9",0]},"owes":["shop.check"]}',1);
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
    body TEXT NOT NULL, at REAL NOT NULL DEFAULT 0,
    PRIMARY KEY (channel, account_id, sender_id)
) WITHOUT ROWID;
INSERT INTO "people" VALUES('telegram','default','99','blocked','{"person":{"channel":"telegram","account_id":"default","sender_id":"99"},"standing":"blocked","by":"test","at":1798914247.962912}',1.79891424796291208264e+09);
CREATE TABLE progress (
    id INTEGER PRIMARY KEY REFERENCES outbox ON DELETE CASCADE,
    progress TEXT NOT NULL
);
INSERT INTO "progress" VALUES(63224648069297020,'{"reason":"stage shop.check failed (ConnectionError)","is_retried":true}');
CREATE TABLE schedules (
    id TEXT PRIMARY KEY,
    creator TEXT NOT NULL,
    version INTEGER NOT NULL,
    is_running INTEGER NOT NULL,
    due REAL,
    body TEXT NOT NULL
) WITHOUT ROWID;
INSERT INTO "schedules" VALUES('575bb94dda','telegram:default:5',0,0,1.79900064764427781104e+09,'{"id":"575bb94dda","name":"water the plants","prompt":"water the plants","kind":"every","when":"1d","timezone":"Europe/Lisbon","session":"fresh","creator":{"channel":"telegram","account_id":"default","sender_id":"5"},"conversation":{"channel":"telegram","account_id":"default","chat_id":"5"},"chat_type":"direct","tools":["message","web_fetch","cron","memory_save","memory_search","memory_forget","ask_for_human","refund"],"created":1798914247.6442778,"due":1799000647.6442778,"has_outside_text":false,"addresses":[],"is_paused":false,"is_trial":false,"version":0,"run_id":null,"disabled_because":null,"failures":0,"undelivered":0,"last_run":null,"last_run_id":null,"last_status":null,"last_error":null}');
CREATE TABLE sessions (
    id TEXT PRIMARY KEY,
    key TEXT NOT NULL,
    is_current INTEGER NOT NULL,
    updated REAL NOT NULL,
    window_start INTEGER NOT NULL,
    body TEXT NOT NULL
, person TEXT) WITHOUT ROWID;
INSERT INTO "sessions" VALUES('1a2d7a50b065594f0','agent:main:telegram:default:group:-4000000002',1,1.79891424746583938592e+09,0,'{"id":"1a2d7a50b065594f0","key":"agent:main:telegram:default:group:-4000000002","agent_id":"main","started":1798914247.4301438,"updated":1798914247.4658394,"last_input":1798914247.465777,"conversation":{"channel":"telegram","account_id":"default","chat_id":"-4000000002"},"message_count":2,"turns":1,"tokens":512,"priced_tokens":512,"cost":0.000512,"first_speaker":"bf3c07b3f97dc7a2"}',NULL);
INSERT INTO "sessions" VALUES('1a2d7a50b9ac7c03b','agent:main:telegram:default:direct:5',1,1.79891424779724788665e+09,0,'{"id":"1a2d7a50b9ac7c03b","key":"agent:main:telegram:default:direct:5","agent_id":"main","started":1798914247.5780337,"updated":1798914247.797248,"last_input":1798914247.7971952,"conversation":{"channel":"telegram","account_id":"default","chat_id":"5"},"message_count":10,"turns":3,"tokens":4813,"priced_tokens":4813,"cost":0.0048130000000000004,"person":"telegram:default:5","attachments":1,"attached_at":1798914247.7919154,"has_outside_text":true}','telegram:default:5');
INSERT INTO "sessions" VALUES('1a2d7a50c8e589555','agent:main:telegram:default:direct:1',1,1.79891424806793236729e+09,0,'{"id":"1a2d7a50c8e589555","key":"agent:main:telegram:default:direct:1","agent_id":"main","started":1798914247.8220408,"updated":1798914248.0679324,"last_input":1798914248.0678895,"conversation":{"channel":"telegram","account_id":"default","chat_id":"1"},"message_count":8,"turns":2,"tokens":5713,"priced_tokens":5713,"cost":0.005713,"person":"telegram:default:1","has_outside_text":true}','telegram:default:1');
INSERT INTO "sessions" VALUES('1a2d7a50cc12ca757','agent:main:telegram:default:direct:6',1,1.79891424787684607502e+09,0,'{"id":"1a2d7a50cc12ca757","key":"agent:main:telegram:default:direct:6","agent_id":"main","started":1798914247.8733642,"updated":1798914247.876846,"last_input":1798914247.8767955,"conversation":{"channel":"telegram","account_id":"default","chat_id":"6"},"message_count":2,"turns":1,"tokens":940,"priced_tokens":940,"cost":0.00094,"person":"telegram:default:6"}','telegram:default:6');
INSERT INTO "sessions" VALUES('1a2d7a50d2728afcc','agent:main:discord:default:direct:5',1,1.79891424797757267951e+09,0,'{"id":"1a2d7a50d2728afcc","key":"agent:main:discord:default:direct:5","agent_id":"main","started":1798914247.97556,"updated":1798914247.9775727,"last_input":1798914247.9775262,"conversation":{"channel":"discord","account_id":"default","chat_id":"5"},"message_count":2,"turns":1,"tokens":946,"priced_tokens":946,"cost":0.000946,"person":"discord:default:5"}','discord:default:5');
INSERT INTO "sessions" VALUES('1a2d7a50d814bb7c9','agent:main:telegram:default:direct:9',1,1.79891424806925129893e+09,0,'{"id":"1a2d7a50d814bb7c9","key":"agent:main:telegram:default:direct:9","agent_id":"main","started":1798914248.065532,"updated":1798914248.0692513,"last_input":1798914248.0692177,"conversation":{"channel":"telegram","account_id":"default","chat_id":"9"},"message_count":2,"turns":1,"tokens":939,"priced_tokens":939,"cost":0.000939,"person":"telegram:default:9"}','telegram:default:9');
INSERT INTO "sessions" VALUES('1a2d7a50d9c3a4a78','agent:main:telegram:default:direct:8',1,1.79891424809206533432e+09,0,'{"id":"1a2d7a50d9c3a4a78","key":"agent:main:telegram:default:direct:8","agent_id":"main","started":1798914248.0920653,"updated":1798914248.0920653,"last_input":1798914248.0920653,"conversation":{"channel":"telegram","account_id":"default","chat_id":"8"},"person":"telegram:default:8"}','telegram:default:8');
INSERT INTO "sessions" VALUES('1a2d7a50dc1fbc87a','agent:main:telegram:default:direct:10',1,1.79891425563883948328e+09,0,'{"id":"1a2d7a50dc1fbc87a","key":"agent:main:telegram:default:direct:10","agent_id":"main","started":1798914248.129949,"updated":1798914255.6388395,"last_input":1798914248.129949,"conversation":{"channel":"telegram","account_id":"default","chat_id":"10"},"person":"telegram:default:10"}','telegram:default:10');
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
CREATE TABLE spending (
    tally TEXT NOT NULL CHECK (tally IN ('everyone', 'person')),
    period TEXT NOT NULL,
    sender TEXT NOT NULL,
    agent TEXT NOT NULL,
    model TEXT NOT NULL,
    writer INTEGER NOT NULL,
    calls INTEGER NOT NULL,
    input INTEGER NOT NULL,
    output INTEGER NOT NULL,
    cache_read INTEGER NOT NULL,
    priced_tokens INTEGER NOT NULL,
    cost REAL NOT NULL,
    estimates INTEGER NOT NULL,
    PRIMARY KEY (tally, period, sender, agent, model, writer)
) WITHOUT ROWID;
INSERT INTO "spending" VALUES('everyone','2027-01-02','','main','simulated',20,14,14744,54,0,14798,1.47980000000000021243e-02,0);
INSERT INTO "spending" VALUES('person','2027-01','discord:5','main','simulated',0,1,938,8,0,946,0.000946,0);
INSERT INTO "spending" VALUES('person','2027-01','telegram:1','main','simulated',0,4,5704,9,0,5713,0.005713,0);
INSERT INTO "spending" VALUES('person','2027-01','telegram:5','main','simulated',0,6,5300,25,0,5325,0.005325,0);
INSERT INTO "spending" VALUES('person','2027-01','telegram:6','main','simulated',0,1,934,6,0,940,0.00094,0);
INSERT INTO "spending" VALUES('person','2027-01','telegram:8','main','simulated',0,1,934,1,0,935,0.000935,0);
INSERT INTO "spending" VALUES('person','2027-01','telegram:9','main','simulated',0,1,934,5,0,939,0.000939,0);
INSERT INTO "spending" VALUES('person','2027-01-02','discord:5','main','simulated',0,1,938,8,0,946,0.000946,0);
INSERT INTO "spending" VALUES('person','2027-01-02','telegram:1','main','simulated',0,4,5704,9,0,5713,0.005713,0);
INSERT INTO "spending" VALUES('person','2027-01-02','telegram:5','main','simulated',0,6,5300,25,0,5325,0.005325,0);
INSERT INTO "spending" VALUES('person','2027-01-02','telegram:6','main','simulated',0,1,934,6,0,940,0.00094,0);
INSERT INTO "spending" VALUES('person','2027-01-02','telegram:8','main','simulated',0,1,934,1,0,935,0.000935,0);
INSERT INTO "spending" VALUES('person','2027-01-02','telegram:9','main','simulated',0,1,934,5,0,939,0.000939,0);
CREATE TABLE state (
    scope TEXT NOT NULL,
    key TEXT NOT NULL,
    expires REAL,
    value TEXT NOT NULL,
    PRIMARY KEY (scope, key)
) WITHOUT ROWID;
INSERT INTO "state" VALUES('alert','failing:plugin:shop:stage shop.check',1.79900065043241238595e+09,'{"text":"The plugin shop fails in its stage shop.check (ConnectionError). The log has more.","since":1798914250.4324124,"until":1799000650.4324124,"phrase":{"template":"The plugin {id} fails in its {part} ({failure}). The log has more.","values":{"id":"shop","part":{"template":"stage {name}","values":{"name":"shop.check"}},"failure":"ConnectionError"}}}');
INSERT INTO "state" VALUES('alert','plugin shop: stock',1.79951904798643636702e+09,'{"text":"shop: The clocks are sold out.","since":1798914247.9864364,"until":1799519047.9864364}');
INSERT INTO "state" VALUES('answer','2f1a05b967a40b7aa22a',1.79951904767570948604e+09,'[63224647618742020,["1a2d7a50b9ac7c03b",4]]');
INSERT INTO "state" VALUES('answer','53820a0c88eab17bfcec',1.79951904780434274676e+09,'[63224647684566020,["1a2d7a50b9ac7c03b",8]]');
INSERT INTO "state" VALUES('answer','8ddd09ed4d8a6adc05d2',1.79951904748094534871e+09,'[63224647399870020,["1a2d7a50b065594f0",0]]');
INSERT INTO "state" VALUES('answer','9daadffcb48c9c6b53e9',1.79951904807511234287e+09,'[63224647988896020,["1a2d7a50c8e589555",4]]');
INSERT INTO "state" VALUES('answer','a9dfc03942e29d3c1f33',1.79951904788026738161e+09,'[63224647841165020,["1a2d7a50cc12ca757",0]]');
INSERT INTO "state" VALUES('answer','aecccb9ced363687fc95',1.79951904783544254298e+09,'[63224647813910020,["1a2d7a50c8e589555",0]]');
INSERT INTO "state" VALUES('answer','cc2e06f72e362bb4a951',1.79951904798159408567e+09,'[63224647966304020,["1a2d7a50d2728afcc",0]]');
INSERT INTO "state" VALUES('answer','f9c7775f99d0a1d63045',1.79951904760949087146e+09,'[63224647567879020,["1a2d7a50b9ac7c03b",0]]');
INSERT INTO "state" VALUES('aside','telegram:default:6 00063224647892077020',1.79951904789922332759e+09,'{"text":"Your parcel is packed","at":1798914247.8992233,"is_untrusted":true}');
INSERT INTO "state" VALUES('chatter','telegram:default:-4000000002 00063224647486578020 1008',1798917847.0,'{"conversation":{"channel":"telegram","account_id":"default","chat_id":"-4000000002"},"sender":{"id":"6","name":"Ada"},"message_id":"1008","event_id":"7000000001:-4000000002:1008","text":"the board is in the attic","timestamp":1798914247.0,"chat_type":"group","chat_name":"Chess club"}');
INSERT INTO "state" VALUES('checkpoint','discord:default 900000000000000001 0/1 handover',1.79891516314197587962e+09,'{"session":{"id":"session-1","url":"ws://127.0.0.1:40969/gateway","sequence":8,"intents":46593},"locations":{},"own_roles":{},"guilds_to_catch_up":null,"names":{}}');
INSERT INTO "state" VALUES('checkpoint','discord:default 900000000000000001 0/1 heard',NULL,'1588986266886602752');
INSERT INTO "state" VALUES('exposed','1a2d7a50b9ac7c03b',1.83045024779185223576e+09,'true');
INSERT INTO "state" VALUES('exposed','1a2d7a50c8e589555',1.83045024806427073481e+09,'true');
INSERT INTO "state" VALUES('gate','63224648087087020',1.80150624810049057008e+09,'{"steps":2,"question":{"id":"327a593e","choices":["allow-once","allow-always","deny"],"places":[{"channel":"telegram","account_id":"default","chat_id":"1"},{"channel":"discord","account_id":"default","chat_id":"1"}],"expires":1798914848.1002076,"message_id":63224648087087020,"subject":"17f6b32e2e20fc54b67f5e9e037909feee372a8b61a446f695da08519f067b1c"}}');
INSERT INTO "state" VALUES('group','telegram:default:-4000000002',NULL,'{"account":"telegram:default","id":"-4000000002","name":"Chess club","standing":"allowed","at":1798914247.3798776,"by":"telegram:default:1"}');
INSERT INTO "state" VALUES('group told','telegram:default:1 40bef32190f0fca6ad3d 1798914247.2096174',1.7990006473538954258e+09,'true');
INSERT INTO "state" VALUES('household:main','memory
a0195a',NULL,'{"text":"The bins go out on Monday","id":"a0195a","at":1798914247.8297327,"shared_by":"telegram:1"}');
INSERT INTO "state" VALUES('language','telegram:default:6',NULL,'"de"');
INSERT INTO "state" VALUES('menu','telegram:default de',NULL,'"de"');
INSERT INTO "state" VALUES('outcome','63224647892077020',1.80150624789920639993e+09,'{"status":"delivered","message_ids":["1026"]}');
INSERT INTO "state" VALUES('outcome','63224647918430020',1.801506247930480957e+09,'{"status":"delivered","message_ids":["1027"]}');
INSERT INTO "state" VALUES('outcome','63224647923584020',1.80150624793730783461e+09,'{"status":"delivered","message_ids":["1588986266773356544"]}');
INSERT INTO "state" VALUES('outcome','63224647949870020',1.80150624795486855511e+09,'{"status":"delivered","message_ids":["1028"]}');
INSERT INTO "state" VALUES('person:telegram:1','(permissions)
af5a8c0d1357a8f5',1.80150624805559396741e+09,'{"identity":"telegram:1","kind":"tool","subject":"refund","within":"session 1a2d7a50c8e589555","question":"shop: Refund?","since":1798914248.0555668}');
INSERT INTO "state" VALUES('person:telegram:5','memory
6ebc82',NULL,'{"text":"Plays the Sicilian","id":"6ebc82","at":1798914247.5962975}');
INSERT INTO "state" VALUES('person:telegram:5','shop
basket',NULL,'["clock"]');
INSERT INTO "state" VALUES('person:telegram:6','rated answers
63224647841165020',1.80669024789080715186e+09,'{"answer":[63224647841165020,["1a2d7a50cc12ca757",0]],"is_up":false,"voter":{"channel":"telegram","account_id":"default","sender_id":"6"},"conversation":{"channel":"telegram","account_id":"default","chat_id":"6"},"at":1798914247.8908002}');
INSERT INTO "state" VALUES('person:telegram:7','handoff
asked 499698',1.79891784791345405577e+09,'1');
INSERT INTO "state" VALUES('person:telegram:7','handoff
case telegram:default:7',NULL,'{"id":"5c2133cb","identity":"telegram:7","asker":{"channel":"telegram","account_id":"default","sender_id":"7"},"conversation":{"channel":"telegram","account_id":"default","chat_id":"7"},"is_direct":true,"place":"telegram:default:7","until":1798921447.9140062}');
INSERT INTO "state" VALUES('plugin:shop','receipt',NULL,'"63224647892077020"');
INSERT INTO "state" VALUES('posted','63224647892077020',1.80150624789918112761e+09,'{"plugin_id":"shop","to":{"channel":"telegram","account_id":"default","chat_id":"6"},"in_history":true,"message_ids":["1026"],"version":63224647892077020}');
INSERT INTO "state" VALUES('posted','63224647918430020',1.80150624793045020105e+09,'{"plugin_id":"handoff","to":{"channel":"telegram","account_id":"default","chat_id":"1"},"message_ids":["1027"],"version":63224647918430020}');
INSERT INTO "state" VALUES('posted','63224647923584020',1.80150624793727755553e+09,'{"plugin_id":"handoff","to":{"channel":"discord","account_id":"default","chat_id":"1"},"message_ids":["1588986266773356544"],"version":63224647923584020}');
INSERT INTO "state" VALUES('posted','63224647949870020',1.80150624795483756072e+09,'{"plugin_id":"handoff","to":{"channel":"telegram","account_id":"default","chat_id":"7"},"message_ids":["1028"],"version":63224647949870020}');
INSERT INTO "state" VALUES('tagged','327a593e discord:default:1 1588986267528331264',1.80150624811805653568e+09,'{"to":{"channel":"discord","account_id":"default","chat_id":"1"},"message_id":"1588986267528331264","bare":{"text":"Refund?\nFor good.\n\nAsked for by telegram:default:8\nrefund {\n \"order\": 2\n}\n\nAn owner can press a button, or send /approve 327a593e allow-once\\|allow-always\\|deny","link_previews":false}}');
INSERT INTO "state" VALUES('tagged','327a593e telegram:default:1 1038',1.80150624811796259885e+09,'{"to":{"channel":"telegram","account_id":"default","chat_id":"1"},"message_id":"1038","bare":{"text":"Refund?\nFor good.\n\nAsked for by telegram:default:8\nrefund {\n \"order\": 2\n}\n\nAn owner can press a button, or send /approve 327a593e allow-once|allow-always|deny","link_previews":false}}');
INSERT INTO "state" VALUES('tagged','alert-63224648069297020 discord:default:1 1588986290034966528',1.80150625348336696626e+09,'{"to":{"channel":"discord","account_id":"default","chat_id":"1"},"message_id":"1588986290034966528","bare":{"text":"A reply to telegram:default:9 is held as 63224648069297020: a guard failed on it, and it is being tried again. \\`replylane outbox list\\` says why.","link_previews":false}}');
INSERT INTO "state" VALUES('tagged','alert-63224648069297020 telegram:default:1 1042',1.80150625348098325732e+09,'{"to":{"channel":"telegram","account_id":"default","chat_id":"1"},"message_id":"1042","bare":{"text":"A reply to telegram:default:9 is held as 63224648069297020: a guard failed on it, and it is being tried again. `replylane outbox list` says why.","link_previews":false}}');
INSERT INTO "state" VALUES('timezone','telegram:5',NULL,'"Europe/Lisbon"');
INSERT INTO "state" VALUES('told','discord:default:1',NULL,'{"causes":{"failing:plugin:shop:stage shop.check":{"alert":{"text":"The plugin shop fails in its stage shop.check (ConnectionError). The log has more.","since":1798914250.4324124,"until":1799000650.4324124,"phrase":{"template":"The plugin {id} fails in its {part} ({failure}). The log has more.","values":{"id":"shop","part":{"template":"stage {name}","values":{"name":"shop.check"}},"failure":"ConnectionError"}}}},"plugin shop: stock":{"alert":{"text":"shop: The clocks are sold out.","since":1798914247.9864364,"until":1799519047.9864364}},"held":{"alert":{"text":"Replies or messages were held.","since":0,"phrase":{"template":"Replies or messages were held."}}}},"held":{"63224648069297020 1798914248073":1798914253447},"singles":[1798914253.447108,1798914253.447108,1798914253.447108]}');
INSERT INTO "state" VALUES('told','telegram:default:1',NULL,'{"causes":{"failing:plugin:shop:stage shop.check":{"alert":{"text":"The plugin shop fails in its stage shop.check (ConnectionError). The log has more.","since":1798914250.4324124,"until":1799000650.4324124,"phrase":{"template":"The plugin {id} fails in its {part} ({failure}). The log has more.","values":{"id":"shop","part":{"template":"stage {name}","values":{"name":"shop.check"}},"failure":"ConnectionError"}}}},"plugin shop: stock":{"alert":{"text":"shop: The clocks are sold out.","since":1798914247.9864364,"until":1799519047.9864364}},"held":{"alert":{"text":"Replies or messages were held.","since":0,"phrase":{"template":"Replies or messages were held."}}}},"held":{"63224648069297020 1798914248073":1798914253443},"singles":[1798914253.443265,1798914253.443265,1798914253.443265]}');
CREATE TABLE steps (
    job_id INTEGER NOT NULL,
    seq INTEGER NOT NULL,
    message TEXT NOT NULL,
    PRIMARY KEY (job_id, seq)
);
INSERT INTO "steps" VALUES(63224648087087020,0,'{"role":"user","content":"refund 2","stamp":"[Sent Saturday 2027-01-02 18:24 UTC; Telegram direct chat; from User 8]"}');
INSERT INTO "steps" VALUES(63224648087087020,1,'{"role":"assistant","tool_calls":[{"id":"call_18","name":"refund","arguments":"{\"order\":2}"}]}');
INSERT INTO "steps" VALUES(63224648122399020,0,'{"role":"user","content":"parked","stamp":"[Sent Saturday 2027-01-02 18:24 UTC; Telegram direct chat; from User 10]"}');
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
INSERT INTO "traces" VALUES(63224647353739020,'telegram:default:1','','[1798914247.361079,"before_deliver","shop.check","ok",0.53]
[1798914247.3628163,"send","chunk 1 of 1","sent",1.55]
[1798914247.362868,"reply","final","delivered",null]
');
INSERT INTO "traces" VALUES(63224647369150020,'telegram:default:1','1','[1798914247.369301,"access","","admitted: owner",null]
[1798914247.381586,"button","allow","ran",null]
[1798914247.3878915,"before_deliver","shop.check","ok",0.05]
[1798914247.3900707,"send","chunk 1 of 1","sent",2.05]
[1798914247.3901072,"reply","final","delivered",null]
');
INSERT INTO "traces" VALUES(63224647399870020,'telegram:default:-4000000002','5','[1798914247.400056,"access","","admitted: allowed group",null]
[1798914247.4086502,"before_dispatch","handoff","ok",0.66]
[1798914247.4110312,"before_dispatch","handoff","ok",2.36]
[1798914247.4296846,"reply_dispatch","handoff","ok",4.98]
[1798914247.465584,"model","simulated","answered (512 tokens)",14.22]
[1798914247.4759948,"before_deliver","shop.check","ok",0.05]
[1798914247.4808946,"send","chunk 1 of 1","sent",4.61]
[1798914247.4809704,"reply","final","delivered",null]
');
INSERT INTO "traces" VALUES(63224647486578020,'telegram:default:-4000000002','6','[1798914247.49,"access","","ignored: the bot was not mentioned",null]
');
INSERT INTO "traces" VALUES(63224647499663020,'telegram:default:5','5','[1798914247.4997826,"access","","admitted: open to everyone",null]
[1798914247.5089169,"before_dispatch","handoff","ok",0.07]
[1798914247.5089674,"before_dispatch","handoff","ok",0.04]
[1798914247.5164511,"reply_dispatch","handoff","ok",0.06]
[1798914247.516477,"command","timezone","ran",null]
[1798914247.5395942,"before_deliver","shop.check","ok",0.06]
[1798914247.546655,"send","chunk 1 of 1","sent",6.88]
[1798914247.5466938,"reply","final","delivered",null]
');
INSERT INTO "traces" VALUES(63224647567879020,'telegram:default:5','5','[1798914247.5680022,"access","","admitted: open to everyone",null]
[1798914247.5744898,"before_dispatch","handoff","ok",0.08]
[1798914247.5745447,"before_dispatch","handoff","ok",0.04]
[1798914247.5776827,"reply_dispatch","handoff","ok",0.32]
[1798914247.5920985,"model","simulated","answered (911 tokens)",5.24]
[1798914247.5975125,"tool","memory_save","ok",2.43]
[1798914247.599262,"before_deliver","shop.check","ok",0.1]
[1798914247.5993767,"before_deliver","shop.check","ok",0.08]
[1798914247.6016812,"model","simulated","answered (923 tokens)",2.81]
[1798914247.6057024,"send","chunk 1 of 1","sent",6.19]
[1798914247.6057265,"reply","tool","delivered",null]
[1798914247.607962,"before_deliver","shop.check","ok",0.04]
[1798914247.6094646,"send","chunk 1 of 1","sent",1.32]
[1798914247.6095097,"reply","final","delivered",null]
');
INSERT INTO "traces" VALUES(63224647618742020,'telegram:default:5','5','[1798914247.6188183,"access","","admitted: open to everyone",null]
[1798914247.6239846,"before_dispatch","handoff","ok",0.07]
[1798914247.6240318,"before_dispatch","handoff","ok",0.04]
[1798914247.63269,"reply_dispatch","handoff","ok",0.39]
[1798914247.6344428,"model","simulated","answered (945 tokens)",1.04]
[1798914247.656137,"tool","cron","ok",16.68]
[1798914247.6623669,"before_deliver","shop.check","ok",0.09]
[1798914247.6627676,"before_deliver","shop.check","ok",0.36]
[1798914247.666855,"model","simulated","answered (997 tokens)",6.03]
[1798914247.6721878,"send","chunk 1 of 1","sent",9.24]
[1798914247.6722188,"reply","tool","delivered",null]
[1798914247.6739597,"before_deliver","shop.check","ok",0.04]
[1798914247.6756432,"send","chunk 1 of 1","sent",1.49]
[1798914247.6757305,"reply","final","delivered",null]
');
INSERT INTO "traces" VALUES(63224647684566020,'telegram:default:5','5','[1798914247.684681,"access","","admitted: open to everyone",null]
[1798914247.6881964,"before_dispatch","handoff","ok",0.08]
[1798914247.6882427,"before_dispatch","handoff","ok",0.03]
[1798914247.6911867,"reply_dispatch","handoff","ok",0.38]
[1798914247.7969456,"model","simulated","answered (1037 tokens)",1.73]
[1798914247.8013456,"before_deliver","shop.check","ok",0.05]
[1798914247.804313,"send","chunk 1 of 1","sent",2.74]
[1798914247.8043628,"reply","final","delivered",null]
');
INSERT INTO "traces" VALUES(63224647813910020,'telegram:default:1','1','[1798914247.8139853,"access","","admitted: owner",null]
[1798914247.8186035,"before_dispatch","handoff","ok",0.07]
[1798914247.8186476,"before_dispatch","handoff","ok",0.03]
[1798914247.8218687,"reply_dispatch","handoff","ok",0.31]
[1798914247.8282485,"model","simulated","answered (1402 tokens)",1.82]
[1798914247.8302007,"tool","memory_save","ok",1.28]
[1798914247.8311822,"before_deliver","shop.check","ok",0.2]
[1798914247.8313026,"before_deliver","shop.check","ok",0.08]
[1798914247.8322265,"model","simulated","answered (1420 tokens)",1.48]
[1798914247.8336482,"send","chunk 1 of 1","sent",2.23]
[1798914247.8336666,"reply","tool","delivered",null]
[1798914247.8343992,"before_deliver","shop.check","ok",0.03]
[1798914247.8354177,"send","chunk 1 of 1","sent",0.88]
[1798914247.8354585,"reply","final","delivered",null]
');
INSERT INTO "traces" VALUES(63224647841165020,'telegram:default:6','6','[1798914247.841284,"access","","admitted: open to everyone",null]
[1798914247.868158,"before_dispatch","handoff","ok",0.1]
[1798914247.8684,"before_dispatch","handoff","ok",0.22]
[1798914247.8731635,"reply_dispatch","handoff","ok",1.27]
[1798914247.8766468,"model","simulated","answered (940 tokens)",2.77]
[1798914247.8786216,"before_deliver","shop.check","ok",0.04]
[1798914247.8802435,"send","chunk 1 of 1","sent",1.45]
[1798914247.8802855,"reply","final","delivered",null]
');
INSERT INTO "traces" VALUES(63224647888077020,'telegram:default:6','6','[1798914247.8881922,"access","","admitted: open to everyone",null]
[1798914247.891223,"feedback","","rated: the answer in trace 63224647841165020",null]
');
INSERT INTO "traces" VALUES(63224647892147020,'telegram:default:6','','[1798914247.8955257,"before_deliver","shop.check","ok",0.04]
[1798914247.899154,"send","chunk 1 of 1","sent",3.41]
[1798914247.8992023,"handle","send","delivered",null]
[1798914247.8992455,"reply","final","delivered",null]
');
INSERT INTO "traces" VALUES(63224647898834020,'telegram:default:7','7','[1798914247.8989487,"access","","admitted: open to everyone",null]
[1798914247.9067695,"before_dispatch","handoff","ok",0.08]
[1798914247.9068532,"before_dispatch","handoff","ok",0.07]
[1798914247.9110825,"reply_dispatch","handoff","ok",0.05]
[1798914247.924166,"before_deliver","shop.check","ok",0.04]
[1798914247.930429,"send","chunk 1 of 1","sent",6.13]
[1798914247.9304771,"handle","send","delivered",null]
[1798914247.93049,"reply","final","delivered",null]
[1798914247.9335997,"before_deliver","shop.check","ok",0.03]
[1798914247.9372518,"send","chunk 1 of 1","sent",3.5]
[1798914247.9373045,"handle","send","delivered",null]
[1798914247.9373174,"reply","final","delivered",null]
[1798914247.951334,"command","human","ran",null]
[1798914247.9516313,"before_deliver","shop.check","ok",0.07]
[1798914247.9548166,"send","chunk 1 of 1","sent",2.97]
[1798914247.954865,"handle","send","delivered",null]
[1798914247.9548774,"reply","final","delivered",null]
');
INSERT INTO "traces" VALUES(63224647966304020,'discord:default:5','5','[1798914247.9664056,"access","","admitted: open to everyone",null]
[1798914247.96982,"before_dispatch","handoff","ok",0.07]
[1798914247.969864,"before_dispatch","handoff","ok",0.03]
[1798914247.9753585,"reply_dispatch","handoff","ok",3.54]
[1798914247.9773812,"model","simulated","answered (946 tokens)",1.24]
[1798914247.980132,"before_deliver","shop.check","ok",0.04]
[1798914247.9815722,"send","chunk 1 of 1","sent",1.26]
[1798914247.9816117,"reply","final","delivered",null]
');
INSERT INTO "traces" VALUES(63224647988896020,'telegram:default:1','1','[1798914247.9889631,"access","","admitted: owner",null]
[1798914247.9951012,"before_dispatch","handoff","ok",0.08]
[1798914247.9951468,"before_dispatch","handoff","ok",0.03]
[1798914248.000181,"reply_dispatch","handoff","ok",1.44]
[1798914248.0030363,"model","simulated","answered (1440 tokens)",1.05]
[1798914248.0157769,"before_tool_call","shop","changed",0.37]
[1798914248.0165198,"approval","","waiting for an approval",null]
[1798914248.0204885,"before_deliver","shop.check","ok",0.08]
[1798914248.0264328,"send","chunk 1 of 1","sent",5.8]
[1798914248.0264838,"reply","tool","delivered",null]
[1798914248.0555446,"approval","shop","allow-always",39.44]
[1798914248.0643003,"tool","refund","ok",55.59]
[1798914248.067645,"model","simulated","answered (1451 tokens)",2.59]
[1798914248.070751,"before_deliver","shop.check","ok",0.04]
[1798914248.075093,"send","chunk 1 of 1","sent",4.2]
[1798914248.0751243,"reply","final","delivered",null]
');
INSERT INTO "traces" VALUES(63224648033585020,'telegram:default:1','1','[1798914248.0336492,"access","","admitted: owner",null]
[1798914248.0432117,"command","approve","ran",null]
[1798914248.0545309,"before_deliver","shop.check","ok",0.04]
[1798914248.0594115,"send","chunk 1 of 1","sent",4.78]
[1798914248.059434,"reply","final","delivered",null]
');
INSERT INTO "traces" VALUES(63224648043373020,'telegram:default:9','9','[1798914248.0434635,"access","","admitted: open to everyone",null]
[1798914248.054027,"before_dispatch","handoff","ok",0.19]
[1798914248.0541043,"before_dispatch","handoff","ok",0.06]
[1798914248.064546,"reply_dispatch","handoff","ok",1.25]
[1798914248.0690992,"model","simulated","answered (939 tokens)",3.15]
[1798914248.0738354,"before_deliver","shop.check","failed (ConnectionError)",0.88]
[1798914248.07389,"reply","final","held as 63224648069297020: stage shop.check failed (ConnectionError)",null]
[1798914248.0761206,"before_deliver","shop.check","ok",0.08]
[1798914248.0824535,"send","chunk 1 of 1","sent",6.18]
[1798914248.0824804,"reply","notice of the failure","delivered",null]
[1798914249.6547272,"before_deliver","shop.check","failed (ConnectionError)",0.59]
[1798914251.518086,"before_deliver","shop.check","failed (ConnectionError)",0.46]
[1798914252.9898288,"before_deliver","shop.check","failed (ConnectionError)",0.48]
[1798914254.5764725,"before_deliver","shop.check","failed (ConnectionError)",0.48]
[1798914256.1204011,"before_deliver","shop.check","failed (ConnectionError)",0.5]
[1798914258.0821404,"before_deliver","shop.check","failed (ConnectionError)",0.47]
[1798914260.9803698,"before_deliver","shop.check","failed (ConnectionError)",0.47]
');
INSERT INTO "traces" VALUES(63224648087087020,'telegram:default:8','8','[1798914248.087209,"access","","admitted: open to everyone",null]
[1798914248.0902214,"before_dispatch","handoff","ok",0.08]
[1798914248.0902655,"before_dispatch","handoff","ok",0.03]
[1798914248.0916748,"reply_dispatch","handoff","ok",0.31]
[1798914248.0940661,"model","simulated","answered (935 tokens)",1.54]
[1798914248.0951328,"before_tool_call","shop","changed",0.18]
[1798914248.1005216,"approval","","waiting for an approval",null]
[1798914248.1025665,"before_deliver","shop.check","ok",0.07]
[1798914248.1108613,"send","chunk 1 of 1","sent",7.25]
[1798914248.1108823,"reply","tool","delivered",null]
[1798914248.1111214,"before_deliver","shop.check","ok",0.06]
[1798914248.111258,"before_deliver","shop.check","ok",0.17]
[1798914248.1179457,"send","chunk 1 of 1","sent",6.71]
[1798914248.117986,"reply","tool","delivered",null]
[1798914248.1180499,"send","chunk 1 of 1","sent",6.71]
[1798914248.1180654,"reply","tool","delivered",null]
[1798914263.1480038,"tool","refund","cancelled",15053.3]
');
INSERT INTO "traces" VALUES(63224648122399020,'telegram:default:10','10','[1798914248.1224966,"access","","admitted: open to everyone",null]
[1798914248.126942,"before_dispatch","handoff","ok",0.06]
[1798914248.126984,"before_dispatch","handoff","ok",0.03]
[1798914248.1297183,"reply_dispatch","handoff","ok",0.78]
[1798914248.1329927,"model","simulated","unavailable: HTTP 503: server_error: a scripted failure",2.6]
[1798914248.1393397,"queue","","waiting for the model",null]
[1798914248.6411178,"model","simulated","unavailable: HTTP 503: server_error: a scripted failure",0.97]
[1798914249.6386337,"model","simulated","unavailable: HTTP 503: server_error: a scripted failure",1.49]
[1798914251.6415756,"model","simulated","unavailable: HTTP 503: server_error: a scripted failure",0.93]
[1798914255.63863,"model","simulated","unavailable: HTTP 503: server_error: a scripted failure",0.92]
[1798914263.1377869,"before_deliver","shop.check","ok",0.05]
[1798914263.140695,"send","chunk 1 of 1","sent",2.73]
[1798914263.140722,"reply","block","delivered",null]
');
CREATE TABLE transcript (
    session_id TEXT NOT NULL,
    seq INTEGER NOT NULL,
    at REAL NOT NULL,
    message TEXT NOT NULL, sender TEXT,
    PRIMARY KEY (session_id, seq)
);
INSERT INTO "transcript" VALUES('1a2d7a50b065594f0',0,1.79891424746583938592e+09,'{"role":"user","content":"Grace: who opens?","stamp":"[Sent Saturday 2027-01-02 18:24 UTC; Telegram group chat \"Chess club\"; from Grace]"}','telegram:default:5');
INSERT INTO "transcript" VALUES('1a2d7a50b065594f0',1,1.79891424746583938592e+09,'{"role":"assistant","content":"You said: Grace: who opens?"}','telegram:default:5');
INSERT INTO "transcript" VALUES('1a2d7a50b9ac7c03b',0,1.79891424760192537302e+09,'{"role":"user","content":"use memory_save","stamp":"[Sent Saturday 2027-01-02 18:24 Europe/Lisbon; Telegram direct chat; from User 5]"}',NULL);
INSERT INTO "transcript" VALUES('1a2d7a50b9ac7c03b',1,1.79891424760192537302e+09,'{"role":"assistant","tool_calls":[{"id":"call_2","name":"memory_save","arguments":"{\"text\":\"Plays the Sicilian\"}"}]}',NULL);
INSERT INTO "transcript" VALUES('1a2d7a50b9ac7c03b',2,1.79891424760192537302e+09,'{"role":"tool","content":"Saved as 6ebc82.","tool_call_id":"call_2"}',NULL);
INSERT INTO "transcript" VALUES('1a2d7a50b9ac7c03b',3,1.79891424760192537302e+09,'{"role":"assistant","content":"Done."}',NULL);
INSERT INTO "transcript" VALUES('1a2d7a50b9ac7c03b',4,1798914247.6671,'{"role":"user","content":"use cron","stamp":"[Sent Saturday 2027-01-02 18:24 Europe/Lisbon; Telegram direct chat; from User 5]"}',NULL);
INSERT INTO "transcript" VALUES('1a2d7a50b9ac7c03b',5,1798914247.6671,'{"role":"assistant","tool_calls":[{"id":"call_5","name":"cron","arguments":"{\"action\":\"add\",\"prompt\":\"water the plants\",\"every\":\"1d\"}"}]}',NULL);
INSERT INTO "transcript" VALUES('1a2d7a50b9ac7c03b',6,1798914247.6671,'{"role":"tool","content":"Added 575bb94dda: every 1d, next on Sunday 2027-01-03 18:24 Europe/Lisbon: ''water the plants''\nIt is now Saturday 2027-01-02 18:24 Europe/Lisbon.","tool_call_id":"call_5"}',NULL);
INSERT INTO "transcript" VALUES('1a2d7a50b9ac7c03b',7,1798914247.6671,'{"role":"assistant","content":"Done."}',NULL);
INSERT INTO "transcript" VALUES('1a2d7a50b9ac7c03b',8,1.79891424779724788665e+09,'{"role":"user","content":"keep this\n\n[File moves.txt]\n1. e4 c5","stamp":"[Sent Saturday 2027-01-02 18:24 Europe/Lisbon; Telegram direct chat; from Grace]"}',NULL);
INSERT INTO "transcript" VALUES('1a2d7a50b9ac7c03b',9,1.79891424779724788665e+09,'{"role":"assistant","content":"You said: keep this\n\n[File moves.txt]\n1. e4 c5"}',NULL);
INSERT INTO "transcript" VALUES('1a2d7a50c8e589555',0,1.79891424783245849612e+09,'{"role":"user","content":"use memory_save","stamp":"[Sent Saturday 2027-01-02 18:24 UTC; Telegram direct chat; from User 1]"}',NULL);
INSERT INTO "transcript" VALUES('1a2d7a50c8e589555',1,1.79891424783245849612e+09,'{"role":"assistant","tool_calls":[{"id":"call_9","name":"memory_save","arguments":"{\"text\":\"The bins go out on Monday\",\"household\":true}"}]}',NULL);
INSERT INTO "transcript" VALUES('1a2d7a50c8e589555',2,1.79891424783245849612e+09,'{"role":"tool","content":"Saved as a0195a.","tool_call_id":"call_9"}',NULL);
INSERT INTO "transcript" VALUES('1a2d7a50c8e589555',3,1.79891424783245849612e+09,'{"role":"assistant","content":"Done."}',NULL);
INSERT INTO "transcript" VALUES('1a2d7a50cc12ca757',0,1.79891424787684607502e+09,'{"role":"user","content":"is it open?","stamp":"[Sent Saturday 2027-01-02 18:24 UTC; Telegram direct chat; from Ada]"}',NULL);
INSERT INTO "transcript" VALUES('1a2d7a50cc12ca757',1,1.79891424787684607502e+09,'{"role":"assistant","content":"You said: is it open?"}',NULL);
INSERT INTO "transcript" VALUES('1a2d7a50d2728afcc',0,1.79891424797757267951e+09,'{"role":"user","content":"hello from Discord","stamp":"[Sent Saturday 2027-01-02 18:24 UTC; Discord direct chat; from user5 (@user5)]"}',NULL);
INSERT INTO "transcript" VALUES('1a2d7a50d2728afcc',1,1.79891424797757267951e+09,'{"role":"assistant","content":"You said: hello from Discord"}',NULL);
INSERT INTO "transcript" VALUES('1a2d7a50c8e589555',4,1.79891424806793236729e+09,'{"role":"user","content":"refund 1","stamp":"[Sent Saturday 2027-01-02 18:24 UTC; Telegram direct chat; from User 1]"}',NULL);
INSERT INTO "transcript" VALUES('1a2d7a50c8e589555',5,1.79891424806793236729e+09,'{"role":"assistant","tool_calls":[{"id":"call_14","name":"refund","arguments":"{\"order\":1}"}]}',NULL);
INSERT INTO "transcript" VALUES('1a2d7a50c8e589555',6,1.79891424806793236729e+09,'{"role":"tool","content":"Refunded order 1.","tool_call_id":"call_14"}',NULL);
INSERT INTO "transcript" VALUES('1a2d7a50c8e589555',7,1.79891424806793236729e+09,'{"role":"assistant","content":"You said: refund 1"}',NULL);
INSERT INTO "transcript" VALUES('1a2d7a50d814bb7c9',0,1.79891424806925129893e+09,'{"role":"user","content":"withheld","stamp":"[Sent Saturday 2027-01-02 18:24 UTC; Telegram direct chat; from User 9]"}',NULL);
INSERT INTO "transcript" VALUES('1a2d7a50d814bb7c9',1,1.79891424806925129893e+09,'{"role":"assistant","content":"You said: withheld"}',NULL);
CREATE TABLE usage (
    sender TEXT NOT NULL,
    day TEXT NOT NULL,
    model TEXT NOT NULL,
    writer INTEGER NOT NULL,
    calls INTEGER NOT NULL,
    input INTEGER NOT NULL,
    output INTEGER NOT NULL,
    cache_read INTEGER NOT NULL, priced_tokens INTEGER NOT NULL DEFAULT 0, cost REAL NOT NULL DEFAULT 0, estimates INTEGER NOT NULL DEFAULT 0,
    PRIMARY KEY (sender, day, model, writer)
) WITHOUT ROWID;
INSERT INTO "usage" VALUES('','2027-01-02','simulated',20,14,14744,54,0,14798,1.47980000000000021243e-02,0);
INSERT INTO "usage" VALUES('discord:5','2027-01-02','simulated',20,1,938,8,0,946,0.000946,0);
INSERT INTO "usage" VALUES('telegram:1','2027-01-02','simulated',20,4,5704,9,0,5713,0.005713,0);
INSERT INTO "usage" VALUES('telegram:5','2027-01-02','simulated',20,6,5300,25,0,5325,0.005325,0);
INSERT INTO "usage" VALUES('telegram:6','2027-01-02','simulated',20,1,934,6,0,940,0.00094,0);
INSERT INTO "usage" VALUES('telegram:8','2027-01-02','simulated',20,1,934,1,0,935,0.000935,0);
INSERT INTO "usage" VALUES('telegram:9','2027-01-02','simulated',20,1,934,5,0,939,0.000939,0);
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
CREATE INDEX outbox_retried ON outbox (queue) WHERE is_retried = 1;
CREATE INDEX names_chat ON names (chat_id);
CREATE INDEX names_seen ON names (seen);
CREATE INDEX sessions_person ON sessions (person);
CREATE INDEX transcript_sender ON transcript (sender, session_id) WHERE sender IS NOT NULL;
CREATE INDEX traces_sender ON traces (sender);
CREATE INDEX names_id ON names (id);
CREATE INDEX people_at ON people (at);
COMMIT;
PRAGMA user_version = 13;
