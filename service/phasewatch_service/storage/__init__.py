"""The database: its tables, and how to open it."""
