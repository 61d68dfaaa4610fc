"""The runner inside GitHub Actions: its event, the Action, forks, and life without a service."""
