#!/usr/bin/env bash
# Installs what the deployment tests run, and builds their images on this machine's engine. scripts/setup comes first.
set -euo pipefail
cd "$(dirname "$0")/../.."
source scripts/lib/system.sh
source scripts/lib/base-image.sh
PATH=$PATH:/usr/sbin:/sbin

((EUID == 0)) || fail "The deployment tests start an engine and a cluster in namespaces of their own, which needs root."
command -v dockerd >/dev/null || fail "The deployment tests start an engine of their own. Install dockerd."
test/cluster/install.sh
install_from_conda_forge compose docker-compose

base=countersign-base:local
docker image inspect $base >/dev/null 2>&1 || base=node:22-bookworm
suite=$(docker run --rm --network none $base sh -c '. /etc/os-release; echo "${UBUNTU_CODENAME:-$VERSION_CODENAME}"')
mirror=$(apt_mirror "$suite")
[[ $mirror == http* ]] || mirror=http://deb.debian.org/debian
components=main
[[ $mirror != *ubuntu* ]] || components="main universe"

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cp -R test/deploy/images "$work"
cat "${NODE_EXTRA_CA_CERTS:-/etc/ssl/certs/ca-certificates.crt}" >"$work/images/authorities.pem"

# build IMAGE COMMAND...
build() {
  say "Building $1"
  "${@:2}" >"$work/log" 2>&1 || { tail -n 30 "$work/log" >&2; fail "$1 was not built."; }
}

# The engine may have no bridge, so builds use the machine's network.
name=localhost/countersign-test
for target in node nats postgres; do
  build $name-$target:1 docker build --network host --tag $name-$target:1 --target $target --build-arg BASE=$base \
    --build-arg APT_SOURCE="deb $mirror $suite $components" --build-arg NPM_REGISTRY="$(npm config get registry)" "$work/images"
done

# By Compose, as an operator builds it.
echo 'services: { secrets: { build: { network: host } } }' >"$work/network.yaml"
build $name:1 env COUNTERSIGN_IMAGE=$name:1 NODE_IMAGE=$name-node:1 \
  .tools/compose/bin/docker-compose --file deploy/compose/compose.yaml --file "$work/network.yaml" build
build $name:2 docker build --network none --tag $name:2 --file "$work/images/next.Dockerfile" "$work/images"
