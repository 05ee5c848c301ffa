#include "tasks/vision/hub/safetensors.h"

#include <cstring>

#include "base/yaml.h"

namespace canopy {

// The file is a little-endian 64-bit length, that much JSON, and then the tensors' bytes.
Safetensors::Safetensors(const Value& file) {
  std::uint64_t header_size = 0;
  constexpr std::size_t kHeaderStart = sizeof header_size;
  if (file.size() > kHeaderStart) std::memcpy(&header_size, file.bytes().data(), kHeaderStart);
  if (header_size == 0 || header_size > file.size() - kHeaderStart) throw Error("not a safetensors file");
  const std::string_view data = file.text().substr(kHeaderStart + header_size);
  const Yaml header =
      Yaml::parse(std::string(file.text().substr(kHeaderStart, header_size)), "header").value();

  for (const auto& [name, entry] : header.entries()) {
    if (name == "__metadata__") continue;
    const std::vector<Yaml> offsets = entry.at("data_offsets").items();
    if (offsets.size() != 2) entry.fail("a tensor needs a start and an end");
    const auto start = offsets[0].integer(0, INT64_MAX);
    const auto end = offsets[1].integer(start, INT64_MAX);
    if (end > std::ssize(data)) throw Error("the file is truncated");
    if (entry.at("dtype").text() != "F32") continue;
    Shape shape;
    for (const Yaml& dimension : entry.at("shape").items()) shape.push_back(dimension.integer(1, INT32_MAX));
    // A copy, since the format does not promise alignment.
    std::vector<float> values((end - start) / sizeof(float));
    data.copy(reinterpret_cast<char*>(values.data()), values.size() * sizeof(float), start);
    tensors_[name] = Tensor::of_floats(std::move(shape), std::move(values));
  }
}

const Tensor& Safetensors::at(const std::string& name, std::size_t rank) const {
  const auto found = tensors_.find(name);
  if (found == tensors_.end() || found->second.shape.size() != rank) {
    throw Error("it has no float32 tensor '{}' of {} dimensions", name, rank);
  }
  return found->second;
}

}  // namespace canopy
