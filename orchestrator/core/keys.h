#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

// Keys for what the core learns, and the tables that hold it.
namespace canopy {

// FNV-1a. Profiles are stored under these hashes, so they must not change between builds.
constexpr std::uint64_t stable_hash(std::string_view text, std::uint64_t seed = 0xcbf29ce484222325) {
  for (const char letter : text) seed = (seed ^ static_cast<std::uint8_t>(letter)) * 0x100000001b3;
  return seed;
}

constexpr std::uint64_t combine(std::uint64_t first, std::uint64_t second) {
  const std::uint64_t mixed = (first ^ (first >> 31)) * 0x9e3779b97f4a7c15 + second;
  return (mixed ^ (mixed >> 29)) * 0xbf58476d1ce4e5b9;
}

// For a table that holds only what can be learned again: a full one starts afresh.
template <class Table>
Table& with_room(Table& table, std::size_t most) {
  if (table.size() >= most) table.clear();
  return table;
}

}  // namespace canopy
