"""A message's way from an adapter to its turn: admission, intake, the turn queue, commands."""
