# docker compose -f compose.yaml -f compose.gpu.yaml up
# Gives the policy service a GPU. It needs the NVIDIA Container Toolkit, and an image with a CUDA
# build of torch, which is pip's default on Linux. It has not been run on a GPU.
services:
  policy:
    command: serve policy --device cuda --health-file /tmp/heartbeat
    # Without CUDA the service says so and stops; starting it for ever would bury that.
    restart: on-failure:3
    deploy:
      resources:
        reservations:
          devices: [{driver: nvidia, count: 1, capabilities: [gpu]}]
