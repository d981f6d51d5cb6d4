"""Voice replies and drawing."""
