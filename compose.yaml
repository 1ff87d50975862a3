# docker compose up --scale env=3 --scale policy=2
# docs/operations.md lists the variables.
name: scrimmage

x-images: &images
  PYTHON_IMAGE: ${PYTHON_IMAGE:-python:3.12-slim}
  REDIS_IMAGE: ${REDIS_IMAGE:-redis:7.4}

x-container: &container
  # Both images are built here: by `store`, and by `gateway`.
  pull_policy: never
  restart: unless-stopped
  init: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-redis: &redis
  <<: *container
  image: scrimmage-redis
  healthcheck:
    test: redis-cli ping | grep -q PONG
    interval: 2s
    start_period: 5m

x-urls: &urls
  SCRIMMAGE_REDIS: redis://store:6379
  SCRIMMAGE_BUS: redis://bus:6379

x-worker: &worker
  <<: *container
  image: scrimmage
  env_file: [{path: .env, required: false}]
  environment: *urls
  depends_on:
    store: {condition: service_healthy}
    bus: {condition: service_healthy}
  healthcheck:
    # Each heartbeat that reaches the store touches the file.
    test: test $$(($$(date +%s) - $$(stat -c %Y /tmp/heartbeat))) -lt 15
    interval: 3s
    start_period: 2m

services:
  store:
    <<: *redis
    build: {context: ., target: redis, args: *images}
    command: >-
      redis-server --appendonly yes --aof-use-rdb-preamble no --save ""
      --maxmemory-policy noeviction --protected-mode no
    volumes: ["store:/data"]

  bus:
    <<: *redis
    command: redis-server --appendonly no --save "" --maxmemory-policy noeviction --protected-mode no

  gateway:
    <<: *worker
    build:
      context: .
      target: scrimmage
      args:
        <<: *images
        EXTRAS: ${EXTRAS:-}
    # The port is published on loopback only. SCRIMMAGE_TOKEN, if set, holds despite --no-token.
    command: serve gateway --host 0.0.0.0 --no-token --health-file /tmp/heartbeat
    ports: ["127.0.0.1:${GATEWAY_PORT:-7860}:7860"]
    environment:
      <<: *urls
      SCRIMMAGE_STARTED_BY: compose
      SCRIMMAGE_TOKEN: ${SCRIMMAGE_TOKEN:-}
      SCRIMMAGE_ALLOWED_HOSTS: gateway,${SCRIMMAGE_ALLOWED_HOSTS:-}

  env:
    <<: *worker
    command: serve env --health-file /tmp/heartbeat

  policy:
    <<: *worker
    command: serve policy --health-file /tmp/heartbeat

  grader:
    <<: *worker
    command: serve grader --health-file /tmp/heartbeat
    environment:
      <<: *urls
      SCRIMMAGE_ARCHIVE: ${SCRIMMAGE_ARCHIVE:-/archive}
    volumes: ["archive:/archive"]

volumes:
  store:
  archive:
