# Six chips in a 2 x 3 mesh, each a 4 x 4 mesh of cubes
# The figures are round numbers for a design study, not those of a product.
levels:
  - name: sip
    shape: mesh_2d_no_wrap
    count: 6
    w: 3
    h: 2
    gateway: last
    bandwidth: 50GB/s
    latency: 500ns
  - name: cube
    shape: mesh_2d_no_wrap
    w: 4
    h: 4
    bandwidth: 200GB/s
    latency: 20ns
