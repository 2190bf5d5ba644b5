#include <utility>

#include "jinja/parser.h"

namespace onset::jinja {

// Stops at the name of a tag in `ends`, or with no `ends` at the end of the template.
Body Parser::parse_body(std::initializer_list<std::string_view> ends) {
  const Nested nested(*this);
  Body body;
  while (peek().kind != TokenKind::kEnd) {
    const Token& token = tokens_[next_++];
    for (const std::string_view end : ends) {
      if (token.kind == TokenKind::kTagBegin && at(end)) return body;
    }
    Statement& statement = program_.statements.emplace_back();
    statement.line = token.line;
    body.push_back(&statement);
    if (token.kind == TokenKind::kText) {
      statement.value = constant(Value::string(keep(token.text)));
    } else if (token.kind == TokenKind::kOutputBegin) {
      statement.value = parse_tuple(true);
      expect("}}");
    } else {
      parse_tag(statement);
      expect("%}");
    }
  }
  if (ends.size() > 0) unexpected(fmt::format("'{}'", *ends.begin()));
  return body;
}

// The end of the opening tag, then the body. With a single end, its name is consumed too.
Body Parser::parse_block(std::initializer_list<std::string_view> ends) {
  accept(":");
  expect("%}");
  Body body = parse_body(ends);
  if (ends.size() == 1) ++next_;
  return body;
}

void Parser::parse_tag(Statement& statement) {
  const std::string_view tag = expect_name();
  if (tag == "if") return parse_if(statement);
  if (tag == "for") return parse_for(statement);
  if (tag == "set") return parse_set(statement);
  if (tag == "with") return parse_with(statement);
  if (tag == "call") return parse_call_block(statement);
  if (tag == "macro") {
    statement.kind = StatementKind::kMacro;
    statement.target = variable(expect_name());
    parse_parameters(statement);
    parse_macro_body(statement, "endmacro");
  } else if (tag == "filter") {
    statement.kind = StatementKind::kCapture;
    statement.value = parse_filter_chain(parse_filter(nullptr));
    statement.body = parse_block({"endfilter"});
  } else if (tag == "generation") {
    // It marks the assistant's text for training. Rendering sees only a scope.
    statement.kind = StatementKind::kWith;
    parse_macro_body(statement, "endgeneration");
  } else if (tag == "block") {
    statement.kind = StatementKind::kWith;
    const std::string_view name = expect_name();
    accept("scoped");
    parse_macro_body(statement, "endblock");
    accept(name);
  } else if (tag == "print") {
    statement.value = parse_expression();
  } else if (tag == "break" || tag == "continue") {
    if (!in_loop_) syntax_error(statement.line, fmt::format("'{}' is outside a loop", tag));
    statement.kind = tag == "break" ? StatementKind::kBreak : StatementKind::kContinue;
  } else {
    syntax_error(statement.line, fmt::format("the tag '{}' is unknown, or out of place", tag));
  }
}

void Parser::parse_if(Statement& statement) {
  statement.kind = StatementKind::kIf;
  const size_t unknown_before = unknown_.size();
  do {
    const int line = peek().line;
    const Expr* condition = parse_tuple(false);
    statement.branches.push_back({condition, line, parse_block({"endif", "elif", "else"})});
  } while (accept("elif"));
  if (accept("else")) {
    statement.branches.push_back({nullptr, statement.line, parse_block({"endif"})});
  } else {
    expect("endif");
  }
  unknown_.resize(unknown_before);
}

void Parser::parse_for(Statement& statement) {
  statement.kind = StatementKind::kFor;
  statement.target = parse_targets(false);
  expect("in");
  statement.value = parse_tuple(false);
  if (accept("if")) statement.condition = parse_expression();
  statement.recursive = accept("recursive");

  const bool was_in_loop = std::exchange(in_loop_, true);
  statement.body = parse_block({"endfor", "else"});
  in_loop_ = was_in_loop && !statement.recursive;
  if (accept("else")) {
    statement.otherwise = parse_block({"endfor"});
  } else {
    expect("endfor");
  }
  in_loop_ = was_in_loop;
}

void Parser::parse_set(Statement& statement) {
  statement.target = parse_targets(true);
  if (accept("=")) {
    statement.kind = StatementKind::kSet;
    statement.value = parse_tuple(true);
  } else {
    statement.kind = StatementKind::kCapture;
    statement.value = parse_filter_chain(nullptr);
    statement.body = parse_block({"endset"});
  }
}

void Parser::parse_with(Statement& statement) {
  statement.kind = StatementKind::kWith;
  while (!at("%}")) {
    if (!statement.bindings.empty()) expect(",");
    const Expr* target = parse_targets(false);
    expect("=");
    statement.bindings.push_back({target, parse_expression()});
  }
  statement.body = parse_block({"endwith"});
}

void Parser::parse_call_block(Statement& statement) {
  statement.kind = StatementKind::kCall;
  if (at("(")) parse_parameters(statement);
  statement.value = parse_expression();
  if (statement.value->kind != ExprKind::kCall) syntax_error(statement.line, "'call' needs a macro to call");
  parse_macro_body(statement, "endcall");
}

void Parser::parse_parameters(Statement& statement) {
  std::vector<Binding>& parameters = statement.bindings;
  expect("(");
  while (!accept(")")) {
    if (!parameters.empty()) expect(",");
    const Expr* name = variable(expect_name());
    if (!parameters.empty() && parameters.back().value != nullptr && !at("=")) unexpected("a default");
    parameters.push_back({name, accept("=") ? parse_expression() : nullptr});
  }
}

void Parser::parse_macro_body(Statement& statement, std::string_view end) {
  const bool was_in_loop = std::exchange(in_loop_, false);
  const auto uses_before = special_uses_;
  statement.body = parse_block({end});
  in_loop_ = was_in_loop;

  const auto is_extra = [&](NameId name) {
    for (const Binding& parameter : statement.bindings) {
      if (parameter.target->variable == name) return false;
    }
    return special_uses_[name] > uses_before[name];
  };
  statement.extras = {is_extra(kCallerName), is_extra(kVarargsName), is_extra(kKwargsName)};
}

const Expr* Parser::parse_targets(bool allow_attribute) {
  const Nested nested(*this);
  const Expr* first = parse_target(allow_attribute);
  if (!at(",")) return first;
  Expr* tuple = node(ExprKind::kTuple, {first});
  while (accept(",") && !at(")")) tuple->operands.push_back(parse_target(allow_attribute));
  return tuple;
}

const Expr* Parser::parse_target(bool allow_attribute) {
  if (accept("(")) {
    const Expr* targets = parse_targets(false);
    expect(")");
    return targets;
  }
  if (peek().kind != TokenKind::kName) unexpected("a name to assign to");
  const Expr* name = parse_primary();
  if (name->kind != ExprKind::kVariable) syntax_error(peek().line, "cannot assign to a constant");
  if (!allow_attribute || !accept(".")) return name;
  Expr* attribute = node(ExprKind::kAttribute, {name});
  attribute->name = expect_name();
  return attribute;
}

}  // namespace onset::jinja
