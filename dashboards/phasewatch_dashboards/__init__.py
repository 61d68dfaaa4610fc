"""The dashboard: templates, and the code that shapes data for them. No SQL and no HTTP."""
