#!/usr/bin/env bash
# A throwaway Docker engine that has bridge networks, and no way out. Needs root.
#
#   engine.sh up DIR           start; the socket is DIR/docker.sock and the log DIR/dockerd.log
#   engine.sh run DIR CMD...   run CMD in the engine's network, where its published ports are
#   engine.sh down DIR         stop it and its containers, and delete their data
#
# Its bridges, firewall rules and mounts are in namespaces of its own, so the machine's stay as they are.
set -euo pipefail
PATH=$PATH:/usr/sbin:/sbin
# Containers reach the test's own servers here.
ADDRESS=10.201.0.1

die() { echo "engine.sh: $*" >&2; exit 1; }
[[ $# -ge 2 ]] || die "usage: engine.sh up|down DIR | run DIR CMD..."
((EUID == 0)) || die "needs root"
SELF=$(realpath "$0") ACTION=$1 DIR=$(realpath "$2")
shift 2
CGROUP=engine-$(printf %s "$DIR" | sha256sum | cut -c1-10)

# Prints the id of the namespaces' first process; fails if it is gone or the id has been reused.
init_pid() {
  local pid
  pid=$(cat "$DIR/pid" 2>/dev/null) && grep -qszxF "ENGINE_ID=$CGROUP" "/proc/$pid/environ" && echo "$pid"
}

# When this process ends, the kernel ends the engine and every container.
init() {
  [[ $$ == 1 && ${ENGINE_ID:-} == "$CGROUP" ]] || die "internal command"
  local pid path _
  read -r pid _ </proc/self/stat # /proc is still the machine's
  echo "$pid" >"$DIR/pid"
  mount -t proc proc /proc
  mount -t tmpfs tmpfs /run
  for path in /proc/sys/{vm,kernel,fs}; do mount --bind -o ro "$path" "$path"; done
  mount --make-rshared / # among this namespace and its containers only
  ip link set lo up
  ip address add $ADDRESS/32 dev lo
  echo "{\"deprecated-key-path\": \"$DIR/key.json\"}" >"$DIR/daemon.json"
  [[ $(dockerd --version) == *" 20."* ]] || echo '{}' >"$DIR/daemon.json"
  # The group is not root's, as on most machines.
  dockerd --config-file "$DIR/daemon.json" --data-root "$DIR/data" --host "unix://$DIR/docker.sock" --group 4242 \
    --exec-opt native.cgroupdriver=cgroupfs --cgroup-parent "/$CGROUP" &
  wait
}

up() {
  env -i PATH="$PATH" ENGINE_ID="$CGROUP" \
    setsid unshare --net --mount --pid --fork --kill-child --propagation private \
    bash "$SELF" init "$DIR" </dev/null >"$DIR/dockerd.log" 2>&1 &
  until docker --host "unix://$DIR/docker.sock" version >/dev/null 2>&1; do
    kill -0 $! 2>/dev/null && ((SECONDS < 120)) || { down; die "it did not start: $(tail -n 5 "$DIR/dockerd.log")"; }
    sleep 0.3
  done
}

remove_cgroups() {
  local mount
  for mount in $(findmnt -rn -t cgroup,cgroup2 -o TARGET); do
    [[ ! -d $mount/$CGROUP ]] || find "$mount/$CGROUP" -depth -type d -exec rmdir {} + 2>/dev/null || return 1
  done
}

down() {
  local pid deadline=$((SECONDS + 90))
  if pid=$(init_pid); then kill -KILL "$pid"; fi
  while grep -qsE '^State:\s+[^ZX[:space:]]' "/proc/${pid:-none}/status" || ! remove_cgroups; do
    ((SECONDS < deadline)) || die "it did not stop"
    sleep 0.3
  done
  rm -rf --one-file-system "$DIR/data"
}

case $ACTION in
  up | down | init) "$ACTION" ;;
  run)
    pid=$(init_pid) || die "no engine is running in $DIR"
    DOCKER_HOST=unix://$DIR/docker.sock exec nsenter --target "$pid" --net -- "$@"
    ;;
  *) die "unknown command: $ACTION" ;;
esac
