"""The CPU engine: a fused training step, compiled by numba."""
