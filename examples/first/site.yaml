nodes:
  - name: server
    cpus: [1]
  - name: cam
    parent: server
    link: {bandwidth: 100Mbit/s, latency: 2ms}
    cpus: [0]
