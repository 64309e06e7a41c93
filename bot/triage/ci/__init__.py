"""Gathers results from GitHub Actions."""
