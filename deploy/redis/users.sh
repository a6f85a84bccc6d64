#!/bin/sh
# Prints Redis's ACL file, from four passwords in the environment. It holds only their hashes.
#   sh users.sh > /etc/callboard/users.acl
set -euf
: "${REDIS_ADMIN_PASSWORD:?}" "${REDIS_CONTROL_PASSWORD:?}"
: "${REDIS_WORKER_PASSWORD:?}" "${REDIS_SUBMITTER_PASSWORD:?}"

user() {
    name=$1
    hash=$(printf %s "$2" | sha256sum | cut -d ' ' -f 1)
    shift 2
    echo "user $name on #$hash resetchannels $*"
}

connect='+ping +hello +client|setinfo +select +multi +exec'

echo 'user default off'

# For people: ACL LOG, ACL LOAD and CONFIG. Web and control use it only to manage machines' users.
user admin "$REDIS_ADMIN_PASSWORD" '~* &* +@all'

# Web, control and beat. `callboard doctor` reads INFO.
user control "$REDIS_CONTROL_PASSWORD" '~* &* +@all -@admin -@dangerous +info'

# Take tickets and private tasks, but send none.
tasks='(+brpop +llen +exists ~grade.* ~worker.*)'
tasks="$tasks (+sadd +smembers ~_kombu.binding*.grade.* ~_kombu.binding*.worker.*)"
# Count a chord's tasks. Whoever ends the last one sends `finalize`.
chords='(+evalsha +script|load +get +set +del +expire +exists +sismember +sadd'
chords="$chords +zadd +zcount +zrange ~celery-taskset-meta-*)"
chords="$chords (+lpush +llen +exists ~finalize) (+sadd +smembers ~_kombu.binding*.finalize)"
# Take predictions, note which, and answer them. The keys: callboard/protocol/prediction_wire.py.
predictions='(+blmpop +lmpop ~predict.*.any ~predict.*.v* ~predict.*.wake.*)'
predictions="$predictions (+hset +hget +hexists +hdel +expire ~predict.*.held)"
predictions="$predictions (+set +rpush +expire +del ~predict.*.alive.* ~predict.*.wake.*)"
predictions="$predictions (+mget ~predict.*.gone.*) (+rpush +expire ~answers.*)"
user worker "$REDIS_WORKER_PASSWORD" "$connect" "$tasks" "$chords" "$predictions"

# Celery clients: write to `submit` without reading it, and await a result whose id they know.
# With Celery's defaults, they also measure the queue's priority lists.
submit='(+lpush ~submit) (+llen +exists ~submit*) (+sadd +smembers ~_kombu.binding*.submit)'
results='(+get +subscribe +unsubscribe ~celery-task-meta-* &celery-task-meta-*)'
user submitter "$REDIS_SUBMITTER_PASSWORD" "$connect" "$submit" "$results"
