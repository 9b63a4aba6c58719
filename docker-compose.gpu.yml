# NVIDIA GPUs for workers and training: docker compose -f docker-compose.yml -f docker-compose.gpu.yml up
x-gpus: &gpus
  deploy:
    resources:
      reservations:
        devices:
          - { driver: nvidia, count: all, capabilities: [gpu] }

services:
  worker:
    <<: *gpus
    command: [nirvis, worker, --device, gpu] # fails without a GPU, instead of falling back to the CPU
    environment:
      NVIDIA_DRIVER_CAPABILITIES: compute,utility,graphics # OptiX requires graphics
  train: *gpus
