#!/usr/bin/env bash
# Runs on each TPU worker: worker.sh install PACKAGES... | start N ARGUMENTS... | status|log|stop N
# N numbers the attempt. gcloud repeats a command whose connection broke, so each may run twice.
set -euo pipefail

base=$HOME/mrcjax
attempt=$base/attempt-${2:-}
seconds_to_save=120

install_tree() {
  # The image's own Python may be too old for us, and uv fetches a newer one.
  [[ -x $base/uv/bin/uv ]] || python3 -m pip install --quiet --upgrade --target "$base/uv" uv
  [[ -x $base/env/bin/python ]] || "$base/uv/bin/uv" venv --quiet --python 3.12 "$base/env"
  cd "$base/tree"
  "$base/uv/bin/uv" pip install --quiet --python "$base/env/bin/python" '.[tpu,tfds]' "$@"
}

start_detached() {
  mkdir "$attempt" 2>/dev/null || return 0
  # The detached shell inherits this lock. Unlike a process id, it cannot outlive a reboot.
  exec 9>"$attempt/alive"
  flock 9
  setsid bash "$0" supervise "$@" </dev/null >"$attempt/log" 2>&1 &
}

supervise() {
  # shellcheck source=/dev/null
  source "$base/environment"
  unset TPU_SKIP_MDS_QUERY
  export MRCJAX_DISTRIBUTED=1 PYTHONUNBUFFERED=1
  cd "$base/tree"
  "$base/env/bin/mrcjax" "$@" 9>&- &
  echo $! >"$attempt/pid"
  local status=0
  wait $! || status=$?
  echo "mrcjax ended with status $status"
  echo "$status" >"$attempt/status"
}

ends_within() {
  [[ ! -e $attempt/alive ]] || flock --wait "$1" "$attempt/alive" true
}

print_status() {
  local status=running
  if ends_within 0; then
    status=$(cat "$attempt/status" 2>/dev/null) || status=lost
  fi
  echo "mrcjax-status=${status:-lost}"
}

# Every worker's log is shown, since JAX's process 0 need not be worker 0.
print_new_lines() {
  local shown total
  shown=$(cat "$attempt/shown" 2>/dev/null) || shown=0
  total=$(wc -l <"$attempt/log")
  ((total > shown)) || return 0
  sed -n "$((shown + 1)),${total}s/^/[${HOSTNAME#t1v-n-*-}] /p" "$attempt/log"
  echo "$total" >"$attempt/shown"
}

stop_job() {
  local signal
  for signal in TERM KILL; do
    ends_within 0 && return
    kill -s "$signal" "$(cat "$attempt/pid")" || true
    ends_within "$seconds_to_save" && return
  done
  return 1
}

case $1 in
  install) install_tree "${@:2}" ;;
  start) start_detached "${@:2}" ;;
  supervise) supervise "${@:3}" ;;
  status) print_status ;;
  log) print_new_lines ;;
  stop) stop_job ;;
  *) echo "worker.sh: unknown action $1" >&2 && exit 2 ;;
esac
