#pragma once

#include <filesystem>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "base/yaml.h"
#include "tasks/basic/process.h"

// The files under canopy_home(). Everything here throws.
namespace canopy::wire {

// Any name as one harmless component of a path.
std::string file_name(std::string_view name);

std::filesystem::path node_folder(std::string_view name);  // not made
// Makes `folder`, which is under canopy_home(), so that only its user can open it.
std::filesystem::path make_private(const std::filesystem::path& folder);

// A small file of named texts, with a format version, that only its user can read.
using Record = std::initializer_list<std::pair<std::string_view, std::string_view>>;
void write_record(const std::filesystem::path& path, Record record);
std::optional<Yaml> read_record(const std::filesystem::path& path);

// An exclusive lock on a file, which ends with the descriptor or the process. Empty if another holds it.
enum class IfLocked : bool { give_up, wait };
std::optional<Descriptor> lock_file(const std::filesystem::path& path, IfLocked if_locked);

// The lock that a running node holds. Without it, ZeroMQ would let a namesake take the local socket.
std::optional<Descriptor> claim_node(std::string_view name);

// A node's local socket. Its address goes through the open folder, because a socket's path holds only
// 107 characters.
class LocalSocket {
 public:
  explicit LocalSocket(std::string_view node);
  static std::filesystem::path path(std::string_view node);
  // Whether a node is listening. One that was killed leaves its socket's file behind.
  static bool is_served(std::string_view node);
  std::string address() const;

 private:
  std::string short_path() const;

  Descriptor folder_;
};

}  // namespace canopy::wire
