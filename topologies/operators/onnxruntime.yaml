# Canopy's ONNX Runtime engine, on the CPU. It is asked about each node, so the version that is built in decides
# on operators, element types and opsets. Subgraphs, and nodes whose types cannot be inferred, are taken on trust.
engine: onnxruntime
