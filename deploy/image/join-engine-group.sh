#!/bin/sh
# Runs countersign as its own user, in the group that owns the Docker socket. That group's id differs between machines,
# and only root can join one. No process stays root.
set -eu
socket=/var/run/docker.sock
if [ ! -S $socket ]; then
  echo "No Docker socket is mounted at $socket. Set DOCKER_SOCKET to the engine's." >&2
  exit 2
fi
exec setpriv --reuid countersign --regid countersign --groups "$(stat -c %g $socket)" tini -- countersign "$@"
