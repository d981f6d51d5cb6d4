"""`Host`, which builds, starts, reloads and stops the rest. Nothing below it knows it."""
