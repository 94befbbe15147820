#!/bin/sh
# Makes whichever of a Compose installation's secrets are missing. Each folder is a volume that few services mount.
set -eu
cd /run/countersign

random() { head -c 32 /dev/urandom | base64 | tr '+/' '-_' | tr -d =; }

# keep FILE VALUE. PostgreSQL's user is not ours, so the mounts decide who reads a file, and not its mode.
keep() {
  [ ! -s "$1" ] || return 0
  printf '%s\n' "$2" >"$1.new"
  chmod 644 "$1.new"
  sync "$1.new"
  mv "$1.new" "$1"
  echo "Made $1."
}

# A new password or token makes NATS's list of users stale.
[ -s server/nats-password ] && [ -s runner/token ] || rm -f nats/users.conf

keep postgres/password "$(random)"
keep server/database-url "postgresql://countersign:$(cat postgres/password)@postgres/countersign"
keep server/nats-password "$(random)"
keep server/secret-key "$(random)"
keep runner/token "cst_2_$(random)"

# The address changes when TLS is turned on.
printf '%s\n' "${NATS_URL%%://*}://countersign:$(cat server/nats-password)@${NATS_URL#*://}" >server/nats-url.new
mv server/nats-url.new server/nats-url

[ -s nats/users.conf ] ||
  COUNTERSIGN_NATS_URL_FILE=server/nats-url COUNTERSIGN_RUNNER_TOKEN_FILE=runner/token \
    countersign admin nats-config --offline --output nats/users.conf >/dev/null
