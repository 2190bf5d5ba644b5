// Jinja, set up as `transformers` sets it up for chat templates. See docs/chat-templates.md.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "base/error.h"
#include "base/json_fwd.h"
#include "jinja/limits.h"

namespace onset::jinja {

struct Program;

struct Variable {
  std::string_view name;
  const Json* value;
};

// It never changes after parsing, so any thread may render it. Errors are kInvalid, and name the line.
class Template {
 public:
  static Result<Template> parse(std::string_view source);

  // The last of two variables with one name wins.
  Result<std::string> render(std::span<const Variable> variables, const Limits& limits = {}) const;
  // Whether some loop runs over the attribute or item `member` of anything.
  bool loops_over_member(std::string_view member) const;

 private:
  explicit Template(std::shared_ptr<const Program> program) : program_(std::move(program)) {}

  std::shared_ptr<const Program> program_;
};

}  // namespace onset::jinja
