#pragma once

#include <fmt/format.h>

#include <optional>
#include <stdexcept>
#include <string>
#include <type_traits>
#include <utility>
#include <variant>

namespace canopy {

// A failure that a user can act on. Its text names the place and the cause.
// Public functions return it in a Result; inside a module it may be thrown.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;

  template <class First, class... Rest>
  Error(fmt::format_string<First, Rest...> format, First&& first, Rest&&... rest)
      : std::runtime_error(fmt::format(format, std::forward<First>(first), std::forward<Rest>(rest)...)) {}
};

// A value or an Error. Taking the value of a failed result throws its error.
template <class T = std::monostate>
class [[nodiscard]] Result {
 public:
  Result() = default;
  Result(T value) : state_(std::move(value)) {}
  Result(Error error) : state_(std::move(error)) {}

  explicit operator bool() const { return state_.index() == 0; }
  const Error& error() const { return std::get<Error>(state_); }

  T& value() & { return check(), std::get<0>(state_); }
  const T& value() const& { return check(), std::get<0>(state_); }
  T value() && { return check(), std::get<0>(std::move(state_)); }
  T& operator*() { return value(); }
  const T& operator*() const { return value(); }
  T* operator->() { return &value(); }
  const T* operator->() const { return &value(); }

 private:
  void check() const {
    if (!*this) throw Error(error());
  }

  std::variant<T, Error> state_;
};

// Calls `function`, and returns what it throws as an error.
template <class Function>
auto attempt(Function&& function) {
  using Returned = std::invoke_result_t<Function>;
  using Outcome = Result<std::conditional_t<std::is_void_v<Returned>, std::monostate, Returned>>;
  try {
    if constexpr (std::is_void_v<Returned>) {
      std::forward<Function>(function)();
      return Outcome();
    } else {
      return Outcome(std::forward<Function>(function)());
    }
  } catch (const std::exception& failure) {
    return Outcome(Error(failure.what()));
  }
}

}  // namespace canopy
