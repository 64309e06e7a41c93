"""Head results, base results and history become verdicts."""
