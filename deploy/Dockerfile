# From the top of the checkout:
#   docker build -f deploy/Dockerfile -t callboard .
#   docker build -f deploy/Dockerfile -t callboard-worker --target worker .

FROM python:3.11-slim-bookworm AS build
COPY . /source
RUN python -m venv /opt/callboard && /opt/callboard/bin/pip install --no-cache-dir /source

FROM python:3.11-slim-bookworm AS base
# Debian keeps only the newest version of a package, so a pin would break the build.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install -y --no-install-recommends tini \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 1470 --create-home --home-dir /var/lib/callboard callboard
COPY --from=build /opt/callboard /opt/callboard
ENV PATH=/opt/callboard/bin:$PATH CALLBOARD_LOG_FORMAT=json
WORKDIR /var/lib/callboard
# Each sandbox leaves an ended process for the first one to collect.
ENTRYPOINT ["tini", "--", "callboard"]

# `host` stages see this image's /usr. Add your courses' compilers here.
FROM base AS worker
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install -y --no-install-recommends bubblewrap g++ gcc libc6-dev make \
    && rm -rf /var/lib/apt/lists/*
USER 1470

FROM base AS server
# Control fetches students' repositories with it.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install -y --no-install-recommends git \
    && rm -rf /var/lib/apt/lists/*
USER 1470
EXPOSE 1470
CMD ["web", "--host", "0.0.0.0"]
