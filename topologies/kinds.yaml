# The kinds of component that a file can name, by their role in the HW-graph.
# A kind that is not listed here can be used by giving its `role` beside it.
pu: [cpu, gpu, dla, pva, vic, npu, tpu, dsp, fpga, encoder, decoder]
storage: [memory, cache, sram]
controller: [controller, bus, bridge, switch]
abstract: [abstract, network]
subgraph: [subgraph, group, machine, package, cluster, core]
