"""Finds the upstream commit that breaks the project."""
