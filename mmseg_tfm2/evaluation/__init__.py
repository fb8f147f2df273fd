"""Metrics, pictures, reports and result tables."""
