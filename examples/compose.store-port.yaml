# Publishes the store on this machine, for reading result streams straight from Redis:
# docker compose -f compose.yaml -f examples/compose.store-port.yaml up
# The port has no password, so every user of this machine can then read and change the store.
services:
  store:
    environment: {TCP_PORT: 6379}
    ports: ["127.0.0.1:${STORE_PORT:-6379}:6379"]
