"""One report model, rendered as Markdown, terminal text, HTML and JSON."""
