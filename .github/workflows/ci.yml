name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

jobs:
  check:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    container:
      image: debian:12
      # The tests make namespaces, cgroups and containers, and need orphans to be reaped.
      options: --privileged --init --shm-size 6g
    steps:
      - name: Install git, without which the checkout has no history
        run: apt-get update -qq && apt-get install -y -qq --no-install-recommends ca-certificates git
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0  # a test installs the last release from the history
          persist-credentials: false
      - name: Let root use the runner's checkout
        run: git config --global --add safe.directory "$GITHUB_WORKSPACE"
      - run: .ci/run
