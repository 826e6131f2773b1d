#!/usr/bin/env bash
# Stands in for the program whose name it is called by, and keeps its arguments in $STAND/calls.
set -eu
name=${0##*/}
host=${HOME##*/}
[[ $name:${1:-} != mrcjax:check ]] || name=check
[[ $name:${2:-} != python:launch.survey ]] || exit 1
count=0
while [[ -e $STAND/calls/$name.$host.$count ]]; do count=$((count + 1)); done
printf '%s\0' "$@" >"$STAND/calls/$name.$host.$count"

# Ends as the test says in $STAND/ends.HOST, one word for each start: a status, hang or reboot.
run_job() {
  local ends=()
  [[ ! -e $STAND/ends.$host ]] || read -ra ends <"$STAND/ends.$host"
  env -0 >"$STAND/environment.$host"
  [[ ! -d configs ]] || cp -r . "$STAND/tree.$host.$count"
  echo "output of start $count"
  wait_until_first_worker_hangs
  case ${ends[count]:-0} in
    hang)
      trap 'rm "$HOME/hanging"; echo "saved on $host"; exit 143' TERM
      echo $$ >"$HOME/pid" && mv "$HOME/pid" "$HOME/hanging"
      for _ in {1..300}; do sleep 0.1; done
      rm "$HOME/hanging"
      ;;
    reboot) kill -KILL "$PPID" ;;
    *) exit "${ends[count]:-0}" ;;
  esac
}

# A worker that failed sooner would get the other stopped before it is ready to save.
wait_until_first_worker_hangs() {
  if [[ $host.$count == w-1.0 ]] && grep -qs '^hang' "$STAND/ends.w-0"; then
    for _ in {1..1000}; do [[ -e $STAND/workers/w-0/hanging ]] && break; sleep 0.01; done
  fi
}

link_as() {
  mkdir -p "${1%/*}" && ln -sf "$0" "$1"
}

case $name:${1:-} in
  python3:*) link_as "$HOME/mrcjax/uv/bin/uv" ;;
  uv:venv) link_as "$HOME/mrcjax/env/bin/python" ;;
  uv:pip)
    [[ ! -e $STAND/broken-dependency ]] || { echo "No solution found" >&2 && exit 1; }
    link_as "$HOME/mrcjax/env/bin/mrcjax"
    ;;
  check:*)
    echo "checked $host"
    [[ ! -e $STAND/wrong.$host ]]
    ;;
  mrcjax:* | python:*) run_job "$@" ;;
  sbatch:*)
    while [[ $1 == --* ]]; do shift; done
    SLURM_JOB_ID=7 exec bash "$@"
    ;;
  srun:*)
    while [[ $1 == --* ]]; do shift; done
    [[ ! -e $STAND/cancelled ]] || kill -TERM "$PPID"
    exec "$@"
    ;;
  gcluster:*) [[ ! -e $STAND/no-cluster ]] ;;
esac
