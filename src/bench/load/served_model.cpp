#include "bench/load/served_model.h"

#include "base/json.h"
#include "bench/load/chunk.h"

namespace onset::bench {
namespace {

class WholeResponse final : public ResponseListener {
 public:
  void on_status(int code) override { status = code; }
  bool on_body(std::string_view bytes, TimePoint) override { return body.append(bytes).size() < (16 << 20); }
  void on_end(const Fault& given, TimePoint) override { fault = given; }

  int status = 0;
  std::string body;
  std::optional<Fault> fault;
};

std::string text_member(const Json& object, std::string_view key) {
  const Json* member = find_member(object, key);
  return member != nullptr && member->is_string() ? member->get<std::string>() : "";
}

}  // namespace

Result<ServedModel> ask_served_model(HttpClient& client, const RequestOptions& options) {
  const auto unknown = [&](std::string_view cause) {
    return make_error(ErrorCode::kUnavailable, "cannot learn the model from {} at {} ({}); pass --model",
                      options.url.target("/v1/models"), options.url.authority(), cause);
  };
  const SteadyClock clock;
  constexpr std::chrono::seconds kPatience(10);
  const TimePoint deadline = clock.now() + kPatience;
  WholeResponse response;
  client.send(models_request(options), response);
  while (!response.fault && clock.now() < deadline) client.work(deadline);
  client.cancel(response);
  if (!response.fault && response.status == 0) {
    fail(
        ErrorCode::kUnavailable,
        "{} accepts connections but does not answer: nothing came for GET {} in {} s; restart the server, or "
        "check the address",
        options.url.authority(), options.url.target("/v1/models"), kPatience.count());
  }
  if (!response.fault) return unknown("its answer did not end");
  if (response.fault->kind != Fault::Kind::kNone) return unknown(response.fault->message);
  if (response.status != 200) {
    return unknown(fmt::format("HTTP {}: {}", response.status, error_message_in(response.body)));
  }

  const Result<Json> list = parse_json(response.body);
  const Json* models = list.ok() ? find_member(*list, "data") : nullptr;
  if (models == nullptr || !models->is_array() || models->empty()) return unknown("it lists no model");
  ServedModel model = {text_member(models->front(), "id"), text_member(models->front(), "root")};
  if (model.name.empty()) return unknown("its first model has no id");
  if (model.root.empty()) model.root = model.name;
  return model;
}

}  // namespace onset::bench
