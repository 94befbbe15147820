# What the runners of compose.yaml and compose.runner.yaml have in common.
services:
  runner:
    image: ${COUNTERSIGN_IMAGE:-countersign:local}
    restart: unless-stopped
    # The entrypoint gives up root before it starts the runner.
    user: "0:0"
    entrypoint: [/opt/countersign/bin/join-engine-group.sh]
    command: [runner, --config, /etc/countersign/runner.yaml]
    read_only: true
    cap_drop: [ALL]
    cap_add: [SETUID, SETGID]
    security_opt: ["no-new-privileges:true"]
    logging: { driver: local }
    env_file: [{ path: runner.env, required: false }]
    environment:
      COUNTERSIGN_TELEMETRY_LISTEN: 0.0.0.0:9464
    volumes:
      - runner:/var/lib/countersign
      - /tmp
      - ./runner:/etc/countersign:ro
      - type: bind
        source: ${DOCKER_SOCKET:-/var/run/docker.sock}
        target: /var/run/docker.sock
    healthcheck:
      test: [CMD, curl, --fail, --silent, --noproxy, "*", "http://127.0.0.1:9464/readyz"]
      interval: 5s
      # The first start pulls a base image and builds the worker's.
      start_period: 15m
    stop_grace_period: ${RUNNER_DRAIN_TIME:-30m}
