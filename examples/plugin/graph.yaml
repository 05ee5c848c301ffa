deadline: 1s
inputs: [readings]
tasks:
  - {id: odd, kind: outliers, after: [readings], time: 1ms, params: {threshold: 6}}
outputs: [odd]
