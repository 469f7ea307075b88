"""Timings beside the peers. Run ``python -m benchmarks [name ...]`` from the repository root."""
