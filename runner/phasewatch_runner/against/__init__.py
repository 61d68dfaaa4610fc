"""Measuring two versions of the code in one job."""
