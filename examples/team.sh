#!/usr/bin/env bash
# A lead queues a plan, corrects one task and cancels another. One worker is killed during a task,
# another asks the lead a question, and the plan completes.
set -euo pipefail

# The handler: a worker runs this script as `team.sh work` once for each task.
if [ "${1:-}" = work ]; then
    if [ "$AGENTPOST_AGENT" = cy ]; then
        agentpost reply "$AGENTPOST_HANDLE" --topic STARTED 'On it' >/dev/null
        sleep 600
    elif [ "$AGENTPOST_TASK_ID" = T-3 ]; then
        reply=$(agentpost reply "$AGENTPOST_HANDLE" --topic QUESTION 'Which branch?' --wait)
        echo "built on $(grep -o 'release-[0-9]*' <<<"$reply")"
    else
        echo "built in attempt $AGENTPOST_ATTEMPT"
    fi
    exit
fi

cd "$(dirname "$0")/.."
cargo build --quiet
PATH=$(cd "${CARGO_TARGET_DIR:-target}/debug" && pwd):$PATH
scratch=$(mktemp -d)
export AGENTPOST_ROOT=$scratch/mail AGENTPOST_AGENT=lead

clean_up() {
    for worker in $(jobs -p); do
        kill "$worker" 2>/dev/null || true
    done
    wait
    rm -rf "$scratch"
}
trap clean_up EXIT

start_worker() {
    agentpost poll --as "$1" --queue jobs --exec 'examples/team.sh work' --reply --follow &
}

echo '== The lead queues a plan'
agentpost init lead cy ann bob --queue jobs
agentpost send --to jobs --task T-1 'Build the parser'
id=$(agentpost send --to jobs --task T-2 'Build the JSON writer')
agentpost send --to jobs --task T-3 --after T-1,T-2 'Build the release'
agentpost send --to jobs --task T-4 --after T-3 'Build the installer'

echo '== It corrects one task, and cancels another'
agentpost send --replaces "$id" 'Build the TOML writer'
agentpost cancel T-4 'No longer needed'
agentpost tasks

echo '== A worker starts on the first, and is killed'
start_worker cy
worker_pid=$!
agentpost poll --topic STARTED --wait --archive
kill -KILL "$worker_pid"
wait "$worker_pid" 2>/dev/null || true

echo '== Two more take over, and the lead answers a question'
start_worker ann
start_worker bob
agentpost poll --topic QUESTION --wait --exec 'echo Use release-2' --reply

echo '== The plan is completed'
agentpost tasks T-1 T-2 T-3 --wait
