# Makes the worker's base image from this machine's apt sources, where no image can be pulled. For scripts/setup.

# The first source that the distribution itself publishes for this release.
apt_mirror() {
  apt-get indextargets --format '$(CODENAME) $(ORIGIN) $(REPO_URI)' |
    awk -v suite="$1" '$1 == suite && ($2 == "Debian" || $2 == "Ubuntu") && !found { print $3; found = 1 }'
}

make_base_image() (
  PATH=$PATH:/usr/sbin:/sbin
  can_install || fail "No base image can be pulled. Load one that has git and Node (docker load), and tag it countersign-base:local."
  say "No image can be pulled, so the base image will be made with debootstrap. This takes a few minutes, once."
  install_packages debootstrap
  command -v docker >/dev/null || install_packages docker-cli

  source /etc/os-release
  suite=${UBUNTU_CODENAME:-$VERSION_CODENAME}
  mirror=$(apt_mirror "$suite")
  # Cloud images name a file that lists mirrors.
  [[ $mirror != mirror+file:* ]] || { list=${mirror#mirror+file:}; mirror=$(awk '/^https?:/ { print $1; exit }' "${list%/}"); }
  [[ -n $mirror ]] || fail "apt has no Debian or Ubuntu source for $suite."
  components=main
  [[ -z ${UBUNTU_CODENAME:-} ]] || components=main,universe
  eval "$(apt-config shell proxy Acquire::http::Proxy)"

  # This machine's Node is known to be new enough. A distribution's own build is spread over many files, so apt installs that one.
  packages=git,ca-certificates,procps,make,patch,less,file,curl,xz-utils,libstdc++6,libatomic1
  node=$(node -p 'require("fs").realpathSync(process.execPath)')
  npm=$(dirname "$(dirname "$(readlink -f "$(command -v npm)")")")
  if [[ $(ldd "$node") == *libnode* ]]; then node=; fi

  work=$(mktemp -d /var/tmp/countersign-base.XXXXXX)
  trap 'as_root rm -rf --one-file-system "$work"' EXIT
  root=$work/root
  as_root env http_proxy="${proxy:-${http_proxy:-}}" debootstrap --variant=minbase --components="$components" \
    --include="$packages" "$suite" "$root" "$mirror" >"$work/log" 2>&1 ||
    { tail -n 20 "$work/log" >&2; fail "debootstrap failed."; }
  if [[ -n $node ]]; then
    as_root install -D "$node" "$root/usr/local/bin/node"
    as_root mkdir -p "$root/usr/local/lib/node_modules"
    as_root cp -RL "$npm" "$root/usr/local/lib/node_modules/npm"
    as_root ln -s ../lib/node_modules/npm/bin/npm-cli.js "$root/usr/local/bin/npm"
    as_root ln -s ../lib/node_modules/npm/bin/npx-cli.js "$root/usr/local/bin/npx"
  else
    # debootstrap cannot resolve npm's virtual dependencies.
    as_root env http_proxy="${proxy:-${http_proxy:-}}" DEBIAN_FRONTEND=noninteractive chroot "$root" \
      sh -c 'apt-get update && apt-get install -y --no-install-recommends nodejs npm' >"$work/log" 2>&1 ||
      { tail -n 20 "$work/log" >&2; fail "Node could not be installed in the base image."; }
  fi
  # debootstrap copies the machine's name, resolver and mirror address, none of which belongs in a sandbox.
  as_root tar -C "$root" --exclude='./var/cache/apt/*' --exclude='./var/lib/apt/lists/*' --exclude='./var/log/*' \
    --exclude='./usr/share/doc/*' --exclude=./etc/apt/sources.list --exclude=./etc/resolv.conf --exclude=./etc/hostname \
    --exclude='./usr/local/lib/node_modules/npm/npmrc' -c . |
    docker import - countersign-base:local >/dev/null
)
