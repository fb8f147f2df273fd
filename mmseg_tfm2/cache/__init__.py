"""The mathematics, on tensors alone: matching, refiners, both caches, and the cache file."""
