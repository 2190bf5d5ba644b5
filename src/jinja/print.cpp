#include "jinja/print.h"

#include <cmath>

#include "jinja/unicode.h"

namespace onset::jinja {
namespace {

void write_quoted(TextBuilder& out, std::string_view text) {
  out.heap().spend(text.size() / 2);
  const bool prefers_double = text.find('\'') != text.npos && text.find('"') == text.npos;
  const char quote = prefers_double ? '"' : '\'';
  out << quote;
  while (!text.empty()) {
    const std::string_view character = take_character(text);
    const int32_t code = decode_character(character);
    if (code == quote || code == '\\') {
      out << '\\' << character;
    } else if (is_printable(code)) {
      out << character;
    } else if (code == '\n' || code == '\r' || code == '\t') {
      out << (code == '\n' ? "\\n" : code == '\r' ? "\\r" : "\\t");
    } else if (code < 0x100) {
      out << fmt::format("\\x{:02x}", code);
    } else {
      out << (code < 0x10000 ? fmt::format("\\u{:04x}", code) : fmt::format("\\U{:08x}", code));
    }
  }
  out << quote;
}

void write_items(TextBuilder& out, Items items) {
  for (size_t i = 0; i < items.size(); ++i) write_repr(out << (i > 0 ? ", " : ""), items[i]);
}

void write_dict(TextBuilder& out, const Dict& dict) {
  out << '{';
  for (size_t i = 0; i < dict.entries().size(); ++i) {
    write_repr(out << (i > 0 ? ", " : ""), dict.entries()[i].key);
    write_repr(out << ": ", dict.entries()[i].value);
  }
  out << '}';
}

// A range keeps only its items, so this is the simplest range that has them.
void write_range(TextBuilder& out, Items items) {
  if (items.empty()) {
    out << "range(0, 0)";
    return;
  }
  const auto first = static_cast<__int128>(items.front().bits());
  const __int128 step = items.size() > 1 ? items[1].bits() - first : 1;
  out << fmt::format("range({}, {}", first, static_cast<__int128>(items.back().bits()) + (step > 0 ? 1 : -1));
  out << (step == 1 ? ")" : fmt::format(", {})", step));
}

void write_scalar(TextBuilder& out, Value value) {
  if (value.is(Kind::kBool)) {
    out << (value.truthy() ? "True" : "False");
  } else if (value.is(Kind::kFloat)) {
    out << float_repr(value.as_double());
  } else if (value.flavor() == Flavor::kUnsigned) {
    out << std::to_string(static_cast<uint64_t>(value.bits()));
  } else if (value.is(Kind::kInt)) {
    out << std::to_string(value.bits());
  } else {
    out << (value.is(Kind::kNone) ? "None" : "Undefined");
  }
}

}  // namespace

void write_str(TextBuilder& out, Value value) {
  if (value.is(Kind::kString)) {
    out << value.text();
  } else if (!value.is(Kind::kUndefined)) {
    write_repr(out, value);
  }
}

void write_repr(TextBuilder& out, Value value) {
  const Heap::Level level(out.heap());
  switch (value.kind()) {
    case Kind::kString:
      write_quoted(out << (value.is_markup() ? "Markup(" : ""), value.text());
      out << (value.is_markup() ? ")" : "");
      break;
    case Kind::kList:
      write_items(out << '[', value.items());
      out << ']';
      break;
    case Kind::kTuple:
      write_items(out << '(', value.items());
      out << (value.items().size() == 1 ? ",)" : ")");
      break;
    case Kind::kView:
      write_items(out << value.type_name() << "([", value.items());
      out << "])";
      break;
    case Kind::kRange: write_range(out, value.items()); break;
    case Kind::kDict: write_dict(out, value.as_dict()); break;
    case Kind::kObject:
      out << '<' << value.type_name();
      if (const auto* names = object_as<Namespace>(value)) write_repr(out << ' ', names->members());
      out << '>';
      break;
    default: write_scalar(out, value);
  }
}

Value to_str(Heap& heap, Value value) {
  if (value.is(Kind::kString)) return value;
  return value.is(Kind::kUndefined) ? Value::string("") : to_repr(heap, value);
}

Value to_repr(Heap& heap, Value value) {
  TextBuilder out(heap);
  write_repr(out, value);
  return out.finish();
}

Value escape_html(Heap& heap, Value value) {
  if (value.is_markup()) return value;
  const std::string_view text = to_str(heap, value).text();
  heap.spend(text.size() / 4);
  TextBuilder out(heap);
  for (const char byte : text) {
    switch (byte) {
      case '&': out << "&amp;"; break;
      case '<': out << "&lt;"; break;
      case '>': out << "&gt;"; break;
      case '"': out << "&#34;"; break;
      case '\'': out << "&#39;"; break;
      default: out << byte;
    }
  }
  return out.finish(Flavor::kMarkup);
}

std::string float_repr(double value) {
  if (std::isnan(value)) return "nan";
  // fmt changes to an exponent where Python does, but leaves the point off whole numbers.
  std::string text = fmt::format("{}", value);
  if (text.find_first_of(".ei") == std::string::npos) text += ".0";
  return text;
}

}  // namespace onset::jinja
