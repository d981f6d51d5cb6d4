"""Plugins that ship with replylane. They use the public API alone."""
