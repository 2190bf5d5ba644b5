#include "jinja/access.h"
#include "jinja/evaluator.h"

namespace onset::jinja {

// This recurses, so each case with locals is a function of its own, which keeps the frame small.
Value Evaluator::evaluate(const Expr& expr, Scope* scope, Value block_text) {
  const Heap::Level level(heap_);
  switch (expr.kind) {
    case ExprKind::kConstant: return expr.constant;
    case ExprKind::kVariable: return look_up(expr, scope);
    case ExprKind::kList:
    case ExprKind::kTuple:
    case ExprKind::kDict: return evaluate_collection(expr, scope);
    case ExprKind::kAttribute:
    case ExprKind::kItem:
    case ExprKind::kSlice: return evaluate_access(expr, scope);
    case ExprKind::kCall: return evaluate_call(expr, scope, {});
    case ExprKind::kBuiltin: return evaluate_builtin(expr, scope, block_text);
    case ExprKind::kChain: return evaluate_chain(expr, scope);
    case ExprKind::kNegative:
    case ExprKind::kPositive:
    case ExprKind::kBinary: return evaluate_operator(expr, scope);
    default: return evaluate_logic(expr, scope);
  }
}

Value Evaluator::look_up(const Expr& variable, const Scope* scope) {
  size_t searched = 0;
  Value found;
  for (; scope != nullptr && !found.present(); scope = scope->parent, ++searched) {
    const Scope::Variable* entry = scope->first;
    for (; entry != nullptr && entry->name != variable.variable; entry = entry->next) ++searched;
    if (entry != nullptr) found = entry->value;
  }
  heap_.spend(searched / 16);
  if (!found.present()) found = top_level_[variable.variable];
  return found.present() ? found : Value::undefined(variable.name);
}

Value Evaluator::evaluate_collection(const Expr& expr, Scope* scope) {
  if (expr.kind == ExprKind::kDict) {
    Dict* dict = heap_.make<Dict>(heap_, expr.operands.size() / 2);
    for (size_t i = 0; i < expr.operands.size(); i += 2) {
      const Value key = evaluate(*expr.operands[i], scope);
      dict->set(heap_, key, evaluate(*expr.operands[i + 1], scope));
    }
    return Value::dict(dict);
  }
  const std::span<Value> items = heap_.array<Value>(expr.operands.size());
  for (size_t i = 0; i < items.size(); ++i) items[i] = evaluate(*expr.operands[i], scope);
  return expr.kind == ExprKind::kList ? Value::list(items) : Value::tuple(items);
}

Value Evaluator::evaluate_access(const Expr& expr, Scope* scope) {
  std::array<Value, 4> parts;
  for (size_t i = 0; i < expr.operands.size(); ++i) {
    if (expr.operands[i] != nullptr) parts[i] = evaluate(*expr.operands[i], scope);
  }
  if (expr.kind == ExprKind::kAttribute) return get_attribute(heap_, parts[0], expr.name);
  if (expr.kind == ExprKind::kItem) return get_item(heap_, parts[0], parts[1]);
  return get_slice(heap_, parts[0], parts[1], parts[2], parts[3]);
}

Value Evaluator::evaluate_operator(const Expr& expr, Scope* scope) {
  const Value first = evaluate(*expr.operands[0], scope);
  if (expr.kind == ExprKind::kNegative) return negate(first);
  if (expr.kind == ExprKind::kPositive) return negate(negate(first));
  return apply_operator(heap_, expr.op, first, evaluate(*expr.operands[1], scope));
}

Value Evaluator::evaluate_logic(const Expr& expr, Scope* scope) {
  const Value first = evaluate(*expr.operands[0], scope);
  if (expr.kind == ExprKind::kNot) return Value::boolean(!first.truthy());
  if (expr.kind == ExprKind::kConditional) {
    const Expr* chosen = expr.operands[first.truthy() ? 1 : 2];
    return chosen != nullptr ? evaluate(*chosen, scope) : Value::undefined("else");
  }
  const bool settled = first.truthy() == (expr.kind == ExprKind::kOr);
  return settled ? first : evaluate(*expr.operands[1], scope);
}

Value Evaluator::evaluate_chain(const Expr& expr, Scope* scope) {
  Value left = evaluate(*expr.operands[0], scope);
  for (const Expr* link : std::span(expr.operands).subspan(1)) {
    const Value right = evaluate(*link->operands[0], scope);
    if (!apply_operator(heap_, link->op, left, right).truthy()) return Value::boolean(false);
    left = right;
  }
  return Value::boolean(true);
}

Value Evaluator::evaluate_call(const Expr& expr, Scope* scope, Value caller) {
  const Value function = evaluate(*expr.operands[0], scope);
  ArgumentList arguments = evaluate_arguments(expr, scope);
  if (caller.present()) arguments.named.push_back({Value::string("caller"), caller});
  if (function.object() == nullptr) function.mismatch("something to call");
  const int calling_line = line_;
  const Value result = function.object()->call(heap_, {arguments.positional, arguments.named});
  line_ = calling_line;
  return result;
}

Value Evaluator::evaluate_builtin(const Expr& expr, Scope* scope, Value block_text) {
  if (expr.builtin == nullptr) reject("there is no filter or test named '{}'", expr.name);
  const Value input =
      expr.operands[0] != nullptr ? evaluate(*expr.operands[0], scope, block_text) : block_text;
  const ArgumentList arguments = evaluate_arguments(expr, scope);
  return call_builtin(heap_, *expr.builtin, input, {arguments.positional, arguments.named});
}

Evaluator::ArgumentList Evaluator::evaluate_arguments(const Expr& call, Scope* scope) {
  ArgumentList arguments;
  heap_.charge((call.operands.size() - 1) * sizeof(Value));
  for (const Expr* argument : std::span(call.operands).subspan(1)) {
    if (argument->kind == ExprKind::kNamed) {
      arguments.named.push_back({Value::string(argument->name), evaluate(*argument->operands[0], scope)});
    } else if (argument->kind == ExprKind::kSpread) {
      const Items items = iterate(heap_, evaluate(*argument->operands[0], scope));
      heap_.charge(items.size_bytes());
      arguments.positional.insert(arguments.positional.end(), items.begin(), items.end());
    } else if (argument->kind == ExprKind::kSpreadNamed) {
      const auto entries = evaluate(*argument->operands[0], scope).as_dict().entries();
      heap_.charge(entries.size_bytes());
      for (const Entry& entry : entries)
        arguments.named.push_back({Value::string(entry.key.as_string()), entry.value});
    } else {
      arguments.positional.push_back(evaluate(*argument, scope));
    }
  }
  return arguments;
}

}  // namespace onset::jinja
