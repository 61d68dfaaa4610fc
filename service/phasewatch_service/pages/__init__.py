"""The routes and queries behind the dashboard."""
