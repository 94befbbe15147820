#!/bin/sh
# What a pod's containers run, and what the runner runs in them. Docker's sandbox needs none of it.
set -u
action=$1
shift
ours=/opt/countersign
alive=/home/shim/alive

# Kubernetes reports success for an exec whose connection to the node broke, so the runner does not believe it.
# A command that succeeds ends with this status instead, which only the container runtime can report.
SUCCEEDED=213
finish() {
  case $1 in
    0) exit $SUCCEEDED ;;
    "$SUCCEEDED") exit 1 ;;
    *) exit "$1" ;;
  esac
}

# The first line of input is a shell command, in which $1 is a newline. As arguments it would be part of a URL.
become() {
  set -- '
' "$1"
  eval "$2"
}

# Whether this script is still running after that many seconds.
lasts() {
  ! timeout "$1" tail -s 0.1 --pid=$$ -f /dev/null
}

has_writer() {
  ls -l /proc/[0-9]*/fd | grep -q "^l-w.* $1\."
}

case $action in
  # The kubelet gives a volume to root, so the worker makes folders of its own in it, and those are what is mounted.
  lay-out)
    cp -a /workspace /files/workspace && cp -a /var/countersign /files/state && cp -a /home/worker /files/home &&
      mkdir -m 1777 /files/tmp /files/var-tmp
    ;;

  # Process 1 of the worker and of the observer. The kernel reaps orphans for a parent that ignores SIGCHLD.
  # It lets go of its output, which is a way into the node's logs.
  idle)
    exec env --ignore-signal=CHLD tail -s 3600 -f /dev/null >/dev/null 2>&1
    ;;

  # The pod ends when this does: with the shim, or after two minutes if none comes.
  # The shim itself is an exec, since all that a container's own process prints is logged.
  hold)
    mkfifo -m 600 $alive
    (sleep 120; : >$alive) &
    cat $alive
    ;;

  # pipe PORT...
  pipe)
    until [ -p $alive ]; do sleep 0.05; done
    exec $ours/node $ours/shim.mjs "$@" 3>$alive
    ;;

  # exec: runs a command of ours.
  exec)
    IFS= read -r command
    (become "$command")
    finish $?
    ;;

  # sweep: the same, once this user's other processes are gone.
  sweep)
    kill -9 -1 2>/dev/null
    IFS= read -r command
    (export COUNTERSIGN_SWEPT=1; become "$command")
    finish $?
    ;;

  # relay: runs a command that may leave a process behind. An exec lasts for as long as anything holds its output,
  # so the command gets other pipes. What it leaves has them for two seconds. If it left nothing, then the runner is
  # slow to read, and is waited for.
  relay)
    IFS= read -r command
    fifo=/dev/shm/countersign-$$
    mkfifo -m 600 $fifo.1 $fifo.2 || exit 126
    cat <$fifo.1 &
    stdout=$!
    cat <$fifo.2 >&2 &
    stderr=$!
    trap 'kill $stdout $stderr' EXIT
    exec >/dev/null 2>&1
    (rm $fifo.1 $fifo.2; become "$command") >$fifo.1 2>$fifo.2
    status=$?
    { lasts 2 && { has_writer $fifo || lasts 120; } && kill $stdout $stderr; } &
    wait $stdout $stderr
    trap - EXIT
    finish $status
    ;;

  # contents: a hash of each of our scripts, and each agent's pin.
  contents)
    cd $ours && sha256sum pod.sh shim.mjs workspace.sh && { cat agents/pins 2>/dev/null || true; }
    ;;

  # vitals [FOLDER]...: when this container started, how many processes its memory limit has killed, and the
  # kilobytes in the folders.
  vitals)
    cut -d ' ' -f 22 /proc/1/stat
    cat /sys/fs/cgroup/memory.events /sys/fs/cgroup/memory/memory.oom_control 2>/dev/null |
      awk '$1 == "oom_kill" { count = $2 } END { print count + 0 }'
    { [ $# = 0 ] || du -sk "$@" 2>/dev/null; } | awk '{ sum += $1 } END { printf "%.0f\n", sum }'
    ;;
esac
