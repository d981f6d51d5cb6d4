"""Lets owners admit the groups that the bot is added to, or have it leave them."""
