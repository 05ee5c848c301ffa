# An invented edge server: one socket of 16 cores, and two GPUs with their own memory on PCIe 4.0 x16.
# Unverified: every figure. They are plausible, and describe no product. For a real server, use its hwloc XML.
components:
  - name: package0
    kind: package
    components:
      - {name: cpu0..15, kind: cpu, model: generic server core}
      - {name: l1-0..15, kind: cache, level: 1, capacity: 32KiB}
      - {name: l2-0..15, kind: cache, level: 2, capacity: 1MiB}
      - {name: l3-0, kind: cache, level: 3, capacity: 32MiB}
      - {name: memory-controller, kind: controller}
  - {name: dram, kind: memory, capacity: 128GiB, bandwidth: 150GB/s}
  - name: card0
    kind: group
    components:
      - {name: gpu0, kind: gpu, model: generic server GPU, slots: unlimited}
      - {name: gpu0-memory, kind: memory, capacity: 24GiB, bandwidth: 600GB/s}
      - {name: gpu0-pcie, kind: bus, bandwidth: 31.5GB/s}
  - name: card1
    kind: group
    components:
      - {name: gpu1, kind: gpu, model: generic server GPU, slots: unlimited}
      - {name: gpu1-memory, kind: memory, capacity: 24GiB, bandwidth: 600GB/s}
      - {name: gpu1-pcie, kind: bus, bandwidth: 31.5GB/s}
links:
  - [cpu0..15, l1-0..15, l2-0..15, l3-0, memory-controller, dram]
  - [gpu0, gpu0-memory]
  - [gpu0, gpu0-pcie, memory-controller]
  - [gpu1, gpu1-memory]
  - [gpu1, gpu1-pcie, memory-controller]
