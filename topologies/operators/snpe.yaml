# Qualcomm's Neural Processing SDK (SNPE), on its GPU runtime. Nothing was tried on it.
# MOST OF THIS FILE IS UNVERIFIED: compare it with "Supported ONNX Ops" in your SDK, a page that could not be read.
#
# Read: the start of "Limitations" in Qualcomm's reference guide: inputs have four dimensions, and the GPU
#   computes in float32 or float16. That the rank also binds the tensors inside a network is assumed.
# Read: the start of "Supported Network Layers", whose table could be read only as far as convolution, in an
#   edition that Qualcomm marks as outdated. It gives the first line of operators.
# Unverified: the other operators, which are a guess at the common layers of image networks; fixed shapes.
# Unknown, and so not limited: the opset, and the limits of each layer.
supported: [
  ArgMax, BatchNormalization, Concat, Conv,
  Add, AveragePool, Clip, ConvTranspose, Flatten, Gemm, GlobalAveragePool, GlobalMaxPool, LeakyRelu, MatMul, Max,
  MaxPool, Min, Mul, Pad, PRelu, Relu, Reshape, Resize, Sigmoid, Slice, Softmax, Split, Sub, Tanh, Transpose]
max_rank: 4
precisions: [float32, float16]
limits:
  free_dimensions: false
