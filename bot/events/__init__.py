"""The bot on GitHub Actions: its workflows, the events that they pass on, and merging."""
