"""Copied into each job's environment, as the package `bot_job`.

They run in the user's Python, from 3.9 on, and import nothing else of ours. What they see goes
back to the runner as files in the folder that holds the package.
"""
