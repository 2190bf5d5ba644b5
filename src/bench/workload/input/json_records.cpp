// JSONL, a JSON array, or an object around one array. Records are found by matching brackets and parsed one
// at a time, so memory follows the largest record and not the file.
#include <simdjson.h>

#include <algorithm>
#include <charconv>

#include "base/error.h"
#include "bench/workload/input/record_format.h"

namespace onset::bench {
namespace {

constexpr size_t kNever = std::string_view::npos;
constexpr int kMaxRecordDepth = 128;

// Skips white space, comments, Markdown fences, and the byte order marks of joined files.
size_t skip_filler(std::string_view text, size_t at) {
  while (at < text.size()) {
    const std::string_view rest = text.substr(at);
    if (rest.starts_with('#') || rest.starts_with("//") || rest.starts_with("```")) {
      at = end_of_line(text, at);
    } else if (rest.starts_with("/*")) {
      at = std::min(text.find("*/", at + 2), text.size() - 2) + 2;
    } else if (rest.starts_with("\xEF\xBB\xBF")) {
      at += 3;
    } else if (std::string_view(" \t\r\n").find(rest.front()) != kNever) {
      ++at;
    } else {
      break;
    }
  }
  return at;
}

size_t end_of_string(std::string_view text, size_t opening) {
  for (size_t at = text.find('"', opening + 1); at != kNever; at = text.find('"', at + 1)) {
    const size_t backslashes = at - 1 - text.find_last_not_of('\\', at - 1);
    if (backslashes % 2 == 0) return at + 1;
  }
  return kNever;
}

size_t end_of_value(std::string_view text, size_t at) {
  if (at >= text.size()) return kNever;
  if (text[at] == '"') return end_of_string(text, at);
  if (text[at] != '{' && text[at] != '[') return std::min(text.find_first_of(",]}\r\n", at + 1), text.size());
  for (size_t depth = 0; at < text.size();) {
    const char c = text[at];
    if (c == '"') {
      at = end_of_string(text, at);
    } else if (c == '/' || c == '#') {
      at = std::max(skip_filler(text, at), at + 1);
    } else {
      ++at;
      if (c == '{' || c == '[') ++depth;
      if ((c == '}' || c == ']') && --depth == 0) return at;
    }
  }
  return kNever;
}

// Where the array starts, if the whole file is one object that holds one array and is not itself a record.
std::optional<size_t> enclosed_array(std::string_view text, size_t at, const std::vector<Column>& required) {
  if (!text.substr(at).starts_with('{')) return std::nullopt;
  std::vector<size_t> arrays;
  do {
    const size_t key_begin = skip_filler(text, at + 1);
    const size_t key_end = end_of_value(text, key_begin);
    const size_t colon = skip_filler(text, key_end);
    if (colon >= text.size() || text[colon] != ':') return std::nullopt;
    const std::string key = normal_key(text.substr(key_begin, key_end - key_begin));
    if (required.back().matches(key)) return std::nullopt;
    const size_t value = skip_filler(text, colon + 1);
    if (text.substr(value).starts_with('[')) arrays.push_back(value);
    at = skip_filler(text, end_of_value(text, value));
  } while (at < text.size() && text[at] == ',');
  if (at >= text.size() || skip_filler(text, at + 1) != text.size() || arrays.size() != 1)
    return std::nullopt;
  return arrays.front();
}

// The UTF-16 unit that a \u escape at the start of `text` stands for, or 0.
unsigned escaped_unit(std::string_view text) {
  unsigned unit = 0;
  if (text.size() >= 6 && text.starts_with("\\u"))
    std::from_chars(text.data() + 2, text.data() + 6, unit, 16);
  return unit;
}

// Python writes half a surrogate pair where text was cut inside an emoji. It becomes U+FFFD.
void append_repaired_string(std::string_view text, std::string& out) {
  while (!text.empty()) {
    const unsigned unit = escaped_unit(text);
    const bool is_pair = (unit & 0xFC00) == 0xD800 && (escaped_unit(text.substr(6)) & 0xFC00) == 0xDC00;
    const bool is_half = !is_pair && (unit & 0xF800) == 0xD800;
    const size_t size = std::min<size_t>(is_pair ? 12 : is_half ? 6 : text[0] == '\\' ? 2 : 1, text.size());
    out += is_half ? "\\ufffd" : text[0] == '\t' ? "\\t" : text.substr(0, size);
    text.remove_prefix(size);
  }
}

// Strict JSON from what Python and people write: comments, trailing commas, NaN, and tabs inside strings.
std::string repaired_json(std::string_view text) {
  std::string out;
  for (size_t at = 0; at < text.size();) {
    size_t end = skip_filler(text, at);
    if (end > at) {
      out += ' ';
    } else if (text[at] == '"') {
      end = std::min(end_of_string(text, at), text.size());
      append_repaired_string(text.substr(at, end - at), out);
    } else if (text.substr(at).starts_with("NaN")) {
      end = at + 3;
      out += "null";
    } else {
      end = at + 1;
      const std::string_view next = text[at] == ',' ? text.substr(skip_filler(text, end), 1) : "";
      if (next != "}" && next != "]") out += text[at];
    }
    at = end;
  }
  return out;
}

Value to_value(simdjson::dom::element element) {
  Value value;
  if (simdjson::dom::object object; element.get(object) == simdjson::SUCCESS) {
    value.kind = Value::Kind::kObject;
    for (const simdjson::dom::key_value_pair member : object) {
      Value& item = value.items.emplace_back(to_value(member.value));
      item.name = member.key;
      item.key = normal_key(member.key);
    }
  } else if (simdjson::dom::array array; element.get(array) == simdjson::SUCCESS) {
    value.kind = Value::Kind::kList;
    for (const simdjson::dom::element item : array) value.items.push_back(to_value(item));
  } else if (std::string_view text; element.get(text) == simdjson::SUCCESS) {
    value.kind = Value::Kind::kText;
    value.text = text;
  } else if (element.get(value.number) == simdjson::SUCCESS) {
    value.kind = Value::Kind::kNumber;
    value.text = element.is_int64()    ? fmt::format("{}", element.get_int64().value_unsafe())
                 : element.is_uint64() ? fmt::format("{}", element.get_uint64().value_unsafe())
                                       : fmt::format("{}", value.number);
  } else if (bool truth = false; element.get(truth) == simdjson::SUCCESS) {
    value.kind = Value::Kind::kText;
    value.text = truth ? "true" : "false";
  }
  return value;
}

class JsonRecords final : public RecordFormat {
 public:
  JsonRecords(const TextFile& file, const std::vector<Column>& required)
      : file_(file), text_(file.text()), at_(skip_filler(text_, 0)) {
    if (const std::optional<size_t> array = enclosed_array(text_, at_, required)) {
      at_ = *array;
      text_ = text_.substr(0, end_of_value(text_, at_));
    }
    if (parser_.allocate(4096, kMaxRecordDepth) != simdjson::SUCCESS) throw std::bad_alloc();
  }

