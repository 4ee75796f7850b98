# 64 chips in a 4 x 4 x 4 torus
# The figures are round numbers for a design study, not those of a product.
levels:
  - {name: chip, shape: torus_3d, count: 64, bandwidth: 50GB/s, latency: 500ns}
