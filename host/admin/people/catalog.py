"""All that is kept about a person. Forgetting goes down this list, so the name goes last: a second try can use it."""

from ...features.media.spool import DRAWINGS
from ...features.memory.personal import NOTES
from ...features.schedules.personal import JOBS
from ...features.subagents.personal import SUBAGENTS
from ...store.personal import PersonalData
from .records import DECISIONS, NAMES, SETTINGS, TRACES, USAGE, VALUES
from .sessions import FILES, OUTPUTS, SESSIONS
from .shared_lines import LINES, THREADS
from .waiting import MESSAGES, REPLIES, TALK

KINDS: list[PersonalData] = [
    JOBS,
    SUBAGENTS,
    REPLIES,
    MESSAGES,
    TALK,
    NOTES,
    VALUES,
    SETTINGS,
    FILES,
    OUTPUTS,
    DRAWINGS,
    LINES,
    THREADS,
    SESSIONS,
    TRACES,
    USAGE,
    DECISIONS,
    NAMES,
]