  std::optional<Place> next() override {
    for (; (at_ = skip_filler(text_, at_)) < text_.size(); ++at_) {
      if (text_[at_] == (in_array_ ? ']' : '[')) {
        in_array_ = !in_array_;
      } else if (text_[at_] != ',') {
        const Place place{at_, end_of_value(text_, at_)};
        if (place.end == kNever) {
          file_.fail_at(at_, "the record that starts here never ends; close its quotes and brackets");
        }
        at_ = place.end;
        return place;
      }
    }
    if (in_array_) file_.fail_at(text_.size() - 1, "the file ends inside its array; it may be cut short");
    return std::nullopt;
  }

  Value parse(Place place) override {
    const std::string_view text = text_.substr(place.begin, place.end - place.begin);
    simdjson::dom::element element;
    if (parser_.parse(text.data(), text.size()).get(element) == simdjson::SUCCESS) return to_value(element);
    file_.require_utf8(place.begin, place.end);
    const std::string repaired = repaired_json(text);
    const simdjson::error_code error = parser_.parse(repaired.data(), repaired.size()).get(element);
    if (error == simdjson::SUCCESS) return to_value(element);
    if (error == simdjson::DEPTH_ERROR) {
      file_.fail_at(place.begin,
                    fmt::format("the record is nested {} levels deep or more; flatten it", kMaxRecordDepth));
    }
    file_.fail_at(place.begin,
                  fmt::format("the record {} is not valid JSON; check its double quotes, commas, "
                              "escapes and numbers",
                              excerpt(text)));
  }

 private:
  const TextFile& file_;
  std::string_view text_;
  size_t at_;
  bool in_array_ = false;
  simdjson::dom::parser parser_;
};

}  // namespace

bool holds_json(const TextFile& file) {
  const std::string_view text = file.text();
  const size_t first = skip_filler(text, 0);
  if (first == text.size() || (text[first] != '{' && text[first] != '[')) {
    return file.extension().find("json") != kNever;
  }
  // A table's title may open with a bracket too.
  const std::string_view second = text.substr(skip_filler(text, first + 1), 1);
  return second == "\"" || second == "{" || second == "]" || file.extension().find("json") != kNever;
}

std::unique_ptr<RecordFormat> json_records(const TextFile& file, const std::vector<Column>& required) {
  return std::make_unique<JsonRecords>(file, required);
}

}  // namespace onset::bench
