"""Messages' traces as OpenTelemetry spans. It loads only when the standard variables ask for them."""
