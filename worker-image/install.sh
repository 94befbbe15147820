#!/bin/sh
# Lays out the worker image. It runs once, as root, while the image is built.
set -eu
for program in git node; do
  command -v $program >/dev/null || { echo "the base image has no $program" >&2; exit 1; }
done

# The shim holds the pipe, the worker runs the agent and the gates, and the observer checks on the worker.
for account in shim:61000 worker:61001 observer:61002; do
  name=${account%:*} id=${account#*:}
  echo "$name:x:$id:$id::/home/$name:/bin/sh" >>/etc/passwd
  echo "$name:x:$id:" >>/etc/group
  install -d -m 700 -o "$id" -g "$id" "/home/$name"
done
# So that the shim can replace /etc/hosts, which Docker leaves empty in a container with no network.
chown shim /etc
chmod 1777 /tmp

# Our own git folder holds the settings, and belongs to root. The one in /workspace is the worker's to use or destroy.
git init --quiet --bare --template= /opt/countersign/git
git config --file /opt/countersign/git/config core.bare false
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
