"""Seeded CI worlds whose truth is known. What builds and runs them shares no code with the judge."""
