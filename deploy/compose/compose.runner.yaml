# One more runner, on another machine: docker compose --file compose.runner.yaml up --detach --build --wait
# runner.env holds its COUNTERSIGN_URL, COUNTERSIGN_NATS_URL and COUNTERSIGN_TOKEN.
name: countersign-runner

services:
  runner:
    extends: { file: runner.base.yaml, service: runner }
    build:
      context: ../..
      dockerfile: deploy/image/Dockerfile
      args:
        BASE: ${NODE_IMAGE:-node:22-bookworm-slim}

volumes:
  runner:
