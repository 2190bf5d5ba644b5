// Reads one JSON request a line, and writes one JSON reply a line: {"text"} or {"error", "not_found"}.
//   {"source", "variables"} renders a bare template.
//   {"folder", "replacement", "messages", ...ChatOptions} renders a chat, and adds "takes_content_parts".
#include <iostream>
#include <map>
#include <vector>

#include "base/json.h"
#include "jinja/template.h"
#include "text/chat_template.h"

namespace onset {
namespace {

Json render_bare(const Json& request) {
  std::vector<jinja::Variable> variables;
  for (const auto& [name, value] : request.at("variables").get_ref<const Json::object_t&>()) {
    variables.push_back({name, &value});
  }
  const jinja::Template parsed = jinja::Template::parse(request.at("source").get<std::string>()).or_throw();
  return {{"text", parsed.render(variables).or_throw()}};
}

// Hundreds of requests in a row name the same template.
const ChatTemplate& load_chat_template(const Json& request) {
  using Key = std::pair<std::string, std::optional<std::string>>;
  static std::map<Key, std::unique_ptr<ChatTemplate>> loaded;
  Key key = {request.at("folder").get<std::string>(), std::nullopt};
  if (const Json* text = find_member(request, "replacement")) key.second = text->get<std::string>();
  std::unique_ptr<ChatTemplate>& chat = loaded[key];
  if (!chat) chat = ChatTemplate::load(key.first, key.second).or_throw();
  return *chat;
}

Json render_chat(const Json& request) {
  const ChatTemplate& chat = load_chat_template(request);
  const ChatOptions options{.add_generation_prompt = request.value("add_generation_prompt", false),
                            .continue_final_message = request.value("continue_final_message", false),
                            .tools = find_member(request, "tools"),
                            .variables = find_member(request, "variables")};
  return {{"text", chat.render(request.at("messages"), options).or_throw()},
          {"takes_content_parts", chat.takes_content_parts()}};
}

Json answer(const std::string& line) {
  const Result<Json> reply = capture([&] {
    const Json request = parse_json(line).or_throw();
    return request.contains("source") ? render_bare(request) : render_chat(request);
  });
  if (reply.ok()) return *reply;
  ONSET_CHECK(reply.error().code != ErrorCode::kInternal);
  return {{"error", reply.error().message}, {"not_found", reply.error().code == ErrorCode::kNotFound}};
}

}  // namespace
}  // namespace onset

int main() {
  std::ios::sync_with_stdio(false);
  for (std::string line; std::getline(std::cin, line);)
    std::cout << onset::to_text(onset::answer(line)) << '\n';
}
