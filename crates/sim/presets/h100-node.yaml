# One node of 8 H100 GPUs on NVSwitch, running NCCL
# Nothing here was measured; `ranklens calibrate` fits a file to your own machine.
# NVLink: 18 links for each GPU, at the 20.6 GB/s at which NCCL 2.30 rates one (src/graph/topo.h).
# Latencies, launch cost and protocol costs: NCCL 2.30's tuning constants for a ring (src/graph/tuning.cc).
levels:
  - {name: gpu, shape: switch, count: 8, bandwidth: 370.8GB/s, latency: 0.6us}
device:
  launch: 6.6us
nccl:
  generation: hopper
  nvls: true
