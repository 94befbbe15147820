# Countersign for a team, on one machine: docker compose up --detach --build --wait
# docs/compose.md lists the settings, which go in .env beside this file.
name: countersign

x-confined: &confined
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  logging: { driver: local }

x-countersign: &countersign
  <<: *confined
  image: ${COUNTERSIGN_IMAGE:-countersign:local}

services:
  secrets:
    <<: *countersign
    build:
      context: ../..
      dockerfile: deploy/image/Dockerfile
      args:
        BASE: ${NODE_IMAGE:-node:22-bookworm-slim}
    entrypoint: [/opt/countersign/bin/make-secrets.sh]
    environment:
      NATS_URL: nats://nats:4222
    network_mode: none
    volumes:
      - server-secrets:/run/countersign/server
      - runner-secrets:/run/countersign/runner
      - postgres-secrets:/run/countersign/postgres
      - nats-secrets:/run/countersign/nats
      # Mounted here first, so that it belongs to the user that NATS runs as.
      - nats:/var/lib/nats

  postgres:
    <<: *confined
    image: ${POSTGRES_IMAGE:-postgres:17-bookworm}
    user: postgres
    restart: unless-stopped
    environment:
      POSTGRES_USER: countersign
      POSTGRES_PASSWORD_FILE: /run/countersign/postgres/password
      PGDATA: /var/lib/postgresql/data
    networks: [database]
    shm_size: 256m
    tmpfs: [/tmp]
    volumes:
      # A tmpfs here would belong to root.
      - /var/run/postgresql
      - postgres:/var/lib/postgresql/data
      - postgres-secrets:/run/countersign/postgres:ro
    healthcheck:
      # Over TCP, since the server that sets up a new database listens only on its socket.
      test: [CMD, pg_isready, --quiet, --host=127.0.0.1, --username=countersign]
      interval: 5s
      start_period: 2m
    stop_grace_period: 1m
    depends_on:
      secrets: { condition: service_completed_successfully }

  nats:
    <<: *confined
    image: ${NATS_IMAGE:-nats:2.11-alpine}
    user: "10001:10001"
    restart: unless-stopped
    entrypoint: [nats-server, --config, /run/countersign/nats.conf]
    networks: [bus]
    volumes:
      - nats:/var/lib/nats:nocopy
      - nats-secrets:/run/countersign/nats:ro
      - ./nats.conf:/run/countersign/nats.conf:ro
    healthcheck:
      test: [CMD, wget, -q, -Y, "off", -O, /dev/null, "http://127.0.0.1:8222/healthz"]
      interval: 5s
      start_period: 1m
    depends_on:
      secrets: { condition: service_completed_successfully }

  migrate:
    <<: *countersign
    command: [admin, migrate, --runner, compose, --wait, "60"]
    environment:
      COUNTERSIGN_DATABASE_URL_FILE: /run/countersign/server/database-url
      COUNTERSIGN_RUNNER_TOKEN_FILE: /run/countersign/runner/token
    networks: [database]
    volumes:
      - server-secrets:/run/countersign/server:ro
      - runner-secrets:/run/countersign/runner:ro
    depends_on:
      postgres: { condition: service_healthy }

  control-plane:
    <<: *countersign
    restart: unless-stopped
    command: [serve, --config, /etc/countersign/config.yaml, --host, 0.0.0.0, --port, "7420"]
    env_file: [{ path: server.env, required: false }]
    environment:
      COUNTERSIGN_DATABASE_URL_FILE: /run/countersign/server/database-url
      COUNTERSIGN_NATS_URL_FILE: /run/countersign/server/nats-url
      COUNTERSIGN_SECRET_KEY_FILE: /run/countersign/server/secret-key
      # For NATS, on a network that does not leave this machine. Browsers still need TLS or localhost.
      COUNTERSIGN_ALLOW_CLEARTEXT: "1"
      COUNTERSIGN_TELEMETRY_LISTEN: 0.0.0.0:9464
    networks: [front, database, bus]
    ports: ["${COUNTERSIGN_LISTEN:-127.0.0.1:7420}:7420"]
    volumes:
      - control-plane:/var/lib/countersign
      - /tmp
      - ./config:/etc/countersign:ro
      - server-secrets:/run/countersign/server:ro
      # For admin nats-config, when a runner is added.
      - nats-secrets:/run/countersign/nats
    healthcheck:
      test: [CMD, curl, --fail, --silent, --noproxy, "*", "http://127.0.0.1:9464/readyz"]
      interval: 5s
      start_period: 2m
    stop_grace_period: 1m
    depends_on:
      migrate: { condition: service_completed_successfully }
      nats: { condition: service_healthy }

  runner:
    extends: { file: runner.base.yaml, service: runner }
    environment:
      COUNTERSIGN_URL: http://control-plane:7420
      COUNTERSIGN_NATS_URL: nats://nats:4222
      COUNTERSIGN_TOKEN_FILE: /run/countersign/runner/token
      COUNTERSIGN_ALLOW_CLEARTEXT: "1"
    networks: [bus, downloads]
    volumes:
      - runner-secrets:/run/countersign/runner:ro
    # `restart` stops the runner before any of these is replaced. It could not drain without them.
    depends_on:
      control-plane: { condition: service_healthy, restart: true }
      nats: { condition: service_healthy, restart: true }
      postgres: { condition: service_healthy, restart: true }

networks:
  # The published port, and the way to providers, registries and forges.
  front:
  # The runner fetches agents from npm.
  downloads:
  database: { internal: true }
  bus: { internal: true }

volumes:
  postgres:
  nats:
  control-plane:
  runner:
  server-secrets:
  runner-secrets:
  postgres-secrets:
  nats-secrets:
