"""From a folder or an LMS download to one tidy zip for each student."""
