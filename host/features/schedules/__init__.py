"""Turns that start by the clock: jobs and heartbeats."""
