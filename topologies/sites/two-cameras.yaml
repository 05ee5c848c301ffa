# Two cameras and a server, for `canopy up` on one machine. The links are emulated there.
nodes:
  - name: server
  - name: gate
    parent: server
    link: {bandwidth: 100Mbit/s, latency: 2ms}
  - name: yard
    parent: server
    link: {bandwidth: 20Mbit/s, latency: 8ms}
