#include "jinja/evaluator.h"
#include "jinja/loop.h"
#include "jinja/macro.h"
#include "jinja/print.h"

namespace onset::jinja {

Evaluator::Flow Evaluator::execute(const Body& body, Scope* scope, TextBuilder& out) {
  const Heap::Level level(heap_);
  for (const Statement* statement : body) {
    if (const Flow flow = execute(*statement, scope, out); flow != Flow::kNext) return flow;
  }
  return Flow::kNext;
}

Evaluator::Flow Evaluator::execute(const Statement& statement, Scope* scope, TextBuilder& out) {
  heap_.spend(1);
  line_ = statement.line;
  switch (statement.kind) {
    case StatementKind::kOutput: write_str(out, evaluate(*statement.value, scope)); break;
    case StatementKind::kSet: assign(*statement.target, evaluate(*statement.value, scope), scope); break;
    case StatementKind::kMacro: assign(*statement.target, make_macro(statement, scope), scope); break;
    case StatementKind::kCall:
      write_str(out, evaluate_call(*statement.value, scope, make_macro(statement, scope)));
      break;
    case StatementKind::kIf: return execute_if(statement, scope, out);
    case StatementKind::kFor:
      return execute_loop(statement, scope, evaluate(*statement.value, scope), 0, out);
    case StatementKind::kCapture: return execute_capture(statement, scope, out);
    case StatementKind::kWith: return execute_with(statement, scope, out);
    case StatementKind::kBreak: return Flow::kBreak;
    case StatementKind::kContinue: return Flow::kContinue;
  }
  return Flow::kNext;
}

Evaluator::Flow Evaluator::execute_if(const Statement& statement, Scope* scope, TextBuilder& out) {
  for (const Branch& branch : statement.branches) {
    line_ = branch.line;
    if (branch.condition == nullptr || evaluate(*branch.condition, scope).truthy()) {
      return execute(branch.body, scope, out);
    }
  }
  return Flow::kNext;
}

Evaluator::Flow Evaluator::execute_loop(const Statement& statement, Scope* scope, Value items, int64_t depth,
                                        TextBuilder& out) {
  Loop* loop = heap_.make<Loop>(*this, statement, scope, iterate(heap_, items), depth);
  Scope* inner = open_scope(scope);
  bool completed_any = false;
  for (Value item = loop->advance(heap_); item.present(); item = loop->advance(heap_)) {
    // Nothing set in one pass is seen by the next.
    for (Scope::Variable* variable = inner->first; variable != nullptr; variable = variable->next) {
      variable->value = {};
    }
    line_ = statement.line;
    set_variable(kLoopName, Value::object(loop), inner);
    assign(*statement.target, item, inner);
    const Flow flow = execute(statement.body, inner, out);
    if (flow == Flow::kBreak) break;
    // Jinja runs `else` unless some pass reached the end of the body.
    completed_any |= flow == Flow::kNext;
  }
  if (completed_any || statement.otherwise.empty()) return Flow::kNext;
  return execute(statement.otherwise, open_scope(scope), out);
}

Evaluator::Flow Evaluator::execute_capture(const Statement& statement, Scope* scope, TextBuilder& out) {
  TextBuilder captured(heap_);
  Scope* inner = open_scope(scope);
  if (const Flow flow = execute(statement.body, inner, captured); flow != Flow::kNext) return flow;
  line_ = statement.line;
  Value text = captured.finish();
  if (statement.value != nullptr) text = evaluate(*statement.value, inner, text);
  if (statement.target != nullptr) {
    assign(*statement.target, text, scope);
  } else {
    write_str(out, text);
  }
  return Flow::kNext;
}

Evaluator::Flow Evaluator::execute_with(const Statement& statement, Scope* scope, TextBuilder& out) {
  Scope* inner = open_scope(scope);
  for (const Binding& binding : statement.bindings)
    assign(*binding.target, evaluate(*binding.value, scope), inner);
  return execute(statement.body, inner, out);
}

Value Evaluator::make_macro(const Statement& statement, Scope* scope) {
  return Value::object(heap_.make<Macro>(*this, statement, scope));
}

void Evaluator::assign(const Expr& target, Value value, Scope* scope) {
  if (target.kind == ExprKind::kVariable) return set_variable(target.variable, value, scope);
  if (target.kind == ExprKind::kAttribute) {
    const Value owner = look_up(*target.operands[0], scope);
    auto* names = object_as<Namespace>(owner);
    if (names == nullptr) owner.mismatch("a namespace to set an attribute on");
    return names->set(heap_, Value::string(target.name), value);
  }
  const Items items = iterate(heap_, value);
  if (items.size() != target.operands.size()) {
    reject("cannot unpack {} values into {} names", items.size(), target.operands.size());
  }
  heap_.spend(items.size());
  for (size_t i = 0; i < items.size(); ++i) assign(*target.operands[i], items[i], scope);
}

void Evaluator::set_variable(NameId name, Value value, Scope* scope) {
  if (scope == nullptr) {
    top_level_[name] = value;
    return;
  }
  size_t searched = 0;
  Scope::Variable* variable = scope->first;
  for (; variable != nullptr && variable->name != name; variable = variable->next) ++searched;
  heap_.spend(searched / 8);
  if (variable != nullptr) {
    variable->value = value;
  } else {
    scope->first = heap_.make<Scope::Variable>(name, value, scope->first);
  }
}

}  // namespace onset::jinja
