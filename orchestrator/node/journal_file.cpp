#include "orchestrator/node/journal_file.h"

#include <fcntl.h>
#include <sys/resource.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "base/clock.h"
#include "orchestrator/wire/poller.h"

namespace canopy {
namespace {

// The same two numbers are in the statements that make a journal.
constexpr std::int64_t kApplication = 0x434e504a;  // "CNPJ"
constexpr std::int64_t kFormat = 1;

constexpr std::size_t kPiece = 1 << 20;
// A new run must leave this much, so that the others can write down their progress and their ends.
constexpr ByteCount kRoomForOthers = 256 << 10;
// Smaller writes are simply tried. A larger one that cannot fit would first fill the disk for everyone.
constexpr ByteCount kLargeWrite = 64 << 10;
constexpr ByteCount kMostUnusedBytes = 16 << 20;
constexpr const char* kCreateTable =
    "CREATE TABLE entries(run INTEGER, kind INTEGER, item INTEGER, part INTEGER, "
    "start INTEGER, size INTEGER, time INTEGER, checksum INTEGER, bytes BLOB, "
    "PRIMARY KEY(run, kind, item, part, start))";

std::filesystem::path made_private(const std::filesystem::path& path) {
  // SQLite gives its rollback file the same permissions.
  const Descriptor file(checked(open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600), "open it"));
  return path;
}

// Where a row belongs. Part 0 is a message's head, and the others are its attachments.
// Its time is since 1970, as a node's own clock begins anew with the machine.
struct Row {
  std::int64_t run, kind, item, part, start, size, time;

  bool same_entry(const Row& other) const {
    return run == other.run && kind == other.kind && item == other.item;
  }

  std::int64_t checksum(Sqlite::Bytes bytes) const {
    Hasher hasher;
    hasher.add(std::as_bytes(std::span(this, 1)));
    hasher.add(bytes);
    std::int64_t sum = 0;
    std::memcpy(&sum, hasher.finish().data(), sizeof(sum));
    return sum;
  }
};

// Joins the rows of a query, which must be in the order of their keys, into entries.
class Assembler {
 public:
  std::vector<JournalEntry> read(Sqlite::Cursor&& rows) && {
    while (rows.next()) {
      const Row row{rows.number(0), rows.number(1), rows.number(2), rows.number(3),
                    rows.number(4), rows.number(5), rows.number(6)};
      const Sqlite::Bytes bytes = rows.bytes(8);
      if (!parts_.empty() && !row.same_entry(last_)) finish_entry();
      last_ = row;
      require(row.checksum(bytes) == rows.number(7) && row.part == std::ssize(parts_) &&
              row.start == std::ssize(part_));
      part_.reserve(row.size);
      part_.append(reinterpret_cast<const char*>(bytes.data()), bytes.size());
      if (std::ssize(part_) == row.size) parts_.emplace_back(std::exchange(part_, {}));
    }
    if (!parts_.empty() || !part_.empty()) finish_entry();
    return std::move(entries_);
  }

 private:
  void require(bool intact) const {
    if (!intact) throw Error("what it holds of run {} is corrupt", last_.run);
  }

  void finish_entry() {
    require(part_.empty());
    Message content = wire::decode({parts_[0].bytes(), std::span(parts_).subspan(1)}).value().message;
    entries_.push_back({static_cast<RunId>(last_.run), static_cast<JournalEntry::Kind>(last_.kind),
                        static_cast<std::uint32_t>(last_.item), Instant(Duration(last_.time) - lead_),
                        std::move(content)});
    parts_.clear();
  }

  const Duration lead_ = unix_lead();
  Row last_{};
  std::string part_;
  std::vector<Value> parts_;
  std::vector<JournalEntry> entries_;
};

std::int64_t number_of(JournalEntry::Kind kind) { return static_cast<std::int64_t>(kind); }

}  // namespace

JournalFile::JournalFile(std::filesystem::path path)
    : path_(std::move(path)), database_(made_private(path_)) {
  const bool is_new = database_.number("PRAGMA schema_version") == 0;
  if (!is_new && database_.number("PRAGMA application_id") != kApplication)
    throw Error("it is not a journal of Canopy's");
  if (const std::int64_t format = database_.number("PRAGMA user_version"); !is_new && format != kFormat)
    throw Error("it is in format {}, and this version of Canopy reads format {}", format, kFormat);

  // Unlike a write-ahead log, this writes a large value once. And a rollback file that stays has its space
  // already, should the disk fill up.
  for (const char* setting : {"PRAGMA journal_mode = PERSIST", "PRAGMA journal_size_limit = 4194304",
                              "PRAGMA synchronous = FULL", "PRAGMA secure_delete = OFF"})
    database_.run(setting);
  if (!is_new) return;
  for (const char* step : {"PRAGMA auto_vacuum = INCREMENTAL", "BEGIN", "PRAGMA application_id = 0x434e504a",
                           "PRAGMA user_version = 1", kCreateTable, "COMMIT"})
    database_.run(step);
}

