#include "jinja/operators.h"

#include <algorithm>
#include <cmath>
#include <compare>

#include "jinja/format.h"
#include "jinja/print.h"
#include "jinja/strings.h"

namespace onset::jinja {
namespace {

[[noreturn]] void wrong_operands(std::string_view verb, Value left, Value right) {
  left.require_defined();
  right.require_defined();
  reject("cannot {} values of type '{}' and '{}'", verb, left.type_name(), right.type_name());
}

[[noreturn]] void integer_overflow() { reject("an integer is beyond the limit of 64 bits"); }

// Wide enough to hold every integer and every float exactly.
long double exact_number(Value value) {
  if (value.is(Kind::kFloat)) return value.as_double();
  if (value.flavor() == Flavor::kUnsigned) return static_cast<uint64_t>(value.bits());
  return value.bits();
}

bool is_list_or_tuple(Value value) { return value.is(Kind::kList) || value.is(Kind::kTuple); }

std::partial_ordering order_of(Heap& heap, Value left, Value right) {
  const Heap::Level level(heap);
  if (left.is_number() && right.is_number()) return exact_number(left) <=> exact_number(right);
  if (left.is(Kind::kString) && right.is(Kind::kString)) {
    heap.spend_bytes(std::min(left.text().size(), right.text().size()));
    return left.text() <=> right.text();
  }
  if (left.kind() != right.kind() || !is_list_or_tuple(left)) wrong_operands("order", left, right);
  const Items a = left.items();
  const Items b = right.items();
  for (size_t i = 0; i < std::min(a.size(), b.size()); ++i) {
    heap.spend(1);
    if (!equal(heap, a[i], b[i])) return order_of(heap, a[i], b[i]);
  }
  return a.size() <=> b.size();
}

bool has_member(Heap& heap, Value container, Value member) {
  if (container.is(Kind::kString)) return find_text(heap, container.text(), member.as_string()) != kNotFound;
  if (container.is(Kind::kDict)) return container.as_dict().find(heap, member).present();
  for (const Value item : iterate(heap, container)) {
    heap.spend(1);
    if (equal(heap, item, member)) return true;
  }
  return false;
}

Value join_strings(Heap& heap, std::string_view left, std::string_view right, Flavor flavor) {
  if (left.empty() || right.empty()) return Value::string(left.empty() ? right : left, flavor);
  heap.check_text_size(left.size() + right.size());
  const void* joined = heap.join(std::as_bytes(std::span(left)), std::as_bytes(std::span(right)));
  return Value::string({static_cast<const char*>(joined), left.size() + right.size()}, flavor);
}

Value add_sequences(Heap& heap, Value left, Value right) {
  if (left.is(Kind::kString) && right.is(Kind::kString)) {
    if (!left.is_markup() && !right.is_markup()) {
      return join_strings(heap, left.text(), right.text(), Flavor::kPlain);
    }
    return join_strings(heap, escape_html(heap, left).text(), escape_html(heap, right).text(),
                        Flavor::kMarkup);
  }
  if (left.kind() != right.kind() || !is_list_or_tuple(left)) wrong_operands("add", left, right);
  const void* joined = heap.join(std::as_bytes(left.items()), std::as_bytes(right.items()));
  return Value::sequence(left.kind(),
                         {static_cast<const Value*>(joined), left.items().size() + right.items().size()});
}

Value repeat_sequence(Heap& heap, Value sequence, Value count) {
  if (!count.is_integral() || !(sequence.is(Kind::kString) || is_list_or_tuple(sequence))) {
    wrong_operands("multiply", sequence, count);
  }
  if (sequence.is(Kind::kString)) {
    TextBuilder out(heap);
    out.repeat(sequence.text(), count.as_int());
    return out.finish(sequence.flavor());
  }
  ListBuilder out(heap);
  for (int64_t i = 0; i < count.as_int() && sequence.truthy(); ++i) {
    for (const Value item : sequence.items()) out.add(item);
  }
  return sequence.is(Kind::kList) ? out.list() : out.tuple();
}

int64_t integer_power(int64_t base, int64_t exponent) {
  int64_t result = 1;
  for (; exponent > 0; exponent /= 2) {
    if (exponent % 2 == 1 && __builtin_mul_overflow(result, base, &result)) integer_overflow();
    if (exponent > 1 && __builtin_mul_overflow(base, base, &base)) integer_overflow();
  }
  return result;
}

int64_t integer_arithmetic(Operator op, int64_t left, int64_t right) {
  const __int128 a = left;
  const __int128 b = right;
  __int128 result = 0;
  switch (op) {
    case Operator::kAdd: result = a + b; break;
    case Operator::kSubtract: result = a - b; break;
    case Operator::kMultiply: result = a * b; break;
    case Operator::kPower: return integer_power(left, right);
    default: {
      // Python rounds a quotient down, where C++ rounds it towards zero.
      const __int128 quotient = a / b - (a % b != 0 && (a < 0) != (b < 0));
      result = op == Operator::kFloorDivide ? quotient : a - quotient * b;
    }
  }
  if (result < INT64_MIN || result > INT64_MAX) integer_overflow();
  return static_cast<int64_t>(result);
}

double float_arithmetic(Operator op, double left, double right) {
  switch (op) {
    case Operator::kAdd: return left + right;
    case Operator::kSubtract: return left - right;
    case Operator::kMultiply: return left * right;
    case Operator::kDivide: return left / right;
    case Operator::kPower: {
      const double power = std::pow(left, right);
      if (!std::isfinite(power) && std::isfinite(left) && std::isfinite(right)) {
        reject("{} to the power of {} is not a finite real number", left, right);
      }
      return power;
    }
    default: break;
  }
  double remainder = std::fmod(left, right);
  if (remainder != 0 && (remainder < 0) != (right < 0)) remainder += right;
  if (op == Operator::kModulo) return std::copysign(remainder, right);
  return std::copysign(std::round((left - remainder) / right), left / right);
}

Value arithmetic(Heap& heap, Operator op, Value left, Value right) {
  if (!left.is_number() || !right.is_number()) {
    if (op == Operator::kAdd) return add_sequences(heap, left, right);
    if (op == Operator::kMultiply) {
      return left.is_number() ? repeat_sequence(heap, right, left) : repeat_sequence(heap, left, right);
    }
    if (op == Operator::kModulo && left.is(Kind::kString)) return percent_format(heap, left, right);
    wrong_operands("do arithmetic on", left, right);
  }
  const bool divides = op == Operator::kDivide || op == Operator::kFloorDivide || op == Operator::kModulo;
  if (divides && !right.truthy()) reject("division by zero");
  const bool gives_fraction = op == Operator::kDivide || (op == Operator::kPower && right.as_double() < 0);
  if (left.is_integral() && right.is_integral() && !gives_fraction) {
    return Value::integer(integer_arithmetic(op, left.as_int(), right.as_int()));
  }
  return Value::real(float_arithmetic(op, left.as_double(), right.as_double()));
}

bool equal_containers(Heap& heap, Value left, Value right) {
  const Heap::Level level(heap);
  const size_t size = length_of(heap, left);
  if (size != length_of(heap, right)) return false;
  if (left.same_as(right)) return true;
  for (size_t i = 0; i < size; ++i) {
    heap.spend(1);
    if (left.is(Kind::kDict)) {
      const Entry& entry = left.as_dict().entries()[i];
      if (!equal(heap, entry.value, right.as_dict().find(heap, entry.key))) return false;
    } else if (left.is(Kind::kView) ? !has_member(heap, right, left.items()[i])
                                    : !equal(heap, left.items()[i], right.items()[i])) {
      return false;
    }
  }
  return true;
}

}  // namespace

Value apply_operator(Heap& heap, Operator op, Value left, Value right) {
  switch (op) {
    case Operator::kConcatenate:
      return join_strings(heap, to_str(heap, left).text(), to_str(heap, right).text(), Flavor::kPlain);
    case Operator::kEqual: return Value::boolean(equal(heap, left, right));
    case Operator::kNotEqual: return Value::boolean(!equal(heap, left, right));
    case Operator::kLess: return Value::boolean(std::is_lt(order_of(heap, left, right)));
    case Operator::kLessEqual: return Value::boolean(std::is_lteq(order_of(heap, left, right)));
    case Operator::kGreater: return Value::boolean(std::is_gt(order_of(heap, left, right)));
    case Operator::kGreaterEqual: return Value::boolean(std::is_gteq(order_of(heap, left, right)));
    case Operator::kIn: return Value::boolean(has_member(heap, right, left));
    case Operator::kNotIn: return Value::boolean(!has_member(heap, right, left));
    default: return arithmetic(heap, op, left, right);
  }
}

Value negate(Value value) {
  if (value.is_integral()) return Value::integer(integer_arithmetic(Operator::kSubtract, 0, value.as_int()));
  return Value::real(-value.as_double());
}

bool equal(Heap& heap, Value left, Value right) {
  if (left.is(Kind::kString) && right.is(Kind::kString)) {
    if (left.text().size() != right.text().size()) return false;
    heap.spend_bytes(left.text().size());
    return left.text() == right.text();
  }
  if (left.is_number() && right.is_number()) return exact_number(left) == exact_number(right);
  if (left.kind() != right.kind()) return false;
  if (left.has_items() || left.is(Kind::kDict)) return equal_containers(heap, left, right);
  return left.object() == right.object();
}

bool less(Heap& heap, Value left, Value right) { return std::is_lt(order_of(heap, left, right)); }

// A merge sort of our own: NaN makes the order inconsistent, which the library's sorts do not allow.
void sort_by_key(Heap& heap, std::span<Entry> entries, bool descending) {
  if (entries.size() < 2) return;
  const size_t middle = entries.size() / 2;
  sort_by_key(heap, entries.first(middle), descending);
  sort_by_key(heap, entries.subspan(middle), descending);
  const std::vector<Entry> front(entries.begin(), entries.begin() + static_cast<ptrdiff_t>(middle));
  for (size_t i = 0, j = middle, out = 0; i < middle; ++out) {
    const bool overtakes = j < entries.size() && (descending ? less(heap, front[i].key, entries[j].key)
                                                             : less(heap, entries[j].key, front[i].key));
    entries[out] = overtakes ? entries[j++] : front[i++];
  }
}

int64_t truncate_to_int(double value) {
  if (!(value >= -0x1p63 && value < 0x1p63)) integer_overflow();
  return static_cast<int64_t>(value);
}

}  // namespace onset::jinja
