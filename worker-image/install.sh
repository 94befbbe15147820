#!/bin/sh
# Lays out the worker image. It runs once, as root, while the image is built.
set -eu
fail() {
  echo "$*" >&2
  exit 1
}

# An image of a repository's own comes with `tools`, for whichever of them it lacks. They are last on PATH, and
# this Node, which runs the shim and some agents, is on no PATH at all.
tools=/opt/countersign/tools
[ -d $tools ] && oldest=22 || oldest=18
if node -e "process.exit(parseInt(process.versions.node) < $oldest ? 1 : 0)" 2>/dev/null; then
  node=$(node -p process.execPath)
elif [ -d $tools ]; then
  node=$tools/node
else
  fail "the base image has no Node 18 or later"
fi
ln -sf "$node" /opt/countersign/node
command -v git >/dev/null || fail "the base image has no git"
[ ! -d $tools ] || [ -e "$(cat $tools/loader)" ] || fail "the image has no glibc; use one based on Debian or Ubuntu, not Alpine"

# The shim holds the pipe, the worker runs the agent and the gates, and the observer checks on the worker.
for account in shim:61000 worker:61001 observer:61002; do
  name=${account%:*} id=${account#*:}
  echo "$name:x:$id:$id::/home/$name:/bin/sh" >>/etc/passwd
  echo "$name:x:$id:" >>/etc/group
  install -d -m 700 -o "$id" -g "$id" "/home/$name"
done
# So that the shim can replace /etc/hosts, which Docker leaves empty in a container with no network.
chown shim /etc
mkdir -p /tmp
chmod 1777 /tmp

# Our own git folder holds the settings, and belongs to root. The one in /workspace is the worker's to use or destroy.
git init --quiet --bare --template= /opt/countersign/git
git config --file /opt/countersign/git/config core.bare false
git config --file /opt/countersign/git/config core.fsync none
git config --file /opt/countersign/git/config core.excludesFile /var/countersign/installed
# A copy of the sources there would outlive a file that a delta deletes.
[ ! -d $tools ] || [ -z "$(ls -A /workspace 2>/dev/null)" ] || fail "the image has files in /workspace, which is where the repository goes"
git init --quiet --template= /workspace
echo 'ref: refs/heads/main' >/workspace/.git/HEAD
echo /var/countersign/objects >/workspace/.git/objects/info/alternates
for folder in /opt/countersign/git /workspace/.git; do
  # Files hold exactly the bytes of their blobs, whatever the repository's .gitattributes says.
  mkdir -p $folder/info
  echo '* -text -eol -ident -filter -working-tree-encoding' >$folder/info/attributes
  git config --file $folder/config core.protectNTFS false
  git config --file $folder/config gc.auto 0
done
printf '[user]\n\tname = worker\n\temail = worker@countersign.invalid\n' >/home/worker/.gitconfig
mkdir -p /var/countersign/objects/pack
chown -R worker:worker /workspace /var/countersign /home/worker
