#include "jinja/parser.h"

namespace onset::jinja {

Parser::Parser(std::string_view source, Program& program) : program_(program), tokens_(tokenize(source)) {
  for (const std::string_view name : {"loop", "caller", "varargs", "kwargs"}) intern(name);
}

void Parser::parse() {
  program_.body = parse_body({});
  if (!unknown_.empty()) {
    syntax_error(unknown_[0].line, fmt::format("there is no filter or test named '{}'", unknown_[0].text));
  }
}

Parser::Nested::Nested(Parser& parser) : parser_(parser) {
  if (++parser.depth_ > kMaxSyntaxDepth) {
    syntax_error(parser.peek().line,
                 fmt::format("nested deeper than the limit of {} levels", kMaxSyntaxDepth));
  }
}

bool Parser::at(std::string_view word, size_t ahead) const {
  const Token& token = peek(ahead);
  return token.kind != TokenKind::kText && token.kind != TokenKind::kString && token.text == word;
}

bool Parser::accept(std::string_view word) {
  if (!at(word)) return false;
  ++next_;
  return true;
}

void Parser::expect(std::string_view word) {
  if (!accept(word)) unexpected(fmt::format("'{}'", word));
}

std::string_view Parser::expect_name() {
  if (peek().kind != TokenKind::kName) unexpected("a name");
  return keep(tokens_[next_++].text);
}

void Parser::unexpected(std::string_view wanted) const {
  const std::string found = peek().kind == TokenKind::kEnd ? "the end" : fmt::format("'{}'", peek().text);
  syntax_error(peek().line, fmt::format("expected {}, but found {}", wanted, found));
}

std::string_view Parser::keep(std::string text) { return program_.strings.emplace_back(std::move(text)); }

NameId Parser::intern(std::string_view name) {
  const auto [entry, fresh] = name_ids_.try_emplace(name, program_.names.size());
  if (fresh) program_.names.push_back(name);
  return entry->second;
}

Expr* Parser::node(ExprKind kind, std::initializer_list<const Expr*> operands) {
  Expr& expr = program_.expressions.emplace_back();
  expr.kind = kind;
  expr.operands = operands;
  return &expr;
}

const Expr* Parser::constant(Value value) {
  Expr* expr = node(ExprKind::kConstant);
  expr->constant = value;
  return expr;
}

const Expr* Parser::variable(std::string_view name) {
  Expr* expr = node(ExprKind::kVariable);
  expr->name = name;
  expr->variable = intern(name);
  if (expr->variable < special_uses_.size()) ++special_uses_[expr->variable];
  return expr;
}

}  // namespace onset::jinja
