"""Runs jobs and reads their results; knows nothing of GitHub's API."""
