"""What an operator can ask or do, once for the command line and the console."""
