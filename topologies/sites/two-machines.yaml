# A server and a camera on two machines, each started with `canopy node two-machines.yaml --name NAME`.
nodes:
  - name: server
    listen: tcp://0.0.0.0:7700
    advertise: tcp://server.example:7700  # the address that the camera dials
    commands:
      archive: [/usr/bin/gzip, -9]
  - name: camera
    parent: server
