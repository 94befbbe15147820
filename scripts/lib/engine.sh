# Finds or starts a Docker engine, for scripts/setup.

# Prints nothing and succeeds when an engine answers; otherwise prints the error's code.
ping_engine() {
  node --input-type=module -e '
    import Docker from "dockerode";
    await new Docker({ timeout: 5000 }).ping().catch((error) => { console.log(error.code ?? error.message); process.exit(1); });'
}

ensure_engine() {
  local cause log=/var/log/countersign-dockerd.log
  cause=$(ping_engine) && return
  [[ -z ${DOCKER_HOST:-} ]] || fail "No Docker engine answers at DOCKER_HOST=$DOCKER_HOST ($cause). Start it, or unset DOCKER_HOST."
  [[ $cause != EACCES ]] || fail "A Docker engine runs here, but you may not use it. Join its group (sudo usermod -aG docker \$USER) and log in again."
  can_install || fail "No Docker engine answers. Install and start Docker Desktop, or Docker Engine (https://docs.docker.com/engine/install/), then run this again."

  PATH=$PATH:/usr/sbin:/sbin
  say "No Docker engine answers, so one will be started on the default socket, with no bridge and no firewall rules."
  if ! command -v dockerd >/dev/null; then
    install_packages docker.io
    disable_at_boot docker.service docker.socket
  fi

  # A killed engine leaves pid files, and refuses to start if another process has since got one of those numbers.
  if ! grep -qsx dockerd /proc/[0-9]*/comm; then
    as_root rm -f /var/run/docker.pid /var/run/docker/containerd/containerd.pid
  fi
  as_root sh -c 'setsid -f env -i PATH="$1" dockerd --group "$2" --bridge=none --iptables=false --ip6tables=false \
    --ip-forward=false --ip-masq=false </dev/null >"$3" 2>&1' sh /usr/sbin:/usr/bin:/sbin:/bin:"$PATH" "$(id -gn)" "$log"
  for _ in $(seq 90); do
    ping_engine >/dev/null && return
    sleep 0.5
  done
  as_root tail -n 20 "$log" >&2
  fail "The Docker engine did not start. Its log is $log."
}
