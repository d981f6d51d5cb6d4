"""Notes that outlast a session, and the search of earlier conversations."""
