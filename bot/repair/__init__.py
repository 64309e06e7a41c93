"""Mends what a new version broke in the project, and checks each edit against its tests."""
