# Messages, root and packages, for scripts/setup.

say() { printf 'setup: %s\n' "$*" >&2; }
fail() { say "$*"; exit 1; }

as_root() {
  if ((EUID == 0)); then "$@"; else sudo "$@"; fi
}

# True on Debian or Ubuntu, for root or for a user whom sudo accepts.
can_install() {
  command -v apt-get >/dev/null && grep -qsE '^ID(_LIKE)?=.*(debian|ubuntu)' /etc/os-release || return 1
  ((EUID == 0)) && return 0
  command -v sudo >/dev/null || return 1
  sudo -n true 2>/dev/null || { [[ -t 0 ]] && sudo -v; }
}

# Installs without starting the packages' services: Docker's would add a bridge and firewall rules.
install_packages() (
  can_install || return 1
  say "Installing with apt: $*"
  policy=/usr/sbin/policy-rc.d
  if [[ ! -e $policy ]]; then
    trap 'as_root rm -f "$policy"' EXIT
    printf '#!/bin/sh\nexit 101\n' | as_root tee "$policy" >/dev/null
    as_root chmod +x "$policy"
  fi
  # One unreachable third-party source fails the update, though the distribution's own lists arrived.
  as_root apt-get update -qq >&2 || true
  as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "$@" >&2
)

# For servers that we start ourselves. Their packages would also start them at the next boot.
disable_at_boot() {
  for unit; do as_root systemctl disable "$unit" >/dev/null 2>&1 || true; done
}

# install_from_conda_forge NAME PACKAGE...: into .tools/NAME, once.
install_from_conda_forge() {
  local prefix=$PWD/.tools/$1
  shift
  [[ ! -e $prefix/.installed ]] || return 0
  command -v micromamba >/dev/null || fail "The extended tests take $* from conda-forge. Install micromamba: https://mamba.readthedocs.io"
  say "Installing from conda-forge: $*"
  rm -rf "$prefix"
  micromamba create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge "$@" >&2
  touch "$prefix/.installed"
}
