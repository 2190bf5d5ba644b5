#include "bench/load/wire.h"

#include <openssl/err.h>
#include <openssl/ssl.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstring>
#include <system_error>

namespace onset::bench {
namespace {

Transfer socket_outcome(ssize_t result, Transfer::Outcome if_blocked) {
  if (result > 0) return {Transfer::Outcome::kMoved, static_cast<size_t>(result), {}};
  if (result == 0) return {Transfer::Outcome::kClosed, 0, {}};
  if (errno == EAGAIN || errno == EINTR) return {if_blocked, 0, {}};
  return {Transfer::Outcome::kFailed, 0, std::generic_category().message(errno)};
}

// The kernel stamps packets by the wall clock, which may be set meanwhile.
Duration age_of(msghdr& message) {
  constexpr Duration kMostCredible = std::chrono::seconds(1);
  const cmsghdr* control = CMSG_FIRSTHDR(&message);
  if (control == nullptr || control->cmsg_type != SCM_TIMESTAMPNS) return {};
  timespec stamp{};
  std::memcpy(&stamp, CMSG_DATA(control), sizeof stamp);
  const Duration age = std::chrono::system_clock::now().time_since_epoch() -
                       (std::chrono::seconds(stamp.tv_sec) + Duration(stamp.tv_nsec));
  return age > Duration{} && age < kMostCredible ? age : Duration{};
}

Transfer read_stamped(int socket, std::span<char> buffer) {
  iovec room = {buffer.data(), buffer.size()};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(timespec))> control{};
  msghdr message{};
  message.msg_iov = &room;
  message.msg_iovlen = 1;
  message.msg_control = control.data();
  message.msg_controllen = control.size();
  Transfer got = socket_outcome(::recvmsg(socket, &message, 0), Transfer::Outcome::kNeedsRead);
  if (got.bytes > 0) got.age = age_of(message);
  return got;
}

}  // namespace

std::shared_ptr<ssl_ctx_st> make_tls_context(bool verify_certificate) {
  std::shared_ptr<SSL_CTX> context(SSL_CTX_new(TLS_client_method()), SSL_CTX_free);
  if (!context) fail(ErrorCode::kInternal, "OpenSSL cannot start; check its configuration");
  SSL_CTX_set_mode(context.get(), SSL_MODE_RELEASE_BUFFERS | SSL_MODE_ENABLE_PARTIAL_WRITE);
  // HTTP and the event stream each show whether they were cut short.
  SSL_CTX_set_options(context.get(), SSL_OP_IGNORE_UNEXPECTED_EOF);
  if (verify_certificate) {
    SSL_CTX_set_default_verify_paths(context.get());
    SSL_CTX_set_verify(context.get(), SSL_VERIFY_PEER, nullptr);
  }
  return context;
}

Wire::Wire(int socket, ssl_ctx_st* tls_context, const std::string& host)
    : socket_(socket), tls_(tls_context != nullptr ? SSL_new(tls_context) : nullptr, SSL_free) {
  if (tls_context == nullptr) {
    const int on = 1;
    ::setsockopt(socket, SOL_SOCKET, SO_TIMESTAMPNS, &on, sizeof on);
    return;
  }
  ONSET_CHECK(tls_ && SSL_set_fd(tls_.get(), socket) == 1);
  const bool is_address = X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(tls_.get()), host.c_str()) == 1;
  if (is_address) return;
  ONSET_CHECK(SSL_set1_host(tls_.get(), host.c_str()) == 1);
  SSL_set_tlsext_host_name(tls_.get(), host.c_str());
}

Transfer Wire::handshake() {
  if (!tls_) return {};
  ERR_clear_error();
  return tls_outcome(SSL_connect(tls_.get()));
}

Transfer Wire::write(std::string_view bytes) {
  if (!tls_) {
    return socket_outcome(::send(socket_, bytes.data(), bytes.size(), MSG_NOSIGNAL),
                          Transfer::Outcome::kNeedsWrite);
  }
  ERR_clear_error();
  return tls_outcome(SSL_write(tls_.get(), bytes.data(), std::min<size_t>(bytes.size(), 1 << 20)));
}

Transfer Wire::read(std::span<char> buffer) {
  if (!tls_) return read_stamped(socket_, buffer);
  ERR_clear_error();
  return tls_outcome(SSL_read(tls_.get(), buffer.data(), static_cast<int>(buffer.size())));
}

Transfer Wire::tls_outcome(int result) const {
  switch (SSL_get_error(tls_.get(), result)) {
    case SSL_ERROR_NONE: return {Transfer::Outcome::kMoved, static_cast<size_t>(result), {}};
    case SSL_ERROR_WANT_READ: return {Transfer::Outcome::kNeedsRead, 0, {}};
    case SSL_ERROR_WANT_WRITE: return {Transfer::Outcome::kNeedsWrite, 0, {}};
    case SSL_ERROR_ZERO_RETURN: return {Transfer::Outcome::kClosed, 0, {}};
    case SSL_ERROR_SYSCALL: return {Transfer::Outcome::kFailed, 0, std::generic_category().message(errno)};
    default: break;
  }
  const unsigned long code = ERR_peek_last_error();
  if (ERR_GET_REASON(code) == SSL_R_CERTIFICATE_VERIFY_FAILED) {
    return {Transfer::Outcome::kFailed, 0,
            fmt::format("its certificate is not trusted ({}); set SSL_CERT_FILE or pass --insecure",
                        X509_verify_cert_error_string(SSL_get_verify_result(tls_.get())))};
  }
  const char* reason = ERR_reason_error_string(code);
  return {Transfer::Outcome::kFailed, 0,
          fmt::format("TLS failed ({}); check that the port speaks https", reason ? reason : "no reason")};
}

}  // namespace onset::bench
