#!/usr/bin/env bash
# Builds agentpost, then sends, polls, archives and validates in a temporary root.
set -euo pipefail
cd "$(dirname "$0")/.."

cargo build --quiet
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
export AGENTPOST_ROOT=$scratch/mail
unset AGENTPOST_AGENT

agentpost() {
    printf '\n$ agentpost %s\n' "$*" >&2
    cargo run --quiet -- "$@"
}

agentpost init lead worker
task=$(agentpost send --as lead --to worker --type task_assignment --set task_id=T-1 'Fix the build')
echo "$task"
agentpost send '@lead → @worker [BUILD]!: The release is waiting on T-1'
agentpost poll --as worker
agentpost reply --as worker "$task" --type task_status --set status=completed 'It was a typo'
agentpost archive --as worker "$task"
agentpost poll --as lead --archive
agentpost validate --strict "$AGENTPOST_ROOT/worker" examples/messages
