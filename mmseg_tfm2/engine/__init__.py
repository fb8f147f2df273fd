"""Hooks, loops, cache construction and sweeps."""
