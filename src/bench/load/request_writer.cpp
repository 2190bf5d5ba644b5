#include "bench/load/request_writer.h"

#include <strings.h>

#include <algorithm>

#include "base/json.h"

namespace onset::bench {
namespace {

bool same_name(const std::string& a, const std::string& b) { return ::strcasecmp(a.c_str(), b.c_str()) == 0; }

std::string http_request(const RequestOptions& options, std::string_view endpoint, const std::string& body) {
  std::vector<Header> headers = {{"Host", options.url.authority()}, {"User-Agent", "onset-bench"}};
  if (!body.empty()) {
    headers.emplace_back("Content-Type", "application/json");
    headers.emplace_back("Content-Length", std::to_string(body.size()));
  }
  for (const Header& given : options.headers) {
    std::erase_if(headers, [&](const Header& header) { return same_name(header.first, given.first); });
    headers.push_back(given);
  }
  std::string text =
      fmt::format("{} {} HTTP/1.1\r\n", body.empty() ? "GET" : "POST", options.url.target(endpoint));
  for (const Header& header : headers) text += fmt::format("{}: {}\r\n", header.first, header.second);
  text.reserve(text.size() + 2 + body.size());
  text.append("\r\n").append(body);
  return text;
}

Json openai_body(const RequestOptions& options, const Conversation& conversation) {
  Json body = {{"model", options.model}};
  if (options.protocol == Protocol::kChat) {
    body["messages"] = conversation.messages();
    body["max_completion_tokens"] = conversation.turn().output_tokens;
  } else {
    body["prompt"] = conversation.prompt(options.tools);
    body["max_tokens"] = conversation.turn().output_tokens;
  }
  body["stream"] = true;
  body["stream_options"]["include_usage"] = true;
  if (options.ignore_eos) body["ignore_eos"] = true;
  if (options.temperature) body["temperature"] = *options.temperature;
  if (options.top_p) body["top_p"] = *options.top_p;
  if (options.top_k) body["top_k"] = *options.top_k;
  return body;
}

Json tgi_body(const RequestOptions& options, const Conversation& conversation) {
  Json parameters = {{"max_new_tokens", conversation.turn().output_tokens}, {"details", true}};
  if (options.ignore_eos) parameters["ignore_eos_token"] = true;
  // TGI refuses the neutral values, and is greedy without them.
  if (options.temperature) parameters["do_sample"] = *options.temperature > 0;
  if (options.temperature.value_or(0) > 0) parameters["temperature"] = *options.temperature;
  if (options.top_p.value_or(1) < 1) parameters["top_p"] = *options.top_p;
  if (options.top_k.value_or(0) > 0) parameters["top_k"] = *options.top_k;
  return {{"inputs", conversation.prompt(options.tools)}, {"parameters", std::move(parameters)}};
}

// The sum of each value's FNV-1a hash, with its path, so that spacing and the order of keys do not matter.
uint64_t body_hash(const Json& body) {
  const Json leaves = body.flatten();
  uint64_t sum = 0;
  for (const auto& leaf : leaves.items()) {
    uint64_t hash = 0xCBF29CE484222325;
    for (const char c : leaf.key() + '=' + to_text(leaf.value())) {
      hash = (hash ^ static_cast<unsigned char>(c)) * 0x100000001B3;
    }
    sum += hash;
  }
  return sum;
}

}  // namespace

Status check_header(const Header& header) {
  const std::string& name = header.first;
  if (name.empty() || !is_url_text(name) || name.find_first_of("\"(),/:;<=>?@[\\]{}") != std::string::npos) {
    return make_error(ErrorCode::kInvalid, "a header's name is malformed; write it like X-Team=search");
  }
  if (same_name(name, "Content-Length") || same_name(name, "Transfer-Encoding")) {
    return make_error(ErrorCode::kInvalid, "the header {} follows from the body; leave it out", name);
  }
  const auto is_control = [](unsigned char c) { return (c < ' ' && c != '\t') || c == 0x7F; };
  if (std::any_of(header.second.begin(), header.second.end(), is_control)) {
    return make_error(ErrorCode::kInvalid, "the header {} holds a line end or control character; remove it",
                      name);
  }
  return {};
}

std::string generation_request(const RequestOptions& options, const Conversation& conversation) {
  Json body = options.protocol == Protocol::kTgi ? tgi_body(options, conversation)
                                                 : openai_body(options, conversation);
  if (!options.extra_body.empty()) body.merge_patch(parse_json(options.extra_body).or_throw());
  return http_request(options, options.endpoint.empty() ? usual_endpoint(options.protocol) : options.endpoint,
                      to_text(body));
}

std::string models_request(const RequestOptions& options) { return http_request(options, "/v1/models", ""); }

std::string request_settings_text(const RequestOptions& options, Duration think_time) {
  std::string text = fmt::format("ignore_eos={}", options.ignore_eos);
  if (options.temperature) text += fmt::format(" temperature={:g}", *options.temperature);
  if (options.top_p) text += fmt::format(" top_p={:g}", *options.top_p);
  if (options.top_k) text += fmt::format(" top_k={}", *options.top_k);
  if (think_time > Duration{}) text += fmt::format(" think_ms={:g}", to_ms(think_time));
  const Json extra = options.extra_body.empty() ? Json() : parse_json(options.extra_body).or_throw();
  if (!extra.empty()) text += fmt::format(" extra_body={:08x}", static_cast<uint32_t>(body_hash(extra)));
  return text;
}

}  // namespace onset::bench
