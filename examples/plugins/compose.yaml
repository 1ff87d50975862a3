# Adds plug-ins to the stack. From the repository's root:
#
#     docker compose -f compose.yaml -f examples/plugins/compose.yaml up
#
# Only env workers load plug-ins. Paths are relative to the first file, and the containers' user
# must be able to read them.
services:
  env:
    volumes: ["./examples/plugins:/plugins:ro"]
    command: >-
      serve env --health-file /tmp/heartbeat
      --plugin /plugins/nim.py --plugin /plugins/outposts.py
