"""Finding and loading plugins, and the API that they get."""
