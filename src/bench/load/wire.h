// Bytes over a connected socket that never blocks, with or without TLS.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "base/clock.h"
#include "base/error.h"

struct ssl_st;
struct ssl_ctx_st;

namespace onset::bench {

struct Transfer {
  enum class Outcome { kMoved, kNeedsRead, kNeedsWrite, kClosed, kFailed };

  Outcome outcome = Outcome::kMoved;
  size_t bytes = 0;
  std::string error;
  Duration
      age{};  // How long the newest of the bytes read had lain in the kernel. Unknown with TLS, and so 0.
};

// Trusts the system's certificates, or those that SSL_CERT_FILE or SSL_CERT_DIR names.
std::shared_ptr<ssl_ctx_st> make_tls_context(bool verify_certificate);

// It does not own the socket. OpenSSL works on the socket itself and frees its buffers between records, which
// Asio's TLS stream does not.
class Wire {
 public:
  // Without a context, the bytes are plain.
  Wire(int socket, ssl_ctx_st* tls_context, const std::string& host);

  Transfer handshake();
  Transfer write(std::string_view bytes);
  // `buffer` must hold a whole TLS record, 16 KiB, so that nothing waits unseen by the socket's poller.
  Transfer read(std::span<char> buffer);

 private:
  Transfer tls_outcome(int result) const;

  int socket_;
  std::unique_ptr<ssl_st, void (*)(ssl_st*)> tls_;
};

}  // namespace onset::bench
