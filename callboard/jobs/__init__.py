"""The job queue: runs, their phases and jobs, and the attempts that workers make under leases."""
