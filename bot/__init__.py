"""Decides, and talks to git, GitHub and people."""
