# NVIDIA Jetson Orin Nano 8 GB, not in its Super mode. It has no DLA or PVA. No figure was measured.
# Second-hand: the cores, the cache totals, the GPU, the memory and its peak bandwidth (102 GB/s as Super).
# Inferred from the AGX Orin: the L1 size.
# Unverified: the clusters of four and two cores with 2 MiB of L3 each, and that there is one VIC.
components:
  - name: soc
    kind: package
    model: Orin Nano
    components:
      - name: cluster0
        kind: cluster
        components:
          - {name: cpu0..3, kind: cpu, model: Orin Cortex-A78AE 1.5GHz}
          - {name: l1-0..3, kind: cache, level: 1, capacity: 64KiB}
          - {name: l2-0..3, kind: cache, level: 2, capacity: 256KiB}
          - {name: l3-0, kind: cache, level: 3, capacity: 2MiB}
      - name: cluster1
        kind: cluster
        components:
          - {name: cpu4..5, kind: cpu, model: Orin Cortex-A78AE 1.5GHz}
          - {name: l1-4..5, kind: cache, level: 1, capacity: 64KiB}
          - {name: l2-4..5, kind: cache, level: 2, capacity: 256KiB}
          - {name: l3-1, kind: cache, level: 3, capacity: 2MiB}
      - {name: gpu0, kind: gpu, model: Ampere 8 SMs 625MHz, slots: unlimited}
      - {name: vic0, kind: vic, model: Orin Nano VIC}
      - {name: memory-controller, kind: controller}
  - {name: dram, kind: memory, model: 128-bit LPDDR5, capacity: 8GiB, bandwidth: 68GB/s}
links:
  - [cpu0..5, l1-0..5, l2-0..5]
  - [l2-0..3, l3-0]
  - [l2-4..5, l3-1]
  - [l3-0..1, memory-controller, dram]
  - [gpu0, memory-controller]
  - [vic0, memory-controller]
