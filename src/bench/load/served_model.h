#pragma once

#include <string>

#include "bench/load/http_client.h"
#include "bench/load/request_writer.h"

namespace onset::bench {

struct ServedModel {
  std::string name;  // What requests call it.
  std::string root;  // What it was loaded from, or else its name.
};

// The first model that /v1/models lists. Throws if the server takes the request and stays silent.
Result<ServedModel> ask_served_model(HttpClient& client, const RequestOptions& options);

}  // namespace onset::bench
