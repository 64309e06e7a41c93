"""What `bot init` learns of how a project installs itself and runs its tests."""

from bot.events.project_jobs.check import check_collection
from bot.events.project_jobs.choose import ProjectJobs, find_jobs

__all__ = ["ProjectJobs", "check_collection", "find_jobs"]
