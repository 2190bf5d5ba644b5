#include <cctype>
#include <charconv>
#include <cstdlib>

#include "jinja/parser.h"

namespace onset::jinja {
namespace {

struct OperatorSyntax {
  std::string_view symbol;
  Operator op;
  int precedence = 0;
};

// All bind to the left, even `**`.
constexpr int kTightestPrecedence = 3;
constexpr OperatorSyntax kBinaryOperators[] = {
    {"+", Operator::kAdd, 0},          {"-", Operator::kSubtract, 0}, {"~", Operator::kConcatenate, 1},
    {"*", Operator::kMultiply, 2},     {"/", Operator::kDivide, 2},   {"%", Operator::kModulo, 2},
    {"//", Operator::kFloorDivide, 2}, {"**", Operator::kPower, 3},
};

constexpr OperatorSyntax kComparisons[] = {
    {"==", Operator::kEqual},     {"!=", Operator::kNotEqual}, {"<", Operator::kLess},
    {"<=", Operator::kLessEqual}, {">", Operator::kGreater},   {">=", Operator::kGreaterEqual},
    {"in", Operator::kIn},        {"not", Operator::kNotIn},
};

}  // namespace

// Expressions with commas between them. Where `if` belongs to the tag, they may not be conditional.
const Expr* Parser::parse_tuple(bool allow_conditional) {
  const auto parse_item = [&] { return allow_conditional ? parse_expression() : parse_or(); };
  const Expr* first = parse_item();
  if (!at(",")) return first;
  Expr* tuple = node(ExprKind::kTuple, {first});
  while (accept(",") && !at(")") && !at("%}") && !at("}}")) tuple->operands.push_back(parse_item());
  return tuple;
}

const Expr* Parser::parse_expression() {
  const Nested nested(*this);
  const size_t unknown_before = unknown_.size();
  const Expr* value = parse_or();
  while (accept("if")) {
    const Expr* condition = parse_or();
    value = node(ExprKind::kConditional, {condition, value, accept("else") ? parse_expression() : nullptr});
    unknown_.resize(unknown_before);
  }
  return value;
}

const Expr* Parser::parse_or() {
  const Expr* left = parse_and();
  while (accept("or")) left = node(ExprKind::kOr, {left, parse_and()});
  return left;
}

const Expr* Parser::parse_and() {
  const Expr* left = parse_not();
  while (accept("and")) left = node(ExprKind::kAnd, {left, parse_not()});
  return left;
}

const Expr* Parser::parse_not() {
  if (!accept("not")) return parse_comparison();
  const Nested nested(*this);
  return node(ExprKind::kNot, {parse_not()});
}

const Expr* Parser::parse_comparison() {
  const Expr* first = parse_binary(0);
  Expr* chain = nullptr;
  while (true) {
    const auto* found = std::find_if(std::begin(kComparisons), std::end(kComparisons),
                                     [this](const OperatorSyntax& syntax) { return at(syntax.symbol); });
    if (found == std::end(kComparisons)) return chain != nullptr ? chain : first;
    ++next_;
    if (found->op == Operator::kNotIn) expect("in");
    if (chain == nullptr) chain = node(ExprKind::kChain, {first});
    Expr* link = node(ExprKind::kLink, {parse_binary(0)});
    link->op = found->op;
    chain->operands.push_back(link);
  }
}

const Expr* Parser::parse_binary(int precedence) {
  if (precedence > kTightestPrecedence) return parse_filtered();
  const auto is_next = [&](const OperatorSyntax& syntax) {
    return syntax.precedence == precedence && at(syntax.symbol);
  };
  const Expr* left = parse_binary(precedence + 1);
  while (true) {
    const auto* found = std::find_if(std::begin(kBinaryOperators), std::end(kBinaryOperators), is_next);
    if (found == std::end(kBinaryOperators)) return left;
    ++next_;
    Expr* binary = node(ExprKind::kBinary, {left, parse_binary(precedence + 1)});
    binary->op = found->op;
    left = binary;
  }
}

const Expr* Parser::parse_filtered() {
  const Expr* value = parse_unary();
  while (true) {
    if (accept("|")) {
      value = parse_filter(value);
    } else if (accept("is")) {
      value = parse_test(value);
    } else if (at("(")) {
      value = parse_arguments(node(ExprKind::kCall, {value}));
    } else {
      return value;
    }
  }
}

const Expr* Parser::parse_unary() {
  const bool negative = accept("-");
  if (!negative && !accept("+")) return parse_postfix(parse_primary());
  const Nested nested(*this);
  return node(negative ? ExprKind::kNegative : ExprKind::kPositive, {parse_unary()});
}

const Expr* Parser::parse_primary() {
  if (accept("true") || accept("True")) return constant(Value::boolean(true));
  if (accept("false") || accept("False")) return constant(Value::boolean(false));
  if (accept("none") || accept("None")) return constant(Value::none());
  if (accept("[")) return parse_collection(ExprKind::kList, "]");
  if (accept("{")) return parse_collection(ExprKind::kDict, "}");
  if (accept("(")) {
    const Expr* inner = at(")") ? node(ExprKind::kTuple) : parse_tuple(true);
    expect(")");
    return inner;
  }
  if (peek().kind == TokenKind::kName) return variable(expect_name());
  if (peek().kind == TokenKind::kInteger || peek().kind == TokenKind::kFloat) return parse_number();
  if (peek().kind != TokenKind::kString) unexpected("an expression");
  std::string text;
  while (peek().kind == TokenKind::kString) text += tokens_[next_++].text;
  return constant(Value::string(keep(std::move(text))));
}

const Expr* Parser::parse_number() {
  const Token& token = tokens_[next_++];
  const std::string& text = token.text;
  if (token.kind == TokenKind::kFloat) return constant(Value::real(std::strtod(text.c_str(), nullptr)));
  const int letter = std::tolower(text[1]);
  const int base = letter == 'x' ? 16 : letter == 'o' ? 8 : letter == 'b' ? 2 : 10;
  int64_t value = 0;
  const char* end = text.data() + text.size();
  const auto result = std::from_chars(text.data() + (base == 10 ? 0 : 2), end, value, base);
  if (result.ec != std::errc() || result.ptr != end) {
    syntax_error(token.line, fmt::format("'{}' is not an integer of at most 64 bits", text));
  }
  return constant(Value::integer(value));
}

const Expr* Parser::parse_collection(ExprKind kind, std::string_view close) {
  Expr* collection = node(kind);
  while (!accept(close)) {
    collection->operands.push_back(parse_expression());
    if (kind == ExprKind::kDict) {
      expect(":");
      collection->operands.push_back(parse_expression());
    }
    if (!at(close)) expect(",");
  }
  return collection;
}

const Expr* Parser::parse_postfix(const Expr* owner) {
  while (true) {
    if (at("(")) {
      owner = parse_arguments(node(ExprKind::kCall, {owner}));
    } else if (accept("[")) {
      owner = parse_subscript(owner);
      expect("]");
    } else if (!accept(".")) {
      return owner;
    } else if (peek().kind == TokenKind::kInteger) {
      owner = node(ExprKind::kItem, {owner, parse_number()});
    } else {
      Expr* attribute = node(ExprKind::kAttribute, {owner});
      attribute->name = expect_name();
      owner = attribute;
    }
  }
}

const Expr* Parser::parse_subscript(const Expr* owner) {
  const Expr* start = at(":") ? nullptr : parse_tuple(true);
  if (!accept(":")) return node(ExprKind::kItem, {owner, start});
  const Expr* stop = at(":") || at("]") ? nullptr : parse_expression();
  const Expr* step = accept(":") && !at("]") ? parse_expression() : nullptr;
  return node(ExprKind::kSlice, {owner, start, stop, step});
}

Expr* Parser::parse_builtin_name(const Expr* input, const Builtin* (*find)(std::string_view)) {
  Expr* call = node(ExprKind::kBuiltin, {input});
  const Token& token = peek();
  call->name = expect_name();
  call->builtin = find(call->name);
  if (call->builtin == nullptr) unknown_.push_back(token);
  return call;
}

const Expr* Parser::parse_filter(const Expr* input) {
  Expr* filter = parse_builtin_name(input, find_filter);
  return at("(") ? parse_arguments(filter) : filter;
}

const Expr* Parser::parse_filter_chain(const Expr* input) {
  while (accept("|")) input = parse_filter(input);
  return input;
}

const Expr* Parser::parse_test(const Expr* input) {
  const bool negated = accept("not");
  Expr* test = parse_builtin_name(input, find_test);
  // One argument needs no brackets: `n is divisibleby 3`.
  const TokenKind kind = peek().kind;
  const bool at_literal =
      kind == TokenKind::kString || kind == TokenKind::kInteger || kind == TokenKind::kFloat;
  const bool at_name = kind == TokenKind::kName && !at("else") && !at("or") && !at("and");
  if (at("(")) {
    parse_arguments(test);
  } else if (at_literal || at_name || at("[") || at("{")) {
    test->operands.push_back(parse_postfix(parse_primary()));
  }
  return negated ? node(ExprKind::kNot, {test}) : test;
}

const Expr* Parser::parse_arguments(Expr* call) {
  expect("(");
  bool after_named = false;
  while (!accept(")")) {
    if (accept("*")) {
      call->operands.push_back(node(ExprKind::kSpread, {parse_expression()}));
    } else if (accept("**")) {
      call->operands.push_back(node(ExprKind::kSpreadNamed, {parse_expression()}));
      after_named = true;
    } else if (at("=", 1) || after_named) {
      const std::string_view name = expect_name();
      expect("=");
      Expr* named = node(ExprKind::kNamed, {parse_expression()});
      named->name = name;
      call->operands.push_back(named);
      after_named = true;
    } else {
      call->operands.push_back(parse_expression());
    }
    if (!at(")")) expect(",");
  }
  return call;
}

}  // namespace onset::jinja
