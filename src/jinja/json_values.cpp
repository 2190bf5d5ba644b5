#include "jinja/json_values.h"

#include <algorithm>
#include <cmath>

#include "base/json.h"
#include "jinja/operators.h"
#include "jinja/print.h"
#include "jinja/unicode.h"

namespace onset::jinja {
namespace {

class JsonWriter {
 public:
  JsonWriter(TextBuilder& out, const JsonStyle& style) : out_(out), style_(style) {}

  void write(Value value, int depth) {
    const Heap::Level level(out_.heap());
    if (value.is(Kind::kString)) {
      write_string(value.text());
    } else if (value.is(Kind::kList) || value.is(Kind::kTuple)) {
      write_array(value.items(), depth);
    } else if (value.is(Kind::kDict)) {
      write_object(value.as_dict(), depth);
    } else {
      write_literal(value);
    }
  }

 private:
  void write_literal(Value value) {
    if (value.is(Kind::kNone)) {
      out_ << "null";
    } else if (value.is(Kind::kBool)) {
      out_ << (value.truthy() ? "true" : "false");
    } else if (!value.is_number()) {
      value.mismatch("a value that JSON can hold");
    } else if (const double number = value.as_double(); !std::isfinite(number)) {
      out_ << (std::isnan(number) ? "NaN" : number > 0 ? "Infinity" : "-Infinity");
    } else {
      write_repr(out_, value);
    }
  }

  void write_string(std::string_view text) {
    out_.heap().spend(text.size() / 8);
    const auto needs_escape = [this](unsigned char byte) {
      return byte < ' ' || byte == '"' || byte == '\\' || (style_.ensure_ascii && byte > '~');
    };
    out_ << '"';
    while (!text.empty()) {
      const size_t plain = std::find_if(text.begin(), text.end(), needs_escape) - text.begin();
      out_ << text.substr(0, plain);
      text.remove_prefix(plain);
      if (!text.empty()) write_escape(decode_character(take_character(text)));
    }
    out_ << '"';
  }

  void write_escape(int32_t code) {
    out_.heap().spend(1);
    constexpr std::string_view kCharacters = "\"\\\n\r\t\b\f";
    constexpr std::string_view kLetters = "\"\\nrtbf";
    if (const size_t i = code < 0x80 ? kCharacters.find(static_cast<char>(code)) : kCharacters.npos;
        i != kCharacters.npos) {
      out_ << '\\' << kLetters[i];
    } else if (code < 0x10000) {
      out_ << fmt::format("\\u{:04x}", code);
    } else {
      out_ << fmt::format("\\u{:04x}\\u{:04x}", 0xD800 + ((code - 0x10000) >> 10), 0xDC00 + (code & 0x3FF));
    }
  }

  void write_array(Items items, int depth) {
    out_ << '[';
    for (size_t i = 0; i < items.size(); ++i) {
      start_member(i, depth + 1);
      write(items[i], depth + 1);
    }
    if (!items.empty()) start_line(depth);
    out_ << ']';
  }

  void write_object(const Dict& dict, int depth) {
    Heap& heap = out_.heap();
    std::span<const Entry> entries = dict.entries();
    if (style_.sort_keys) {
      const std::span<Entry> sorted = heap.array<Entry>(entries.size());
      std::copy(entries.begin(), entries.end(), sorted.begin());
      sort_by_key(heap, sorted, false);
      entries = sorted;
    }
    out_ << '{';
    for (size_t i = 0; i < entries.size(); ++i) {
      start_member(i, depth + 1);
      if (entries[i].key.is(Kind::kString)) {
        write_string(entries[i].key.text());
      } else {
        out_ << '"';
        write_literal(entries[i].key);
        out_ << '"';
      }
      out_ << style_.key_separator;
      write(entries[i].value, depth + 1);
    }
    if (!entries.empty()) start_line(depth);
    out_ << '}';
  }

  void start_member(size_t index, int depth) {
    if (index > 0) out_ << style_.item_separator;
    start_line(depth);
  }

  void start_line(int depth) {
    if (style_.indent) (out_ << '\n').repeat(*style_.indent, depth);
  }

  TextBuilder& out_;
  const JsonStyle& style_;
};

}  // namespace

Value from_json(Heap& heap, const Json& json) {
  const Heap::Level level(heap);
  if (const auto* text = json.get_ptr<const Json::string_t*>()) {
    heap.check_text_size(text->size());
    return Value::string(*text);
  }
  if (const auto* members = json.get_ptr<const Json::object_t*>()) {
    Dict* dict = heap.make<Dict>(heap, members->size());
    for (const auto& [key, member] : *members) dict->set(heap, Value::string(key), from_json(heap, member));
    return Value::dict(dict);
  }
  if (const auto* elements = json.get_ptr<const Json::array_t*>()) {
    const std::span<Value> items = heap.array<Value>(elements->size());
    for (size_t i = 0; i < items.size(); ++i) items[i] = from_json(heap, (*elements)[i]);
    return Value::list(items);
  }
  if (json.is_number_integer()) {
    const auto bits = json.get<int64_t>();
    return Value::integer(bits, json.is_number_unsigned() && bits < 0 ? Flavor::kUnsigned : Flavor::kPlain);
  }
  if (json.is_number_float()) return Value::real(json.get<double>());
  return json.is_boolean() ? Value::boolean(json.get<bool>()) : Value::none();
}

Value to_json_text(Heap& heap, Value value, const JsonStyle& style) {
  TextBuilder out(heap);
  JsonWriter(out, style).write(value, 0);
  return out.finish();
}

}  // namespace onset::jinja
