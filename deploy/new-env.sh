#!/bin/sh
# Prints new tokens and passwords for the Compose file, or for users.sh and the other ways to run.
#   (umask 077; sh new-env.sh callboard.example.edu > .env)
set -eu
echo "PUBLIC_HOST=${1:?give the name by which other hosts reach this one}"
for name in CALLBOARD_TOKEN CALLBOARD_CLUSTER_TOKEN MONGODB_ROOT_PASSWORD MONGODB_PASSWORD \
    REDIS_ADMIN_PASSWORD REDIS_CONTROL_PASSWORD REDIS_WORKER_PASSWORD REDIS_SUBMITTER_PASSWORD; do
    echo "$name=$(od -An -N24 -tx1 /dev/urandom | tr -d ' \n')"
done
