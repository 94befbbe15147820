#!/bin/sh
# The runner's commands for /workspace. Whatever they print once a worker has run is untrusted.
set -eu
action=$1
shift

exists() {
  case $1 in
    */*) [ -e "$1" ] ;;
    *) (IFS=:; for folder in $PATH; do [ -f "$folder/$1" ] && [ -x "$folder/$1" ] && exit 0; done; exit 1) ;;
  esac
}

missing() {
  echo "countersign: missing: $1" >&2
  exit 127
}

# What set-up installed. The worker can write there, so only what runs for the worker gets it.
extend_path() {
  PATH=${COUNTERSIGN_PATH_BEFORE:+$COUNTERSIGN_PATH_BEFORE:}$PATH${COUNTERSIGN_PATH_AFTER:+:$COUNTERSIGN_PATH_AFTER}
  unset COUNTERSIGN_PATH_BEFORE COUNTERSIGN_PATH_AFTER
}

# run CWD PROGRAM ARG...: becomes the program, so that its exit status is the engine's to report.
if [ "$action" = run ]; then
  cd "/workspace/$1" 2>/dev/null || missing "there is no folder $1"
  shift
  extend_path
  exists "$1" || missing "the program $1 is not in the sandbox"
  exec "$@"
fi

# configure FOLDER [NAME TEXT]... -- COMMAND...: gives an agent a FOLDER that holds only these files, whatever set-up
# left there, and goes on to COMMAND.
if [ "$action" = configure ]; then
  folder=$1
  shift
  rm -rf "$folder"
  while [ "$1" != -- ]; do
    file=$folder/$1
    mkdir -p "${file%/*}"
    printf %s "$2" >"$file"
    shift 2
  done
  shift
  exec "$@"
fi

state=/var/countersign
export GIT_DIR=/opt/countersign/git GIT_WORK_TREE=/workspace GIT_OBJECT_DIRECTORY=$state/objects GIT_INDEX_FILE=$state/index
export GIT_CONFIG_GLOBAL=/dev/null GIT_CONFIG_NOSYSTEM=1 GIT_ATTR_NOSYSTEM=1 XDG_CONFIG_HOME=/nonexistent LC_ALL=C

# Ends this user's other processes. In a pod one of them waits for this script, and has done it already.
sweep() {
  [ -n "${COUNTERSIGN_SWEPT:-}" ] || kill -9 -1 2>/dev/null || true
}

# The date counts too: git trusts an index that is newer than a file.
fingerprint() {
  { date -r "$1" +%s; cat "$1"; } | sha256sum
}

# print_capture TREE: how the index differs from TREE.
print_capture() {
  echo 'countersign-capture 1'
  git diff-index --cached --raw -z "$1"
  printf '\0'
  git diff-index --cached --raw "$1" | awk '$2 != "000000" && $2 != "160000" { print $4 }' | git cat-file --batch
}

# find_reports SINCE FOLDER NAME: the files newer than SINCE that have that NAME, or that look like JUnit reports.
find_reports() {
  find "./$2" \( -name .git -o -name node_modules -o -name .venv \) -prune -o -type f \
    \( -name "$3" -newer "$1" -o -name '*.xml' -newer "$1" -exec grep -qs '<testsuite' {} \; \) -print0 2>/dev/null || true
}

case $action in
  # checkout SNAPSHOT TREE [PROGRAM]... <PACK: fills the workspace with TREE, with SNAPSHOT as its only commit.
  # Prints the index's fingerprint, if an observer will need it, then each PROGRAM that is missing.
  checkout)
    cd /workspace
    git index-pack --stdin >/dev/null
    # The first form touches only what differs, but refuses if the storage driver did not keep the layer's inodes.
    git read-tree -m -u "$2" 2>/dev/null || git read-tree --reset -u "$2"
    cp -p "$GIT_INDEX_FILE" .git/index &
    copy=$!
    date='2000-01-01T00:00:00Z'
    GIT_AUTHOR_DATE=$date GIT_COMMITTER_DATE=$date \
      git -c user.name=Countersign -c user.email=snapshot@countersign.invalid commit-tree -m Snapshot "$1" >.git/refs/heads/main &
    commit=$!
    if [ -n "${COUNTERSIGN_UNOBSERVED:-}" ]; then echo none; else fingerprint "$GIT_INDEX_FILE"; fi
    wait $copy
    wait $commit
    shift 2
    extend_path
    for program; do command -v -- "$program" >/dev/null || echo "$program"; done
    ;;

  # warm: a new container's first look at each file of a layer takes ten times as long as its next.
  warm)
    cd /workspace
    [ ! -s "$GIT_INDEX_FILE" ] || { git diff-files --raw; git ls-files --others --directory --exclude-standard; } >/dev/null
    ;;

  # refresh: files get new inodes when they become an image layer, and git would read every one of them again.
  refresh)
    cd /workspace
    git update-index -q --refresh
    ;;

  # settle TREE [LOCK]...: ends set-up's processes, and prints the LOCK files as a capture. Then it puts back the input
  # files, which are TREE, and removes what only set-up needed.
  settle)
    sweep
    cd /workspace
    tree=$1
    shift
    (
      GIT_INDEX_FILE=/tmp/countersign-locks
      for lock; do [ ! -f "$lock" ] || git update-index --add -- "$lock"; done
      print_capture "$(git mktree </dev/null)"
    )
    for lock; do rm -f -- "$lock"; done
    git update-index -q --refresh || true
    git read-tree --reset -u "$tree"
    find /tmp -mindepth 1 -maxdepth 1 -user worker -exec sh -c 'chmod -R u+rwX "$@"; rm -rf "$@"' sh {} +
    # A hook manager's install script sets this.
    git config --file .git/config --unset core.hooksPath || true
    # What set-up left here is no part of a worker's change, whether or not the repository ignores it. Each file is
    # named, since a worker may add its own beside it, unless an installer owns the folder or there are thousands.
    git ls-files -z --others | tr '\n\0' '?\n' | awk '
      match("/" $0, /\/(node_modules|\.?venv|\.yarn)\//) { owned[substr($0, 1, RSTART + RLENGTH - 2)]; next }
      { files[++count] = $0 }
      END {
        for (n in files) { path = files[n]; if (count > 5000 && path ~ /\//) sub(/[^\/]*$/, "", path); owned[path] }
        for (path in owned) print path
      }' | sed 's|[][\\* ]|\\&|g; s|^|/|' | tee $state/installed >.git/info/exclude
    ;;

  # capture SNAPSHOT TREE: ends the worker's processes, and prints how the workspace, which began as TREE, differs
  # from SNAPSHOT.
  capture)
    sweep
    chmod u+rwx /workspace $state
    cd /workspace
    rm -f "$GIT_INDEX_FILE.lock"
    # A file that an earlier attempt deleted is tracked again, or .gitignore could hide that it has been put back.
    [ "$1" = "$2" ] || git diff-index --cached --raw --diff-filter=D "$1" |
      sed -E 's/^:([0-7]+) [0-7]+ ([0-9a-f]+) [0-9a-f]+ D/\1 \2/' | git update-index --index-info
    # Git does not look inside a submodule's folder. Without its entry, files written there are seen, and refused.
    [ ! -f .gitmodules ] || git ls-files -z --stage | grep -z '^160000' | cut -z -f 2- | xargs -0 -r sh -c \
      'for module; do [ -z "$(ls -A "./$module" 2>/dev/null)" ] || git update-index --force-remove -- "$module"; done' sh
    cp -p "$GIT_INDEX_FILE" $state/before
    if ! git add --all 2>$state/warnings || [ -s $state/warnings ]; then
      # Git passes over unreadable folders and nested repositories. Their files are the worker's work too.
      chmod -R u+rX .
      find . -mindepth 2 -name .git -prune -exec rm -rf {} +
      cp -p $state/before "$GIT_INDEX_FILE"
      git add --all --ignore-errors || [ $? = 1 ]
    fi
    print_capture "$1"
    ;;

  # changed FINGERPRINT SNAPSHOT TREE [BYTES FOLDER NAME]: waits for a line of input, then prints fields that each end
  # with a NUL. They are: whether TREE drops a mention of JUnit; each tracked file that differs from the checkout; an
  # empty one; and the path and the first BYTES of each report written since the last call.
  # The observer runs it, out of a gate's reach.
  changed)
    cd /workspace
    [ $# -lt 4 ] || [ "$2" = "$3" ] || ! git diff-tree -r -p -U0 "$2" "$3" | grep -aqiE '^-([^-].*)?junit' || printf yes
    printf '\0'
    read -r _
    cp -p "$GIT_INDEX_FILE" "$HOME/index"
    since=$HOME/checked
    [ -e "$since" ] || since=$HOME/index
    { [ $# -lt 4 ] || find_reports "$since" "$5" "$6"; } >"$HOME/reports" &
    [ "$(fingerprint "$HOME/index")" = "$1" ] || { echo "the record of the checkout was altered" >&2; exit 1; }
    GIT_INDEX_FILE=$HOME/index
    # The first looks with several threads. It fails for a file that was only touched, and only warns of one it cannot see.
    if ! warned=$(git diff-files --quiet --ignore-submodules=dirty 2>&1) || [ -n "$warned" ]; then
      git ls-files -z --modified
      # That follows a link which has taken a folder's place, and a link can lead each process somewhere else.
      git diff-files -z --name-only --diff-filter=D --ignore-submodules=dirty
    fi
    printf '\0'
    wait
    echo >"$HOME/checked"
    [ ! -s "$HOME/reports" ] || xargs -0 sh -c \
      'for file; do printf "%s\0" "$file"; head -c "$0" "$file" | tr -d "\0"; printf "\0"; done' "$4" <"$HOME/reports"
    ;;
esac
