#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/result.h"

// A metadata entry at the very end of an ONNX file. Protobuf lets a field be appended to a message,
// so adding and finding one needs neither the protobuf library nor a look at the graph.
namespace canopy {

struct Trailer {
  std::size_t offset;  // the bytes before it are the model without the entry
  std::string_view value;
};

std::string with_trailer(std::string_view onnx, std::string_view key, std::string_view value);
std::optional<Trailer> find_trailer(std::string_view onnx, std::string_view key);

// Whether the outermost fields are whole and include a graph, which rules out other files and most cut ones.
Result<> check_framing(std::string_view onnx);

}  // namespace canopy
