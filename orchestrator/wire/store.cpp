#include "orchestrator/wire/store.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include <cstring>

#include "base/files.h"
#include "base/json.h"
#include "orchestrator/wire/home.h"

namespace canopy::wire {
namespace {

constexpr std::string_view kRecordFormat = "1";
constexpr std::string_view kSocketName = "socket";

Descriptor open_file(const std::filesystem::path& path, int flags) {
  const std::string action = "open " + path.string();
  return Descriptor(checked(open(path.c_str(), flags | O_CLOEXEC, 0600), action));
}

}  // namespace

std::string file_name(std::string_view name) {
  if (name.empty()) throw Error("a name is empty");
  std::string escaped;
  for (const unsigned char letter : name) {
    const bool plain = letter >= ' ' && letter != '/' && letter != '%' && (letter != '.' || !escaped.empty());
    escaped += plain ? std::string(1, static_cast<char>(letter)) : fmt::format("%{:02X}", letter);
  }
  return escaped;
}

std::filesystem::path node_folder(std::string_view name) { return canopy_home() / "nodes" / file_name(name); }

std::filesystem::path make_private(const std::filesystem::path& folder) {
  const auto fail = [](const std::filesystem::path& path, std::string_view cause) {
    throw Error("{}: cannot make a private folder: {}", path.string(), cause);
  };
  std::filesystem::path path = canopy_home();
  std::error_code failure;
  std::filesystem::create_directories(path, failure);
  if (failure) fail(path, failure.message());
  for (const std::filesystem::path& component : folder.lexically_relative(path)) {
    path /= component;
    struct stat status{};
    if ((mkdir(path.c_str(), 0700) != 0 && errno != EEXIST) || stat(path.c_str(), &status) != 0) {
      fail(path, std::strerror(errno));
    }
    if (status.st_uid != geteuid()) fail(path, "it belongs to another user");
    if ((status.st_mode & 0077) != 0 && chmod(path.c_str(), 0700) != 0) fail(path, std::strerror(errno));
  }
  return folder;
}

void write_record(const std::filesystem::path& path, Record record) {
  std::string text = fmt::format("format: {}\n", kRecordFormat);
  for (const auto& [name, value] : record) text += fmt::format("{}: {}\n", name, json_string(value));
  make_private(path.parent_path());
  replace_file(path, text, 0600).value();
}

std::optional<Yaml> read_record(const std::filesystem::path& path) {
  if (!std::filesystem::exists(path)) return std::nullopt;
  Yaml record = Yaml::load(path).value();
  if (const Yaml format = record.at("format"); format.text() != kRecordFormat) {
    format.fail("another version of Canopy wrote this file");
  }
  return record;
}

std::optional<Descriptor> lock_file(const std::filesystem::path& path, IfLocked if_locked) {
  make_private(path.parent_path());
  Descriptor file = open_file(path, O_RDWR | O_CREAT);
  while (flock(file.get(), LOCK_EX | (if_locked == IfLocked::wait ? 0 : LOCK_NB)) != 0) {
    if (errno == EWOULDBLOCK) return std::nullopt;
    if (errno != EINTR) throw Error("{}: cannot lock: {}", path.string(), std::strerror(errno));
  }
  return file;
}

std::optional<Descriptor> claim_node(std::string_view name) {
  return lock_file(node_folder(name) / "lock", IfLocked::give_up);
}

LocalSocket::LocalSocket(std::string_view node)
    : folder_(open_file(node_folder(node), O_PATH | O_DIRECTORY)) {}

std::filesystem::path LocalSocket::path(std::string_view node) { return node_folder(node) / kSocketName; }

bool LocalSocket::is_served(std::string_view node) {
  if (!std::filesystem::exists(path(node))) return false;
  const LocalSocket local(node);
  sockaddr_un address{.sun_family = AF_UNIX};
  local.short_path().copy(address.sun_path, sizeof(address.sun_path) - 1);
  const Descriptor probe(
      checked(socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0), "make a socket"));
  return connect(probe.get(), reinterpret_cast<const sockaddr*>(&address), sizeof(address)) == 0 ||
         errno == EAGAIN;
}

std::string LocalSocket::address() const { return "ipc://" + short_path(); }

std::string LocalSocket::short_path() const {
  return fmt::format("/proc/self/fd/{}/{}", folder_.get(), kSocketName);
}

}  // namespace canopy::wire
