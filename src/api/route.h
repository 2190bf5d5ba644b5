#pragma once

#include <functional>
#include <memory>

#include "api/fields.h"
#include "api/served_model.h"
#include "contract/latency.h"
#include "net/http.h"

namespace onset::api {

// A POST, as its route sees it. The body lives only until the route returns.
struct Post {
  const ServedModel& model;
  Fields body;
  Timeline timeline;           // Stamped as far as `read`.
  std::function<void()> wake;  // Asks for a poll of the responder that the route returns.
};

// Runs on the I/O thread, or on a worker if the body is large. It throws a Failure to refuse the request.
using PostRoute = std::unique_ptr<net::Responder> (*)(const Post& post);

}  // namespace onset::api
