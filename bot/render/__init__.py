"""A report as Markdown, terminal text, HTML and JSON."""
