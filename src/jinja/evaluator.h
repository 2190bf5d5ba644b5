#pragma once

#include "jinja/syntax.h"

namespace onset::jinja {

// The variables of one loop, macro call or block. It lives on the heap, so a macro may outlive the block that
// defined it. A null scope is the template's top level.
struct Scope {
  struct Variable {
    NameId name;
    Value value;  // Absent when the scope has been cleared.
    Variable* next;
  };

  Scope* parent = nullptr;
  Variable* first = nullptr;
};

// One rendering of a program. Statements are in execute.cpp, expressions in evaluate.cpp.
class Evaluator {
 public:
  // `variables` has the top level's value for each of the program's names, or absent.
  Evaluator(Heap& heap, std::vector<Value> variables) : heap_(heap), top_level_(std::move(variables)) {}

  // What a statement tells the loop around it.
  enum class Flow { kNext, kBreak, kContinue };

  Flow execute(const Body& body, Scope* scope, TextBuilder& out);
  Flow execute_loop(const Statement& statement, Scope* scope, Value items, int64_t depth, TextBuilder& out);
  // `block_text` is the input of a block's filters.
  Value evaluate(const Expr& expr, Scope* scope, Value block_text = {});
  void assign(const Expr& target, Value value, Scope* scope);
  void set_variable(NameId name, Value value, Scope* scope);
  Scope* open_scope(Scope* parent) { return heap_.make<Scope>(parent); }

  // The line of the statement that is running, or that failed.
  int line() const { return line_; }

 private:
  struct ArgumentList {
    std::vector<Value> positional;
    std::vector<Entry> named;
  };

  Flow execute(const Statement& statement, Scope* scope, TextBuilder& out);
  Flow execute_if(const Statement& statement, Scope* scope, TextBuilder& out);
  Flow execute_capture(const Statement& statement, Scope* scope, TextBuilder& out);
  Flow execute_with(const Statement& statement, Scope* scope, TextBuilder& out);
  Value make_macro(const Statement& statement, Scope* scope);

  Value look_up(const Expr& variable, const Scope* scope);
  Value evaluate_collection(const Expr& expr, Scope* scope);
  Value evaluate_access(const Expr& expr, Scope* scope);
  Value evaluate_operator(const Expr& expr, Scope* scope);
  Value evaluate_logic(const Expr& expr, Scope* scope);
  Value evaluate_chain(const Expr& expr, Scope* scope);
  Value evaluate_call(const Expr& expr, Scope* scope, Value caller);
  Value evaluate_builtin(const Expr& expr, Scope* scope, Value block_text);
  ArgumentList evaluate_arguments(const Expr& call, Scope* scope);

  Heap& heap_;
  std::vector<Value> top_level_;
  int line_ = 0;
};

}  // namespace onset::jinja
