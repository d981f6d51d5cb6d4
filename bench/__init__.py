"""Benchmarks. Each module runs alone, as `python -m bench.NAME`; `make bench` runs the main ones."""
