#!/bin/bash
# Checks each node of a Slurm job, starts a Ray cluster on them, and runs a command on the first.
#
#   sbatch --nodes=4 --gpus-per-node=8 ray.sbatch IMAGE COMMAND...
#
# IMAGE is a NAME.sif for Apptainer, or a NAME.sqsh for Enroot with Pyxis. All nodes must see it and
# the folder that you submit from. It has run with Apptainer on two CPU nodes of one machine. It has
# never run with Pyxis or with GPUs. verlforge's docs/clusters.md lists its variables.
#
#SBATCH --job-name=verl
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
#SBATCH --exclusive
#SBATCH --mem=0
set -euo pipefail

fail() {
  printf 'error: %s\nFix: %s\n' "$1" "$2" >&2
  exit 1
}

[ "$#" -ge 2 ] || fail "the image or the command is missing." "run: sbatch ray.sbatch IMAGE COMMAND..."
[ -n "${SLURM_JOB_ID-}" ] || fail "this is not a Slurm job." "start it with sbatch."
[ -f "$1" ] || fail "$1 is not a file on this node." "copy the image to a folder that all nodes share."
image=$(realpath --no-symlinks -- "$1")
shift

read -ra options <<<"${CONTAINER_OPTIONS-}"
case $image in
  *.sif)
    if [ -e /dev/nvidiactl ]; then options+=(--nv); fi
    container=(apptainer exec --bind "$PWD" --pwd "$PWD" "${options[@]}" "$image")
    ;;
  *.sqsh)
    # These are options of srun. Ray's processes on one node find each other through /tmp.
    container=(--container-image="$image" --container-workdir="$PWD")
    container+=(--container-mounts="$PWD:$PWD,/tmp:/tmp${CONTAINER_MOUNTS:+,$CONTAINER_MOUNTS}" "${options[@]}")
    ;;
  *) fail "$image is neither a .sif nor a .sqsh file." "build //images:NAME.sif or //images:NAME.sqsh." ;;
esac

mapfile -t nodes < <(scontrol show hostnames "$SLURM_JOB_NODELIST")
count=${#nodes[@]}
on_head=(srun --overlap --nodes=1 --ntasks=1 --nodelist="${nodes[0]}")

echo "Checking $count nodes"
read -ra checks <<<"${VERL_CHECK_OPTIONS-}"
srun --label --nodes="$count" --ntasks="$count" "${container[@]}" verl-check "${checks[@]}" ||
  fail "a node did not pass verl-check." "follow the fix above. Each line starts with its node's number."

host=$(scontrol show node "${nodes[0]}" | sed -n 's/.*NodeAddr=\([^ ]*\).*/\1/p')
head_ip=${HEAD_IP:-$(getent ahostsv4 "$host" | awk 'NR == 1 { print $1 }' || true)}
[ -n "$head_ip" ] || fail "$host has no IPv4 address." "set HEAD_IP to the address of ${nodes[0]}."
port=$((20000 + SLURM_JOB_ID % 10000))
export RAY_ADDRESS=$head_ip:$port RAY_USAGE_STATS_ENABLED=0
# Without a token, anyone who can reach the port could run code as you.
RAY_AUTH_TOKEN=$(od -An -tx1 -N32 /dev/urandom | tr -d ' \n')
export RAY_AUTH_MODE=token RAY_AUTH_TOKEN

# With port 0, Ray takes any free port, so that two jobs can share a node.
start=(ray start --block --min-worker-port=0 --max-worker-port=0 --dashboard-agent-listen-port=0)
trap 'kill $(jobs -p) 2>/dev/null || true; wait' EXIT
"${on_head[@]}" "${container[@]}" "${start[@]}" --head --node-ip-address="$head_ip" --port="$port" \
  --include-dashboard=false --temp-dir="/tmp/ray-$SLURM_JOB_ID" &
starters=("$!")

wait_for_nodes() {
  local ready='import ray, sys, time
ray.init(logging_level="ERROR")
while sum(node["Alive"] for node in ray.nodes()) < int(sys.argv[1]):
    time.sleep(1)'
  "${on_head[@]}" "${container[@]}" timeout "${START_SECONDS:-600}" python -c "$ready" "$1" &
  local waiter=$! starter
  while kill -0 "$waiter" 2>/dev/null; do
    for starter in "${starters[@]}"; do
      kill -0 "$starter" 2>/dev/null || fail "Ray stopped on a node." "read its message above."
    done
    sleep 1
  done
  wait "$waiter" ||
    fail "fewer than $1 nodes joined Ray." "check that all nodes reach $RAY_ADDRESS, or set HEAD_IP or START_SECONDS."
}

wait_for_nodes 1
if [ "$count" -gt 1 ]; then
  srun --overlap --kill-on-bad-exit --nodes=$((count - 1)) --ntasks=$((count - 1)) --exclude="${nodes[0]}" \
    "${container[@]}" "${start[@]}" --address="$RAY_ADDRESS" &
  starters+=("$!")
  wait_for_nodes "$count"
fi

echo "Ray runs on $count nodes, at $RAY_ADDRESS"
"${on_head[@]}" "${container[@]}" "$@"
