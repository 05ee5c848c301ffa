#include "orchestrator/node/worker/shared_memory.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>

#include "tasks/graph.h"

namespace canopy::worker {
namespace {

// The C library's headers may lack these.
constexpr int kAddSeals = 1033;
constexpr int kGetSeals = 1034;
constexpr int kSealedSize = 0x2 | 0x4;
constexpr int kSealedContent = kSealedSize | 0x8;

Descriptor make_file(const char* name) {
  return Descriptor(checked(memfd_create(name, MFD_CLOEXEC | MFD_ALLOW_SEALING), "make shared memory"));
}

std::shared_ptr<void> map_file(const Descriptor& file, std::size_t size, int protection, int flags) {
  void* start = mmap(nullptr, size, protection, flags, file.get(), 0);
  checked(start == MAP_FAILED ? -1 : 0, "map shared memory");
  return {start, [size](void* mapping) { munmap(mapping, size); }};
}

// A mapped file that can be passed on. A starved background thread must hold up nobody, so there is no lock:
// the address and length share one word, and whoever finds their bytes in it thereby keeps the entry alive.
class MappedFile {
 public:
  bool claim(const void* start, std::size_t size, Descriptor& file) {
    std::uint64_t vacant = 0;
    const std::uint64_t range = address(start) / kUnit * kMostUnits + (size + kUnit - 1) / kUnit;
    if (!range_.compare_exchange_strong(vacant, range)) return false;
    file_ = std::move(file);
    return true;
  }

  void release() {
    file_.close();
    range_ = 0;
  }

  std::optional<SharedBytes> find(std::span<const std::byte> bytes) const {
    const std::uint64_t range = range_;
    const std::uint64_t offset = address(bytes.data()) - range / kMostUnits * kUnit;
    if (offset >= range % kMostUnits * kUnit) return std::nullopt;
    Descriptor copy(checked(fcntl(file_.get(), F_DUPFD_CLOEXEC, 0), "pass on shared memory"));
    return SharedBytes{std::move(copy), offset, bytes.size()};
  }

 private:
  static constexpr std::uint64_t kUnit = 4096;
  static constexpr std::uint64_t kMostUnits = 1 << 20;
  static_assert(kLargestValue / kUnit < kMostUnits);
  static std::uint64_t address(const void* pointer) { return reinterpret_cast<std::uintptr_t>(pointer); }

  std::atomic<std::uint64_t> range_ = 0;
  Descriptor file_;
};

// Each costs a descriptor, of which a process often has just 1,024. Never destroyed, as values may be static.
using MappedFiles = std::array<MappedFile, 192>;
MappedFiles& mapped_files() {
  static auto* const files = new MappedFiles;
  return *files;
}

Descriptor make_flags_file() {
  Descriptor file = make_file("canopy-flags");
  checked(ftruncate(file.get(), sizeof(JobFlags::Page)), "size shared memory");
  checked(fcntl(file.get(), kAddSeals, kSealedSize), "seal shared memory");
  return file;
}

}  // namespace

SharedBytes share(std::span<const std::byte> bytes) {
  for (const MappedFile& mapped : mapped_files()) {
    if (auto found = mapped.find(bytes)) return std::move(*found);
  }
  SharedBytes shared{make_file("canopy-value"), 0, bytes.size()};
  while (!bytes.empty()) {
    const auto count = TEMP_FAILURE_RETRY(write(shared.file.get(), bytes.data(), bytes.size()));
    bytes = bytes.subspan(checked(static_cast<int>(count), "fill shared memory"));
  }
  checked(fcntl(shared.file.get(), kAddSeals, kSealedContent), "seal shared memory");
  return shared;
}

Value map_shared(SharedBytes shared, Layout layout) {
  const int seals = fcntl(shared.file.get(), kGetSeals);
  if (seals < 0 || (seals & kSealedContent) != kSealedContent) throw Error("shared memory is not sealed");
  struct stat status;
  checked(fstat(shared.file.get(), &status), "measure shared memory");
  const auto size = static_cast<std::uint64_t>(status.st_size);
  if (size > kLargestValue || shared.offset > size || shared.size > size - shared.offset) {
    throw Error("a value does not fit its shared memory");
  }

  const std::shared_ptr<void> mapping = map_file(shared.file, size, PROT_READ, MAP_PRIVATE);
  const std::span bytes(static_cast<const std::byte*>(mapping.get()) + shared.offset, shared.size);
  for (MappedFile& mapped : mapped_files()) {
    if (!mapped.claim(mapping.get(), size, shared.file)) continue;
    const std::shared_ptr<MappedFile> owner(&mapped, [mapping](MappedFile* entry) { entry->release(); });
    return {owner, bytes, std::move(layout)};
  }
  return Value(std::string(reinterpret_cast<const char*>(bytes.data()), bytes.size()), std::move(layout));
}

JobFlags::JobFlags() : JobFlags(make_flags_file()) {}

JobFlags::JobFlags(Descriptor file)
    : file_(std::move(file)),
      page_(
          std::static_pointer_cast<Page>(map_file(file_, sizeof(Page), PROT_READ | PROT_WRITE, MAP_SHARED))) {
}

const JobFlags& Cancellation::flags() {
  if (!flags_) {
    page_ = &flags_.emplace().page();
    if (requested()) set(true);
  }
  return *flags_;
}

}  // namespace canopy::worker
