#include "tasks/models/tensor.h"

namespace canopy {
namespace {

template <class T>
Tensor tensor_of(DataType type, Shape shape, std::vector<T> values) {
  if (std::cmp_not_equal(element_count(shape), values.size())) {
    throw Error("{} values do not fill a tensor of shape {}", values.size(), format_shape(shape));
  }
  const auto owner = std::make_shared<const std::vector<T>>(std::move(values));
  return {type, std::move(shape), Value(owner, std::as_bytes(std::span(*owner)))};
}

template <class T>
std::span<const T> elements(const Tensor& tensor, DataType type, std::string_view type_name) {
  if (tensor.type != type) throw Error("the tensor {} is not {}", format_shape(tensor.shape), type_name);
  return {reinterpret_cast<const T*>(tensor.data.bytes().data()), tensor.data.size() / sizeof(T)};
}

}  // namespace

Tensor Tensor::of_floats(Shape shape, std::vector<float> values) {
  return tensor_of(DataType::f32, std::move(shape), std::move(values));
}

Tensor Tensor::of_integers(Shape shape, std::vector<std::int64_t> values) {
  return tensor_of(DataType::i64, std::move(shape), std::move(values));
}

std::span<const float> Tensor::floats() const { return elements<float>(*this, DataType::f32, "float32"); }

std::span<const std::int64_t> Tensor::integers() const {
  return elements<std::int64_t>(*this, DataType::i64, "int64");
}

Tensor Tensor::item(std::int64_t index) const {
  if (shape.empty() || index < 0 || index >= shape[0]) {
    throw Error("the tensor {} has no item {}", format_shape(shape), index);
  }
  const std::size_t size = data.size() / shape[0];
  Tensor one{type, shape, data.slice(index * size, size)};
  one.shape[0] = 1;
  return one;
}

void Tensor::check() const {
  const std::size_t size = element_size(type);
  if (size != 0 &&
      (data.size() % size != 0 || std::cmp_not_equal(data.size() / size, element_count(shape)))) {
    throw Error("{} bytes do not fit the shape {}", data.size(), format_shape(shape));
  }
}

std::size_t element_size(DataType type) {
  switch (type) {
    case DataType::u8:
    case DataType::i8:
    case DataType::boolean:
      return 1;
    case DataType::i16:
    case DataType::f16:
      return 2;
    case DataType::f32:
    case DataType::i32:
      return 4;
    case DataType::i64:
    case DataType::f64:
      return 8;
  }
  return 0;
}

std::int64_t element_count(const Shape& shape) {
  std::int64_t count = 1;
  for (const std::int64_t extent : shape) {
    if (extent < 0 || __builtin_mul_overflow(count, extent, &count)) {
      throw Error("{} is not the shape of a tensor", format_shape(shape));
    }
  }
  return count;
}

std::string format_shape(const Shape& shape) {
  std::string text = "[";
  for (const std::int64_t extent : shape) {
    if (text.size() > 1) text += ',';
    text += extent < 0 ? "?" : std::to_string(extent);
  }
  return text + "]";
}

}  // namespace canopy
