"""Nsight Systems traces: SQLite exports, and the reports that nsys turns into them."""
