"""Background runs that a turn starts, and that report back to it."""
