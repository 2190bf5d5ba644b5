// A parsed template.
#pragma once

#include <deque>
#include <string>
#include <vector>

#include "jinja/builtin.h"
#include "jinja/operators.h"

namespace onset::jinja {

// A variable's index in Program::names.
using NameId = uint32_t;
inline constexpr NameId kLoopName = 0;
inline constexpr NameId kCallerName = 1;
inline constexpr NameId kVarargsName = 2;
inline constexpr NameId kKwargsName = 3;

// The comments name the operands.
enum class ExprKind : uint8_t {
  kConstant,
  kVariable,
  kList,         // items...
  kTuple,        // items...
  kDict,         // key, value, key, value...
  kAttribute,    // owner
  kItem,         // owner, key
  kSlice,        // owner, start, stop, step; a bound may be null
  kCall,         // function, arguments...
  kBuiltin,      // input, arguments...; a filter or test. A null input is the text of the enclosing block.
  kNamed,        // value; the argument `name=value`
  kSpread,       // value; the argument `*value`
  kSpreadNamed,  // value; the argument `**value`
  kNot,          // value
  kNegative,     // value
  kPositive,     // value
  kBinary,       // left, right
  kChain,        // first, kLink...; as in `a < b < c`
  kLink,         // right
  kAnd,          // left, right
  kOr,           // left, right
  kConditional,  // condition, value, other value or null
};

struct Expr {
  ExprKind kind = ExprKind::kConstant;
  Operator op = Operator::kAdd;
  NameId variable = 0;
  std::string_view name;  // Of a variable, attribute, builtin or argument.
  Value constant;
  const Builtin* builtin = nullptr;  // Null if the name is unknown.
  std::vector<const Expr*> operands;
};

enum class StatementKind : uint8_t {
  kOutput,   // value
  kIf,       // branches
  kFor,      // target in value if condition: body, else: otherwise
  kSet,      // target = value
  kCapture,  // body, through the filters in value if any, into target or else the output
  kWith,     // bindings: body
  kMacro,    // target(bindings): body
  kCall,     // value, a call, with (bindings): body as its caller
  kBreak,
  kContinue,
};

struct Statement;
using Body = std::vector<const Statement*>;

struct Branch {
  const Expr* condition;  // Null for `else`.
  int line;
  Body body;
};

struct Binding {
  const Expr* target;
  const Expr* value;  // Null for a parameter with no default.
};

// Which of the special variables a macro reads. It accepts extra arguments only through these.
struct MacroExtras {
  bool caller = false;
  bool varargs = false;
  bool kwargs = false;
};

struct Statement {
  StatementKind kind = StatementKind::kOutput;
  int line = 0;
  const Expr* target = nullptr;
  const Expr* value = nullptr;
  const Expr* condition = nullptr;
  bool recursive = false;
  MacroExtras extras;
  Body body;
  Body otherwise;
  std::vector<Branch> branches;
  std::vector<Binding> bindings;
};

// Owns all nodes side by side, so that freeing a deep tree does not recurse.
struct Program {
  Body body;
  std::vector<std::string_view> names;
  std::deque<Expr> expressions;
  std::deque<Statement> statements;
  std::deque<std::string> strings;
};

}  // namespace onset::jinja
