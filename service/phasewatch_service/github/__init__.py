"""Reporting to GitHub."""
