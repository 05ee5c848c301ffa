# An invented factory, for `canopy predict`: two halls of edge devices under one server.
nodes:
  - {name: server, hardware: gpu-server}

  - {name: hall-a, parent: server, hardware: none, link: &wired {bandwidth: 1Gbit/s, latency: 200us}}
  - {name: arm, parent: hall-a, hardware: jetson-agx-orin, link: *wired}
  - {name: inspection, parent: hall-a, hardware: jetson-agx-xavier, link: *wired}
  - {name: door, parent: hall-a, hardware: raspberry-pi-4, link: {bandwidth: 100Mbit/s, latency: 1ms}}

  - {name: hall-b, parent: server, hardware: none, link: *wired}
  - {name: forklift, parent: hall-b, hardware: jetson-xavier-nx, link: &wifi {bandwidth: 80Mbit/s, latency: 5ms}}
  - {name: scale, parent: hall-b, hardware: raspberry-pi-5, link: *wifi}
  - name: drone
    parent: hall-b
    link: *wifi
    hardware:
      base: jetson-orin-nano
      components:
        - {name: dram, bandwidth: 102GB/s}  # the board runs in its Super mode
