"""The one reader of workflows, runs, checks and artifacts."""
