# Publishes the store on this machine, for reading result streams straight from Redis:
# docker compose -f compose.yaml -f examples/compose.store-port.yaml up
services:
  store:
    ports: ["127.0.0.1:${STORE_PORT:-6379}:6379"]
