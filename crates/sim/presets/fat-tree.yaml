# 64 hosts on a fat tree, 16 to a leaf, oversubscribed 4 to 1
# The figures are round numbers for a design study, not those of a product.
levels:
  - {name: host, shape: fat_tree, count: 64, leaf_size: 16, oversubscription: 4, bandwidth: 400Gb/s, latency: 1us}
