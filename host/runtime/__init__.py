"""What any part may need: tasks, logs, signals, outgoing HTTP."""