std::vector<JournalEntry> JournalFile::load() {
  if (Sqlite::Cursor verdict = database_.query("PRAGMA quick_check(1)");
      !verdict.next() || !std::ranges::equal(verdict.bytes(0), std::as_bytes(std::span("ok", 2))))
    throw Error("it is corrupt");
  return Assembler().read(
      database_.query("SELECT * FROM entries WHERE kind < ? ORDER BY run, kind, item, part, start",
                      {number_of(JournalEntry::Kind::report)}));
}

void JournalFile::serve(std::span<const JournalRequest> requests, std::vector<JournalReply>& replies) {
  Result<std::vector<JournalReply>> served = attempt([&] { return transact(requests); });
  if (served) {
    std::ranges::move(*served, std::back_inserter(replies));
    return;
  }
  // It fails if SQLite has already rolled back.
  std::ignore = attempt([&] { database_.run("ROLLBACK"); });
  if (requests.size() == 1) {
    replies.push_back({fmt::format("{}: {}", path_.string(), served.error().what())});
    return;
  }
  serve(requests.first(requests.size() / 2), replies);
  serve(requests.subspan(requests.size() / 2), replies);
}

std::vector<JournalReply> JournalFile::transact(std::span<const JournalRequest> requests) {
  std::vector<JournalReply> replies;
  database_.run("BEGIN");
  room_ = find_room();
  for (const JournalRequest& request : requests) {
    const auto run = static_cast<std::int64_t>(request.run);
    if (request.erase != JournalRequest::Erase::nothing) {
      const bool all = request.erase == JournalRequest::Erase::everything;
      database_.run("DELETE FROM entries WHERE run = ? AND kind < ?",
                    {run, all ? INT64_MAX : number_of(JournalEntry::Kind::report)});
      room_ = find_room();
    }
    for (const JournalEntry& entry : request.puts) put(entry, request.is_new_run ? kRoomForOthers : 0);
    JournalReply& reply = replies.emplace_back();
    if (!request.read) continue;
    std::vector<JournalEntry> found = Assembler().read(
        database_.query("SELECT * FROM entries WHERE run = ? AND kind = ? ORDER BY item, part, start",
                        {run, number_of(*request.read)}));
    if (!found.empty()) reply.content = std::move(found[0].content);
  }
  database_.run("COMMIT");
  return replies;
}

void JournalFile::put(const JournalEntry& entry, ByteCount margin) {
  const Envelope envelope{entry.content};
  const wire::Encoded encoded = encoder_.encode(envelope).value();
  ByteCount size = encoded.head.size();
  for (const Value& attachment : encoded.attachments) size += attachment.size();
  if ((margin > 0 || size > kLargeWrite) && size + margin > room_) {
    throw Error("the disk is full: {} are needed and {} are free", format_size(size + margin),
                format_size(room_));
  }
  room_ -= std::min(room_, size);

  database_.run("DELETE FROM entries WHERE run = ? AND kind = ? AND item = ?",
                {static_cast<std::int64_t>(entry.run), number_of(entry.kind), std::int64_t{entry.index}});
  std::int64_t part = 0;
  put_part(entry, part, encoded.head);
  for (const Value& attachment : encoded.attachments) put_part(entry, ++part, attachment.bytes());
}

void JournalFile::put_part(const JournalEntry& entry, std::int64_t part, Sqlite::Bytes bytes) {
  Row row{static_cast<std::int64_t>(entry.run),
          number_of(entry.kind),
          entry.index,
          part,
          0,
          std::ssize(bytes),
          (entry.time.time_since_epoch() + unix_lead()).count()};
  for (; row.start < row.size; row.start += kPiece) {
    const Sqlite::Bytes piece = bytes.subspan(row.start, std::min<std::size_t>(kPiece, row.size - row.start));
    database_.run(
        "INSERT INTO entries VALUES(?, ?, ?, ?, ?, ?, ?, ?, ?)",
        {row.run, row.kind, row.item, row.part, row.start, row.size, row.time, row.checksum(piece), piece});
  }
}

ByteCount JournalFile::free_pages_bytes() {
  return database_.number("PRAGMA freelist_count") * database_.number("PRAGMA page_size");
}

ByteCount JournalFile::find_room() {
  rlimit largest_file{};
  getrlimit(RLIMIT_FSIZE, &largest_file);
  const ByteCount size = database_.number("PRAGMA page_count") * database_.number("PRAGMA page_size");
  const ByteCount allowed = largest_file.rlim_cur - std::min<ByteCount>(largest_file.rlim_cur, size);
  return std::min<ByteCount>(std::filesystem::space(path_).available, allowed) + free_pages_bytes();
}

void JournalFile::shrink() {
  // On a full disk it may have to wait for another time.
  std::ignore = attempt([&] {
    if (free_pages_bytes() > kMostUnusedBytes) database_.run("PRAGMA incremental_vacuum");
  });
}

}  // namespace canopy
