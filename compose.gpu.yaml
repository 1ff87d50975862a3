# docker compose -f compose.yaml -f compose.gpu.yaml up
# Gives the policy service a GPU. It needs the NVIDIA Container Toolkit, and builds an image of its
# own with torch, whose default build on Linux has CUDA. It has not been run on a GPU.
services:
  policy:
    image: scrimmage-gpu
    build:
      context: .
      target: scrimmage
      args:
        PYTHON_IMAGE: ${PYTHON_IMAGE:-python:3.12-slim}
        EXTRAS: gpu,${EXTRAS:-}
    command: serve policy --device cuda --health-file /tmp/heartbeat
    deploy:
      resources:
        reservations:
          devices: [{driver: nvidia, count: 1, capabilities: [gpu]}]
