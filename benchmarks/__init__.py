"""Benchmarks and the chaos run. docs/performance.md has the figures."""
