#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "tasks/value.h"

namespace canopy {

// Numbered as in ONNX. Other numbers pass through a graph unchanged.
enum class DataType : int {
  f32 = 1,
  u8 = 2,
  i8 = 3,
  i16 = 5,
  i32 = 6,
  i64 = 7,
  boolean = 9,
  f16 = 10,
  f64 = 11
};

using Shape = std::vector<std::int64_t>;

// Dense, row-major and immutable. Copies share the data, which is aligned for its type.
struct Tensor {
  DataType type = DataType::f32;
  Shape shape;
  Value data;

  // Each throws unless there are as many values as the shape holds.
  static Tensor of_floats(Shape shape, std::vector<float> values);
  static Tensor of_integers(Shape shape, std::vector<std::int64_t> values);

  // Each throws unless the type is f32, or i64.
  std::span<const float> floats() const;
  std::span<const std::int64_t> integers() const;

  // One item of a batch, as a batch of one that shares the data.
  Tensor item(std::int64_t index) const;

  // Throws unless the data has the size that the type and shape call for.
  void check() const;
};

// In bytes; 0 for a type that has no name above.
std::size_t element_size(DataType type);
// Throws if a dimension is negative or the product overflows.
std::int64_t element_count(const Shape& shape);
// "[1,3,352,352]", with "?" for a free dimension.
std::string format_shape(const Shape& shape);

}  // namespace canopy
