"""All that runs on a worker host. Nothing here reaches MongoDB."""
