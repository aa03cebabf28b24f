#!/usr/bin/env bash
# Trains on two network namespaces that act as two hosts: with their own names and folders, and only
# TCP between them. Needs root and iproute2. Usage: two_hosts.sh [STEPS]
set -euo pipefail
# shellcheck source=tools/environment.sh
source "$(dirname "${BASH_SOURCE[0]}")/../../tools/environment.sh"

steps=${1:-20}
hosts=("belfry-a$$" "belfry-b$$")
addresses=(10.213.7.1 10.213.7.2)
work=$(mktemp -d)
clean_up() {
  for host in "${hosts[@]}"; do ip netns delete "$host" 2>/dev/null || true; done
  rm -rf "$work"
}
trap clean_up EXIT

"$root/run" --version
belfry=$root/.build/programs/belfry
mpirun=$(environment "$root/environment.yml")/bin/mpirun
read -ra cores <<<"$(awk '/^processor/ { printf "%s ", $3 }' /proc/cpuinfo)"

for host in "${hosts[@]}"; do ip netns add "$host"; done
ip -n "${hosts[0]}" link add wire type veth peer name wire netns "${hosts[1]}"
for i in 0 1; do
  ip -n "${hosts[i]}" address add "${addresses[i]}/24" dev wire
  ip -n "${hosts[i]}" link set wire up
  ip -n "${hosts[i]}" link set lo up
  mkdir "$work/${addresses[i]}"
  # Stands in for ssh: runs a command line on that host, where ./disk is its own.
  cat >"$work/on-${addresses[i]}" <<EOF
#!/bin/sh
exec ip netns exec ${hosts[i]} unshare --uts --mount taskset -c ${cores[i % ${#cores[@]}]} sh -c \\
  "hostname ${hosts[i]} && mount --bind $work/${addresses[i]} $work/disk && cd $work && \$*"
EOF
done
cat >"$work/log-in" <<EOF
#!/bin/sh
host=\$1
shift
exec "$work/on-\$host" "\$@"
EOF
chmod +x "$work"/on-* "$work/log-in"
mkdir "$work/disk"
printf '%s slots=1\n' "${addresses[@]}" >"$work/hosts"

on_both() {
  "$work/on-${addresses[0]}" "$mpirun" --allow-run-as-root --hostfile hosts --bind-to none \
    --prtemca plm_ssh_agent "$work/log-in" --mca pml ob1 --mca btl tcp,self -x HOME "$belfry" "$@"
}
sent() { ip netns exec "${hosts[0]}" cat /sys/class/net/wire/statistics/tx_bytes; }

job=(train "$root/examples/dcgan/fashion.yaml" --set trainer.threads_per_device=1)
"$belfry" "${job[@]}" --logdir "$work/one" --steps "$steps" 2>"$work/log" || fail "$(cat "$work/log")"
on_both "${job[@]}" --logdir disk/run --steps $((steps / 2)) 2>"$work/log" || fail "$(cat "$work/log")"
on_both train disk/run --resume --steps "$steps" 2>"$work/log" || fail "$(cat "$work/log")"
cmp "$work/one/checkpoint-$steps.safetensors" "$work/${addresses[0]}/run/checkpoint-$steps.safetensors"
[[ -z $(ls -A "$work/${addresses[1]}") ]] || fail "The second host wrote to its disk."
echo "Two hosts, with a resume, gave the bytes of one process."

for wire in f32 bf16; do
  before=$(sent)
  on_both bench dcgan28 --steps 37 --wire "$wire" 2>/dev/null
  echo "In $wire the first host's interface sent $((($(sent) - before) / 40)) bytes a step."
done
