// What may follow `is`.
#include "jinja/builtin.h"
#include "jinja/operators.h"
#include "jinja/print.h"
#include "jinja/strings.h"

namespace onset::jinja {
namespace {

template <Kind kKind>
Value test_kind(const Call& call) {
  return Value::boolean(call.self.is(kKind));
}

template <Operator kOperator>
Value test_relation(const Call& call) {
  return apply_operator(call.heap, kOperator, call.self, call.required(0));
}

template <LetterCase kCase>
Value test_case(const Call& call) {
  return Value::boolean(is_all_in_case(call.heap, to_str(call.heap, call.self).text(), kCase));
}

template <const Builtin* (*kFind)(std::string_view)>
Value test_known(const Call& call) {
  return Value::boolean(call.self.is(Kind::kString) && kFind(call.self.text()) != nullptr);
}

Value leaves_remainder(const Call& call, Value divisor, int64_t remainder) {
  const Value left = apply_operator(call.heap, Operator::kModulo, call.self, divisor);
  return Value::boolean(equal(call.heap, left, Value::integer(remainder)));
}

// Jinja asks for a length and a subscript, which dicts and undefined values have too.
Value test_sequence(const Call& call) {
  const Value value = call.self;
  return Value::boolean(value.is_indexed() || value.is(Kind::kString) || value.is(Kind::kDict) ||
                        value.is(Kind::kUndefined));
}

Value test_callable(const Call& call) {
  const Object* object = call.self.object();
  return Value::boolean(object != nullptr ? object->callable() : call.self.is(Kind::kUndefined));
}

Value is_same(const Call& call, Value other) { return Value::boolean(call.self.same_as(other)); }

constexpr Builtin kValueTests[] = {
    {"defined", "", [](const Call& call) { return Value::boolean(!call.self.is(Kind::kUndefined)); }},
    {"undefined", "", test_kind<Kind::kUndefined>},
    {"none", "", test_kind<Kind::kNone>},
    {"boolean", "", test_kind<Kind::kBool>},
    {"integer", "", test_kind<Kind::kInt>},
    {"float", "", test_kind<Kind::kFloat>},
    {"string", "", test_kind<Kind::kString>},
    {"mapping", "", test_kind<Kind::kDict>},
    {"number", "", [](const Call& call) { return Value::boolean(call.self.is_number()); }},
    {"iterable", "", [](const Call& call) { return Value::boolean(is_iterable(call.self)); }},
    {"escaped", "", [](const Call& call) { return Value::boolean(call.self.is_markup()); }},
    {"sequence", "", test_sequence},
    {"callable", "", test_callable},
    {"true", "", [](const Call& call) { return is_same(call, Value::boolean(true)); }},
    {"false", "", [](const Call& call) { return is_same(call, Value::boolean(false)); }},
    {"sameas", "other", [](const Call& call) { return is_same(call, call.required(0)); }},
    {"even", "", [](const Call& call) { return leaves_remainder(call, Value::integer(2), 0); }},
    {"odd", "", [](const Call& call) { return leaves_remainder(call, Value::integer(2), 1); }},
    {"divisibleby", "num", [](const Call& call) { return leaves_remainder(call, call.required(0), 0); }},
    {"lower", "", test_case<LetterCase::kLower>},
    {"upper", "", test_case<LetterCase::kUpper>},
    {"filter", "", test_known<find_filter>},
    {"test", "", test_known<find_test>},
    {"in", "seq", test_relation<Operator::kIn>},
    {"==", "other", test_relation<Operator::kEqual>},
    {"eq", "other", test_relation<Operator::kEqual>},
    {"equalto", "other", test_relation<Operator::kEqual>},
    {"!=", "other", test_relation<Operator::kNotEqual>},
    {"ne", "other", test_relation<Operator::kNotEqual>},
    {"<", "other", test_relation<Operator::kLess>},
    {"lt", "other", test_relation<Operator::kLess>},
    {"lessthan", "other", test_relation<Operator::kLess>},
    {"<=", "other", test_relation<Operator::kLessEqual>},
    {"le", "other", test_relation<Operator::kLessEqual>},
    {">", "other", test_relation<Operator::kGreater>},
    {"gt", "other", test_relation<Operator::kGreater>},
    {"greaterthan", "other", test_relation<Operator::kGreater>},
    {">=", "other", test_relation<Operator::kGreaterEqual>},
    {"ge", "other", test_relation<Operator::kGreaterEqual>},
};

}  // namespace

Builtins value_tests() { return kValueTests; }

}  // namespace onset::jinja
