// Jinja's global functions, and the two that `transformers` adds.
#include <ctime>

#include "jinja/builtin.h"
#include "jinja/print.h"

namespace onset::jinja {
namespace {

Value global_range(const Call& call) {
  const bool has_start = call.optional(1).present();
  const __int128 start = has_start ? call.integer(0, 0) : 0;
  const __int128 stop = call.required(has_start).as_int();
  const __int128 step = call.integer(2, 1);
  if (step == 0) reject("a range's step cannot be zero");
  const __int128 count = (stop - start + step + (step > 0 ? -1 : 1)) / step;
  if (count > kMaxRange) reject("a range is longer than the limit of {} items", kMaxRange);
  const std::span<Value> items = call.heap.array<Value>(count > 0 ? static_cast<size_t>(count) : 0);
  for (size_t i = 0; i < items.size(); ++i) items[i] = Value::integer(static_cast<int64_t>(start + step * i));
  return Value::sequence(Kind::kRange, items);
}

Value global_dict(const Call& call) {
  Heap& heap = call.heap;
  if (call.arguments.positional.size() > 1)
    reject("'{}' takes at most 1 argument by position", call.builtin.name);
  const Value source = call.optional(0, Value::list({}));
  source.require_defined();
  const Items pairs = source.is(Kind::kDict) ? pairs_of(heap, source.as_dict()) : iterate(heap, source);
  Dict* dict = heap.make<Dict>(heap, pairs.size() + call.arguments.named.size());
  for (const Value item : pairs) {
    const Items pair = iterate(heap, item);
    if (pair.size() != 2) reject("'{}' needs pairs of a key and a value", call.builtin.name);
    dict->set(heap, pair[0], pair[1]);
  }
  for (const Entry& entry : call.arguments.named) dict->set(heap, entry.key, entry.value);
  return Value::dict(dict);
}

Value global_namespace(const Call& call) {
  auto* names = call.heap.make<Namespace>(call.heap);
  const Dict& members = global_dict(call).as_dict();
  for (const Entry& entry : members.entries()) names->set(call.heap, entry.key, entry.value);
  return Value::object(names);
}

class Joiner final : public Object {
 public:
  explicit Joiner(Value separator) : separator_(separator) {}
  std::string_view type_name() const override { return "Joiner"; }
  bool callable() const override { return true; }
  Value call(Heap& /*heap*/, const Arguments& /*arguments*/) override {
    return std::exchange(used_, true) ? separator_ : Value::string("");
  }

 private:
  Value separator_;
  bool used_ = false;
};

Value global_joiner(const Call& call) {
  return Value::object(call.heap.make<Joiner>(call.optional(0, Value::string(", "))));
}

class Cycler final : public Object {
 public:
  explicit Cycler(Items items) : items_(items) {}
  std::string_view type_name() const override { return "Cycler"; }
  Value attribute(Heap& heap, std::string_view name) override {
    static constexpr Builtin kNext = {"next", "", next};
    static constexpr Builtin kReset = {"reset", "", reset};
    if (name == "current") return items_[position_];
    if (name != "next" && name != "reset") return {};
    return bind_builtin(heap, name == "next" ? kNext : kReset, Value::object(this));
  }

 private:
  static Value next(const Call& call) {
    Cycler& self = *object_as<Cycler>(call.self);
    return self.items_[std::exchange(self.position_, (self.position_ + 1) % self.items_.size())];
  }
  static Value reset(const Call& call) {
    object_as<Cycler>(call.self)->position_ = 0;
    return Value::none();
  }

  Items items_;
  size_t position_ = 0;
};

Value global_cycler(const Call& call) {
  call.required(0);
  return Value::object(call.heap.make<Cycler>(copy_items(call.heap, call.arguments.positional)));
}

Value global_raise_exception(const Call& call) { reject("{}", to_str(call.heap, call.required(0)).text()); }

Value global_strftime_now(const Call& call) {
  timespec now{};
  clock_gettime(CLOCK_REALTIME, &now);
  std::tm local{};
  localtime_r(&now.tv_sec, &local);

  // Python adds microseconds, and has no zone for a local time.
  const std::string_view wanted = call.required(0).as_string();
  call.heap.spend(wanted.size() + 32);
  std::string pattern;
  for (size_t i = 0; i < wanted.size(); ++i) {
    const std::string_view piece = wanted.substr(i, wanted[i] == '%' ? 2 : 1);
    i += piece.size() - 1;
    if (piece == "%f") {
      pattern += fmt::format("{:06}", now.tv_nsec / 1000);
    } else if (piece != "%z" && piece != "%Z") {
      pattern += piece;
    }
  }
  const std::span<char> text = call.heap.array<char>(16 * pattern.size() + 64);
  const size_t size = std::strftime(text.data(), text.size(), pattern.c_str(), &local);
  call.heap.check_text_size(size);
  return Value::string({text.data(), size});
}

constexpr Builtin kGlobalFunctions[] = {
    {"range", "start stop step", global_range},
    {"dict", "*", global_dict},
    {"namespace", "*", global_namespace},
    {"joiner", "sep", global_joiner},
    {"cycler", "*", global_cycler},
    {"raise_exception", "message", global_raise_exception},
    {"strftime_now", "format", global_strftime_now},
};

}  // namespace

Builtins global_functions() { return kGlobalFunctions; }

}  // namespace onset::jinja
