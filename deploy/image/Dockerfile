# The control plane, the runner and the CLI. From the repository's root:
#   docker build --file deploy/image/Dockerfile --tag countersign:local .
# The base is a Debian with Node 20.19 or later.
ARG BASE=node:22-bookworm-slim

FROM ${BASE} AS dependencies
WORKDIR /opt/countersign
COPY package.json package-lock.json ./
RUN npm ci --include=dev --ignore-scripts --no-audit --no-fund

FROM dependencies AS libraries
RUN npm prune --omit=dev --ignore-scripts --no-audit --no-fund

FROM dependencies AS build
COPY . .
RUN node scripts/build.mjs \
  && mkdir /package \
  && cp -R --parents LICENSE package.json dist control-plane/prisma/migrations worker-image bench-suite skills /package \
  && install -D -t /package/bin deploy/image/*.sh \
  && chmod -R a+rX /package

FROM ${BASE}
RUN apt-get update \
  && apt-get install -y --no-install-recommends ca-certificates curl git openssh-client tini \
  && rm -rf /var/lib/apt/lists/*
# A new volume takes the owner of the folder that it is first mounted on.
RUN groupadd --gid 10001 countersign \
  && useradd --uid 10001 --gid 10001 --home-dir /var/lib/countersign countersign \
  && install -d -o countersign -g countersign /var/lib/countersign /var/lib/nats \
    /run/countersign/server /run/countersign/runner /run/countersign/postgres /run/countersign/nats \
  && ln -s /opt/countersign/dist/cli/main.js /usr/local/bin/countersign
COPY --from=libraries /opt/countersign/node_modules /opt/countersign/node_modules
COPY --from=build /package /opt/countersign

ENV HOME=/var/lib/countersign COUNTERSIGN_HOME=/var/lib/countersign/home npm_config_cache=/tmp/npm
WORKDIR /var/lib/countersign
USER 10001:10001
# tini reaps what git leaves behind.
ENTRYPOINT ["tini", "--", "countersign"]
CMD ["--help"]
