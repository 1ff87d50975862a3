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
  environment:
    SCRIMMAGE_MAXMEMORY:
  healthcheck:
    test: redis-cli -s /tmp/redis ping | grep -q PONG
    interval: 2s
    start_period: 5m

# What every worker gets. A name with no value takes it from `.env` or the shell. Secrets are
# listed under the one service that needs them.
x-settings: &settings
  SCRIMMAGE_REDIS: unix:///sockets/store
  SCRIMMAGE_BUS: unix:///sockets/bus
  SCRIMMAGE_LEASE_SECONDS:
  SCRIMMAGE_STEP_SECONDS:
  SCRIMMAGE_CALL_SECONDS:
  SCRIMMAGE_WORKER_START_SECONDS:
  SCRIMMAGE_SESSION_IDLE_SECONDS:
  SCRIMMAGE_SESSION_ROWS:
  SCRIMMAGE_NETWORK_CACHE_BYTES:
  SCRIMMAGE_MODEL_REQUESTS:
  SCRIMMAGE_MODEL_SECONDS:
  SCRIMMAGE_MODEL_RETRIES:
  SCRIMMAGE_SERVED_EPISODES:
  SCRIMMAGE_RECENT_BYTES:
  SCRIMMAGE_IDLE_CHILDREN_BYTES:
  SCRIMMAGE_MAX_BODY_BYTES:
  SCRIMMAGE_MAX_UPLOAD_BYTES:
  SCRIMMAGE_MAX_UNPACKED_BYTES:
  SCRIMMAGE_MAX_NETWORK_BYTES:
  SCRIMMAGE_MAX_RECORD_BYTES:
  SCRIMMAGE_MAX_NESTING:
  SCRIMMAGE_MAX_EPISODES:
  SCRIMMAGE_MAX_SIMULATIONS:
  SCRIMMAGE_MAX_QUEUED_JOBS:
  SCRIMMAGE_MAX_SESSIONS:
  SCRIMMAGE_MAX_SESSION_ENVS:
  SCRIMMAGE_MAX_SUBSCRIBERS:

x-worker: &worker
  <<: *container
  image: scrimmage
  environment: *settings
  volumes: ["sockets:/sockets"]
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
    command: store --appendonly yes --aof-use-rdb-preamble no
    volumes: ["sockets:/sockets", "store:/data"]

  bus:
    <<: *redis
    command: bus --appendonly no
    volumes: ["sockets:/sockets"]

  gateway:
    <<: *worker
    build:
      context: .
      target: scrimmage
      args:
        <<: *images
        EXTRAS: ${EXTRAS:-}
    # Without SCRIMMAGE_TOKEN it makes a token, keeps it in /data, and prints the page's link.
    command: >-
      serve gateway --host 0.0.0.0 --health-file /tmp/heartbeat
      --public-url http://127.0.0.1:${GATEWAY_PORT:-7860}
    ports: ["127.0.0.1:${GATEWAY_PORT:-7860}:7860"]
    environment:
      <<: *settings
      SCRIMMAGE_STARTED_BY: compose
      SCRIMMAGE_DATA: /data
      SCRIMMAGE_STORE_FOLDER: /store
      SCRIMMAGE_TOKEN:
      SCRIMMAGE_NO_TOKEN:
      SCRIMMAGE_ALLOWED_HOSTS: gateway,${SCRIMMAGE_ALLOWED_HOSTS:-}
    # The gateway flushes the store's file before it acknowledges a change.
    volumes: ["sockets:/sockets", "gateway:/data", "store:/store:ro"]

  env:
    <<: *worker
    command: serve env --health-file /tmp/heartbeat
    environment:
      <<: *settings
      SCRIMMAGE_ENV_SERVERS:
    env_file: [{path: plugins.env, required: false}]

  policy:
    <<: *worker
    command: serve policy --health-file /tmp/heartbeat
    environment:
      <<: *settings
      SCRIMMAGE_MODELS:
    env_file: [{path: models.env, required: false}]

  grader:
    <<: *worker
    command: serve grader --health-file /tmp/heartbeat
    environment:
      <<: *settings
      SCRIMMAGE_ARCHIVE: ${SCRIMMAGE_ARCHIVE:-/archive}
      AWS_ACCESS_KEY_ID:
      AWS_SECRET_ACCESS_KEY:
      AWS_SESSION_TOKEN:
      AWS_REGION:
      AWS_DEFAULT_REGION:
      AWS_ENDPOINT_URL:
      AWS_EC2_METADATA_DISABLED:
    volumes: ["sockets:/sockets", "archive:/archive"]

volumes:
  store:
  archive:
  gateway:
  sockets:
