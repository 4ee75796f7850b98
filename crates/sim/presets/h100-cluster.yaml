# 4 nodes of 8 H100 GPUs with a 400 Gb/s rail for each, running NCCL; resize it with --ranks
# Nothing here was measured; `ranklens calibrate` fits a file to your own machine.
# NVLink: 18 links for each GPU, at the 20.6 GB/s at which NCCL 2.30 rates one (src/graph/topo.h).
# Latencies, launch cost and protocol costs: NCCL 2.30's tuning constants for a ring (src/graph/tuning.cc).
# Network: one 400 Gb/s adapter for each GPU, as in a DGX H100, at its nominal rate and never oversubscribed.
levels:
  - {name: node, shape: switch, count: 4, bandwidth: 400Gb/s, latency: 2.7us}
  - {name: gpu, shape: switch, count: 8, bandwidth: 370.8GB/s, latency: 0.6us}
device:
  launch: 6.6us
nccl:
  generation: hopper
  nvls: true
