# Six chips, each a 4 x 4 mesh of cubes, joined in three ways.
#   ranklens simulate --config examples/six-chips/study.yaml --out study
topology: [six-chips-ring, six-chips-torus, six-chips-mesh]
collective: all_reduce
algorithm: intercube_allreduce
dtype: half
# From 8 to 49,152 elements in each cube.
sizes: [16, 64, 128, 256, 1KiB, 2KiB, 4KiB, 8KiB, 16KiB, 32KiB, 64KiB, 96KiB]
slot_size: 4KiB
slots: 8
reduce_bandwidth: 400GB/s
verify: true
mark: 96KiB
reference: 10600ns
