#pragma once

#include <array>
#include <unordered_map>

#include "jinja/lexer.h"
#include "jinja/syntax.h"

namespace onset::jinja {

// Recursive descent over Jinja's grammar. Tags are in parse_statements.cpp, and what is inside them is in
// parse_expressions.cpp.
class Parser {
 public:
  Parser(std::string_view source, Program& program);
  void parse();

 private:
  // Counts one level of recursion.
  class Nested {
   public:
    explicit Nested(Parser& parser);
    Nested(const Nested&) = delete;
    Nested& operator=(const Nested&) = delete;
    ~Nested() { --parser_.depth_; }

   private:
    Parser& parser_;
  };

  const Token& peek(size_t ahead = 0) const { return tokens_[std::min(next_ + ahead, tokens_.size() - 1)]; }
  // These three look at names and punctuation, never at strings or text.
  bool at(std::string_view word, size_t ahead = 0) const;
  bool accept(std::string_view word);
  void expect(std::string_view word);
  std::string_view expect_name();
  [[noreturn]] void unexpected(std::string_view wanted) const;
  std::string_view keep(std::string text);
  NameId intern(std::string_view name);
  Expr* node(ExprKind kind, std::initializer_list<const Expr*> operands = {});
  const Expr* constant(Value value);
  const Expr* variable(std::string_view name);

  Body parse_body(std::initializer_list<std::string_view> ends);
  Body parse_block(std::initializer_list<std::string_view> ends);
  void parse_tag(Statement& statement);
  void parse_if(Statement& statement);
  void parse_for(Statement& statement);
  void parse_set(Statement& statement);
  void parse_with(Statement& statement);
  void parse_call_block(Statement& statement);
  void parse_parameters(Statement& statement);
  void parse_macro_body(Statement& statement, std::string_view end);
  const Expr* parse_targets(bool allow_attribute);
  const Expr* parse_target(bool allow_attribute);

  const Expr* parse_tuple(bool allow_conditional);
  const Expr* parse_expression();
  const Expr* parse_or();
  const Expr* parse_and();
  const Expr* parse_not();
  const Expr* parse_comparison();
  const Expr* parse_binary(int precedence);
  const Expr* parse_unary();
  const Expr* parse_primary();
  const Expr* parse_number();
  const Expr* parse_collection(ExprKind kind, std::string_view close);
  const Expr* parse_postfix(const Expr* owner);
  const Expr* parse_subscript(const Expr* owner);
  const Expr* parse_filtered();
  const Expr* parse_filter(const Expr* input);
  const Expr* parse_filter_chain(const Expr* input);
  const Expr* parse_test(const Expr* input);
  Expr* parse_builtin_name(const Expr* input, const Builtin* (*find)(std::string_view));
  const Expr* parse_arguments(Expr* call);

  Program& program_;
  std::vector<Token> tokens_;
  size_t next_ = 0;
  int depth_ = 0;
  bool in_loop_ = false;
  std::unordered_map<std::string_view, NameId> name_ids_;
  std::array<size_t, kKwargsName + 1> special_uses_{};
  // Unknown filters and tests. As in Jinja, one under a condition is an error only if it is reached.
  std::vector<Token> unknown_;
};

}  // namespace onset::jinja
