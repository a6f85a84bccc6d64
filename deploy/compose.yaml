# All of Callboard on one host, which further workers can join. See docs/fleet/own-servers.md.
# It needs .env, from new-env.sh, and cert.pem, key.pem and ca.pem for PUBLIC_HOST in tls/.
name: callboard

x-server: &server
  # No `image`: Compose can fail when several services build one tag at once.
  build: {context: .., dockerfile: deploy/Dockerfile}
  restart: unless-stopped
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  networks: [fleet, records]
  volumes: ["./tls/ca.pem:/etc/callboard/tls/ca.pem:ro"]
  depends_on: [mongodb, redis]
  environment:
    CALLBOARD_TOKEN: ${CALLBOARD_TOKEN:?}
    CALLBOARD_CLUSTER_TOKEN: ${CALLBOARD_CLUSTER_TOKEN:?}
    CALLBOARD_MONGODB_URL: mongodb://callboard:${MONGODB_PASSWORD:?}@mongodb/callboard
    CALLBOARD_BROKER_URL: rediss://control:${REDIS_CONTROL_PASSWORD:?}@${PUBLIC_HOST:?}:6379
    CALLBOARD_WORKER_BROKER_URL: rediss://worker:${REDIS_WORKER_PASSWORD:?}@${PUBLIC_HOST:?}:6379
    CALLBOARD_CA_FILE: /etc/callboard/tls/ca.pem

services:
  web:
    <<: *server
    command: [web, --host, 0.0.0.0, --processes, "2"]
    healthcheck:
      test:
        - CMD
        - python
        - -c
        - import urllib.request as u; u.urlopen("http://127.0.0.1:1470/readyz")
      interval: 10s
      timeout: 10s

  control:
    <<: *server
    command: [control]

  beat:
    <<: *server
    command: [beat]

  worker:
    image: callboard-worker
    build: {context: .., dockerfile: deploy/Dockerfile, target: worker}
    command: [worker, start, compose-1, --dir, /var/lib/callboard]
    hostname: compose-1
    restart: on-failure  # a drained worker exits with 0, and stays away
    stop_grace_period: 330s  # CALLBOARD_DRAIN_DEADLINE, and time to sign off
    # bubblewrap makes namespaces and mounts /proc, which Docker's defaults forbid.
    security_opt: [seccomp=unconfined, apparmor=unconfined, systempaths=unconfined]
    mem_limit: ${WORKER_MEMORY:-8g}  # for its jobs, its models and itself together
    # Each stage needs a cgroup, and Docker mounts them read-only. So root hands the container's own
    # to the worker's user, and then gives up every capability.
    cgroup: private
    user: "0"
    cap_drop: [ALL]
    cap_add: [CHOWN, SETGID, SETPCAP, SETUID, SYS_ADMIN]
    entrypoint:
      - sh
      - -ec
      - |
        top=/sys/fs/cgroup
        if [ -e $$top/cgroup.type ] && mount -o remount,bind,rw $$top; then
          chown 1470 $$top $$top/cgroup.procs $$top/cgroup.subtree_control $$top/cgroup.threads
        fi
        HOME=/var/lib/callboard exec setpriv --reuid=1470 --regid=1470 --clear-groups \
          --inh-caps=-all --bounding-set=-all --no-new-privs tini -- callboard "$$@"
      - worker
    networks: [fleet]
    volumes: ["worker:/var/lib/callboard", "./tls/ca.pem:/etc/callboard/tls/ca.pem:ro"]
    depends_on:
      web: {condition: service_healthy}
    environment:
      CALLBOARD_URL: http://web:1470
      CALLBOARD_CLUSTER_TOKEN: ${CALLBOARD_CLUSTER_TOKEN:?}
      CALLBOARD_CA_FILE: /etc/callboard/tls/ca.pem

  proxy:
    image: nginx:1.28
    restart: unless-stopped
    ports: ["443:443"]
    networks: [fleet]
    volumes:
      - ./nginx/callboard.conf:/etc/nginx/conf.d/callboard.conf:ro
      - ./tls:/etc/callboard/tls:ro
    configs:
      - {source: upstream, target: /etc/nginx/conf.d/upstream.conf}
    depends_on: [web]

  redis:
    image: redis:8
    restart: unless-stopped
    ports: ["6379:6379"]
    networks:
      fleet:
        aliases: ["${PUBLIC_HOST:?}"]  # so one address and one certificate serve inside and out
    volumes: ["./redis:/deploy:ro", "./tls:/tls:ro"]
    environment:
      REDIS_ADMIN_PASSWORD: ${REDIS_ADMIN_PASSWORD:?}
      REDIS_CONTROL_PASSWORD: ${REDIS_CONTROL_PASSWORD:?}
      REDIS_WORKER_PASSWORD: ${REDIS_WORKER_PASSWORD:?}
      REDIS_SUBMITTER_PASSWORD: ${REDIS_SUBMITTER_PASSWORD:?}
    command:
      - sh
      - -ec
      - |
        install -D -o redis -m 400 -t /etc/callboard/tls /tls/cert.pem /tls/key.pem
        sh /deploy/users.sh > /etc/callboard/users.acl
        exec docker-entrypoint.sh redis-server /deploy/redis.conf

  mongodb:
    image: mongo:7.0
    restart: unless-stopped
    networks: [records]
    volumes: ["mongodb:/data/db"]
    configs:
      - {source: mongodb-user, target: /docker-entrypoint-initdb.d/user.js}
    environment:
      MONGO_INITDB_ROOT_USERNAME: root
      MONGO_INITDB_ROOT_PASSWORD: ${MONGODB_ROOT_PASSWORD:?}
      MONGO_INITDB_DATABASE: callboard
      MONGODB_PASSWORD: ${MONGODB_PASSWORD:?}

configs:
  upstream:
    content: |
      resolver 127.0.0.11 valid=5s;  # Docker's own: web's address changes when it is replaced
      upstream callboard {
          zone callboard 64k;
          server web:1470 resolve max_fails=0;
          keepalive 32;
      }
  mongodb-user:
    content: |
      db.createUser({user: "callboard", pwd: process.env.MONGODB_PASSWORD, roles: ["readWrite"]})

networks:
  fleet:
  records:
    internal: true

volumes:
  mongodb:
  worker:
