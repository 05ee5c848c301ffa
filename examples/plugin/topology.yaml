# Only the server has the plug-in, so the sensor's `outliers` tasks go there.
nodes:
  - name: server
    plugins: [../../build/lib/libcanopy_outliers.so]
  - name: sensor
    parent: server
