"""Streaming readers for what jobs leave behind: JUnit, coverage and logs."""
