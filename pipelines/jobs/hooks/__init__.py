"""Copied into each job's environment. They run in the user's Python, and import nothing of ours."""
