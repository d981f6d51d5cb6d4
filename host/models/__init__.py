"""Clients for language models. Import the one that you need: this package loads none by itself."""
