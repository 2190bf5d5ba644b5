// Many HTTP/1.1 exchanges with one server, on the caller's thread. It opens as many connections as there are
// exchanges, and reuses those that the server keeps alive.
#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "base/clock.h"
#include "base/error.h"
#include "bench/load/url.h"

namespace onset::bench {

struct Fault {
  enum class Kind {
    kNone,
    kUnreachable,  // No connection could be made.
    kOurLimit,     // This machine ran out of descriptors or ports.
    kBroken,
  };

  Kind kind = Kind::kNone;
  std::string message;
};

// Its methods must not call the client.
class ResponseListener {
 public:
  virtual ~ResponseListener() = default;
  virtual void on_status(int status) = 0;
  // `at` is when the last of the bytes reached this machine. False ends the exchange, as if the body had
  // ended.
  virtual bool on_body(std::string_view bytes, TimePoint at) = 0;
  // The last call. It may come from within send().
  virtual void on_end(const Fault& fault, TimePoint at) = 0;
};

class HttpClient {
 public:
  // Fails unless the server takes a connection within a few seconds. It raises the process's limit on open
  // files, and makes it ignore SIGPIPE.
  static Result<std::unique_ptr<HttpClient>> connect(const Url& url, bool verify_certificate);
  virtual ~HttpClient() = default;

  // The listener must live until its on_end() or cancel().
  virtual void send(std::string request, ResponseListener& listener) = 0;
  // Closes the exchange's connection. The listener hears no more.
  virtual void cancel(ResponseListener& listener) = 0;
  // Does a little of the network work that is ready. If there is none, it sleeps until some is or `deadline`.
  virtual void work(TimePoint deadline) = 0;
  virtual void close_idle_connections() = 0;
  // Requests that were sent again because the server closed a kept connection just as they left.
  virtual int resent_requests() const = 0;
};

}  // namespace onset::bench
