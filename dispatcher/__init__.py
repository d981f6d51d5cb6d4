"""The lane that every reply leaves through."""
