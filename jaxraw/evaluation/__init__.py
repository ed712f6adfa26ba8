"""Metrics, the papers' protocols, figures and the report."""
