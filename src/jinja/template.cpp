#include "jinja/template.h"

#include "base/log.h"
#include "jinja/evaluator.h"
#include "jinja/json_values.h"
#include "jinja/member_flow.h"
#include "jinja/parser.h"
#include "jinja/unicode.h"

namespace onset::jinja {
namespace {

// A message may quote the template or its input, so it is cut short and kept on one line.
Error one_line_error(const Error& error, int line) {
  constexpr size_t kMaxMessageBytes = 1000;
  std::string_view text = std::string_view(error.message).substr(0, kMaxMessageBytes);
  const bool cut = text.size() < error.message.size();
  if (cut) take_last_character(text);
  const std::string place = line > 0 ? fmt::format("line {}: ", line) : "";
  return make_error(error.code, "{}{}{}", place, log::printable(text), cut ? "..." : "");
}

// Only what the template names is converted.
std::vector<Value> top_level_values(Heap& heap, const Program& program, std::span<const Variable> variables) {
  Dict positions(heap, variables.size());
  for (size_t i = 0; i < variables.size(); ++i) {
    positions.set(heap, Value::string(variables[i].name), Value::integer(static_cast<int64_t>(i)));
  }
  std::vector<Value> values(program.names.size());
  for (size_t id = 0; id < values.size(); ++id) {
    if (const Value position = positions.find(heap, Value::string(program.names[id])); position.present()) {
      values[id] = from_json(heap, *variables[position.as_int()].value);
    } else if (const Builtin* function = find_global(program.names[id])) {
      values[id] = bind_builtin(heap, *function, {});
    }
  }
  return values;
}

}  // namespace

Result<Template> Template::parse(std::string_view source) {
  if (source.size() > kMaxSourceBytes) {
    return make_error(ErrorCode::kInvalid, "the template has {} bytes, and the limit is {}", source.size(),
                      kMaxSourceBytes);
  }
  auto program = std::make_shared<Program>();
  const Status status = capture([&] { Parser(source, *program).parse(); });
  if (!status.ok()) return one_line_error(status.error(), 0);
  return Template(std::move(program));
}

Result<std::string> Template::render(std::span<const Variable> variables, const Limits& limits) const {
  Heap heap(limits);
  TextBuilder out(heap);
  std::optional<Evaluator> evaluator;
  const Status status = capture([&] {
    evaluator.emplace(heap, top_level_values(heap, *program_, variables))
        .execute(program_->body, nullptr, out);
  });
  if (!status.ok()) return one_line_error(status.error(), evaluator ? evaluator->line() : 0);
  return out.release();
}

bool Template::loops_over_member(std::string_view member) const {
  return has_loop_over_member(*program_, member);
}

}  // namespace onset::jinja
