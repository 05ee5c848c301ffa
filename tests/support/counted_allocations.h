#pragma once

// Replaces the program's operator new, so only one of its files may include this.

#include <cstdlib>
#include <new>

namespace canopy::test {
inline thread_local std::size_t allocations = 0;
}

// NOLINTBEGIN(misc-definitions-in-headers): a replacement may not be inline.
void* operator new(std::size_t size, const std::nothrow_t&) noexcept {
  ++canopy::test::allocations;
  return std::malloc(size);
}
void* operator new(std::size_t size) {
  if (void* memory = operator new(size, std::nothrow)) return memory;
  throw std::bad_alloc();
}
void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, std::size_t) noexcept { std::free(memory); }
// NOLINTEND(misc-definitions-in-headers)
