# Raspberry Pi 5, 8 GB. No figure was measured.
# From the Raspberry Pi documentation: the cores, the caches, the GPU, the memory and its peak bandwidth.
# Unverified: the memory's capacity, which varies by board.
components:
  - name: soc
    kind: package
    model: BCM2712
    components:
      - {name: cpu0..3, kind: cpu, model: Cortex-A76 2.4GHz}
      - {name: l1-0..3, kind: cache, level: 1, capacity: 64KiB}
      - {name: l2-0..3, kind: cache, level: 2, capacity: 512KiB}
      - {name: l3-0, kind: cache, level: 3, capacity: 2MiB}
      - {name: gpu0, kind: gpu, model: VideoCore VII}
      - {name: memory-controller, kind: controller}
  - {name: dram, kind: memory, model: 32-bit LPDDR4X, capacity: 8GiB, bandwidth: 17GB/s}
links:
  - [cpu0..3, l1-0..3, l2-0..3, l3-0, memory-controller, dram]
  - [gpu0, memory-controller]
