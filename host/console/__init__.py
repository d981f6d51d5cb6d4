"""The host's HTTP server: webhooks, health checks, metrics and the console."""
