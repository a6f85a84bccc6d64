# The guest has no registry, so an empty image with the guest's own programs stands in for the
# Dockerfile's. The server is outside.
services:
  worker:
    command: [worker, start, compose-1, --dir, /var/lib/callboard, --label, by=compose]
    volumes: ["/usr:/usr:ro", "/opt/callboard:/opt/callboard:ro"]
    environment:
      CALLBOARD_URL: ${SERVER_URL:?}
