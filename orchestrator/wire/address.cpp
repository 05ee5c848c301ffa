#include "orchestrator/wire/address.h"

#include <netdb.h>
#include <netinet/in.h>
#include <sys/socket.h>

#include <array>
#include <memory>

namespace canopy::wire {

std::optional<std::string> as_local_address(std::string_view address) {
  constexpr std::string_view kScheme = "tcp://";
  const std::size_t colon = address.rfind(':');
  if (!address.starts_with(kScheme) || colon < kScheme.size()) return std::nullopt;
  std::string host(address.substr(kScheme.size(), colon - kScheme.size()));
  const bool is_ipv6 = std::erase_if(host, [](char letter) { return letter == '[' || letter == ']'; }) > 0;

  const addrinfo wanted{.ai_family = is_ipv6 ? AF_INET6 : AF_INET, .ai_socktype = SOCK_DGRAM};
  addrinfo* found = nullptr;
  if (getaddrinfo(host.c_str(), nullptr, &wanted, &found) != 0) return std::nullopt;
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> owned(found, freeaddrinfo);
  // Only this machine's own addresses can be bound. Nothing is sent.
  const Descriptor probe(socket(found->ai_family, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  std::array<char, NI_MAXHOST> figures{};
  if (!probe || bind(probe.get(), found->ai_addr, found->ai_addrlen) != 0 ||
      getnameinfo(found->ai_addr, found->ai_addrlen, figures.data(), figures.size(), nullptr, 0,
                  NI_NUMERICHOST) != 0) {
    return std::nullopt;
  }
  return is_ipv6 ? std::string(address)
                 : fmt::format("{}{}{}", kScheme, figures.data(), address.substr(colon));
}

std::string without_wildcard(std::string address) {
  using Pair = std::pair<std::string_view, std::string_view>;
  for (const auto& [wildcard, loopback] :
       {Pair{"tcp://0.0.0.0:", "tcp://127.0.0.1:"}, Pair{"tcp://[::]:", "tcp://[::1]:"}}) {
    if (address.starts_with(wildcard)) address.replace(0, wildcard.size(), loopback);
  }
  return address;
}

ReservedPort::ReservedPort()
    : socket_(checked(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0), "make a socket")) {
  sockaddr_in local{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  socklen_t size = sizeof(local);
  const int share = 1;
  checked(bind(socket_.get(), reinterpret_cast<sockaddr*>(&local), size), "find a free port");
  checked(getsockname(socket_.get(), reinterpret_cast<sockaddr*>(&local), &size), "find a free port");
  checked(setsockopt(socket_.get(), SOL_SOCKET, SO_REUSEADDR, &share, sizeof(share)), "share a port");
  address_ = fmt::format("tcp://127.0.0.1:{}", ntohs(local.sin_port));
}

}  // namespace canopy::wire
