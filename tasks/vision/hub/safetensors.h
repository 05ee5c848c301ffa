#pragma once

#include <map>
#include <string>

#include "tasks/models/tensor.h"

namespace canopy {

// The float32 tensors of a .safetensors file. Everything here throws.
class Safetensors {
 public:
  explicit Safetensors(const Value& file);

  bool has(const std::string& name) const { return tensors_.contains(name); }
  // Fails unless it has `rank` dimensions.
  const Tensor& at(const std::string& name, std::size_t rank) const;

 private:
  std::map<std::string, Tensor> tensors_;
};

}  // namespace canopy
