#!/bin/bash
# Compares answer and running time with SimGrid (Debian's libsimgrid-dev) on a ring all-reduce.
# usage: benchmarks/simgrid/compare.sh [RANKS [BYTES]], after `cargo build --release`
set -euo pipefail
ranks=${1:-256} bytes=${2:-4194304} ranklens=${RANKLENS:-target/release/ranklens}
scratch=$(mktemp -d)
trap 'rm -r "$scratch"' EXIT

echo "levels: [{shape: ring_1d, count: $ranks, bandwidth: 50GB/s, latency: 500ns}]" >"$scratch/ring.yaml"
cat >"$scratch/ring.xml" <<END
<?xml version="1.0"?>
<!DOCTYPE platform SYSTEM "https://simgrid.org/simgrid.dtd">
<platform version="4.1">
  <cluster id="ring" prefix="n" suffix="" radical="0-$((ranks - 1))" speed="1Gf" bw="50GBps" lat="500ns"
           topology="TORUS" topo_parameters="$ranks" sharing_policy="SPLITDUPLEX"
           loopback_bw="1000000TBps" loopback_lat="0ns"/>
</platform>
END
seq -f 'n%g' 0 $((ranks - 1)) >"$scratch/hosts"
smpicc -O2 "$(dirname "$0")/all_reduce.c" -o "$scratch/all_reduce"

# These settings take away SimGrid's model of TCP, and leave latency and bandwidth.
simgrid() {
    smpirun -np "$ranks" -platform "$scratch/ring.xml" -hostfile "$scratch/hosts" --log=root.thresh:critical \
        --cfg=smpi/allreduce:lr --cfg=smpi/simulate-computation:no --cfg=smpi/wtime:0 --cfg=network/model:CM02 \
        --cfg=network/crosstraffic:0 --cfg=network/TCP-gamma:0 --cfg=surf/precision:1e-12 "$scratch/all_reduce" "$bytes"
}
ours() {
    "$ranklens" simulate --topology "$scratch/ring.yaml" --collective all_reduce --algorithm ring --sizes "$bytes" \
        --json "$@" | sed -E 's/.*"bytes":[0-9]+,"time_us":([0-9.]+).*/\1/'
}
TIMEFORMAT='  %R s of wall time, %U s of user time, %S s of system time'
echo "SimGrid, in simulated microseconds" && time simgrid
echo "ranklens" && time ours
echo "ranklens --verify" && time ours --verify
