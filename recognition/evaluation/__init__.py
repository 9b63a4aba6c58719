"""Evaluation: splits, metrics, tables and the HTML report."""
