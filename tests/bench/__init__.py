"""Benchmarks of ratelimitd beside its peers. The scenarios are in scenarios.py."""
