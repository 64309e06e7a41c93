"""Says why a job failed, from its log.

`explain_log` gives the causes, most likely first. To compare two logs:

- A cause with a `test` is that test's failure, with its `error` where the log has one. A test
  that failed in several ways, as in two of tox's environments, has them all in that one `error`.
- Any other cause is something that the failed tests do not account for.
- A `generic` cause is never evidence that two failures are the same.
- A cause of kind "limit" says that more failed than the list holds.
- An empty list means that the log shows no failure, not that the job passed.
"""

from pipelines.results.logs.cause import Cause, Kind
from pipelines.results.logs.explain import explain_log, merged_commits

__all__ = ["Cause", "Kind", "explain_log", "merged_commits"]
