deadline: 100ms
tasks:
  - {id: read, kind: spin, time: 1ms, output: 40kB, node: cam}
  - {id: fit, kind: spin, time: 30ms, after: [read]}
