"""A real host in your tests, with simulated platforms and a simulated model."""
