# Canopy's LibTorch engine. It is asked about each node, so its own table decides on operators and attributes.
# What it can refuse only once it sees the operands, such as an Add of shapes that do not match, is not found.
engine: libtorch
