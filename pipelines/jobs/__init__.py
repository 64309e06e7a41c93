"""Runs jobs into a results folder."""
