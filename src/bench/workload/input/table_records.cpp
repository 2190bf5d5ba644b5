// CSV and its relatives. The header row decides the separator.
#include <algorithm>

#include "base/error.h"
#include "bench/workload/input/record_format.h"

namespace onset::bench {
namespace {

constexpr int kMaxTitleLines = 100;
constexpr size_t kMaxHeaderBytes = 1 << 20;
constexpr char kNoSeparator = '\n';  // A table of one column, whose cells may hold bare commas.

struct TableRow {
  std::vector<std::string> cells;
  size_t end = 0;
  std::string_view problem;
};

// Reads from the opening quote to just after the closing one. Line breaks become LF.
bool read_quoted_cell(std::string_view text, size_t& at, std::string& cell) {
  for (++at; at < text.size(); ++at) {
    const bool doubled = text.substr(at).starts_with("\"\"");
    if (text[at] == '"' && !doubled) {
      ++at;
      return true;
    }
    if (doubled || text.substr(at).starts_with("\r\n")) ++at;
    cell += text[at] == '\r' ? '\n' : text[at];
  }
  return false;
}

TableRow read_table_row(std::string_view text, size_t at, char separator) {
  TableRow row;
  for (;; ++at) {
    std::string& cell = row.cells.emplace_back();
    while (at < text.size() && text[at] != separator && (text[at] == ' ' || text[at] == '\t')) ++at;
    const bool quoted = text.substr(at).starts_with('"');
    if (quoted && !read_quoted_cell(text, at, cell)) row.problem = "a quote opens here and never closes";
    const size_t begin = at;
    while (at < text.size() && text[at] != separator && text[at] != '\n' && text[at] != '\r') ++at;
    const std::string_view bare = trimmed(text.substr(begin, at - begin));
    if (!quoted) cell = bare;
    if (quoted && !bare.empty()) row.problem = "text follows a closing quote";
    if (at == text.size() || text[at] == '\n' || text[at] == '\r') break;
  }
  row.end = start_of_next_line(text, at);
  return row;
}

std::vector<std::string> keys_of(const TableRow& row) {
  std::vector<std::string> keys(row.cells.size());
  std::transform(row.cells.begin(), row.cells.end(), keys.begin(), normal_key);
  return keys;
}

bool names_all(const std::vector<std::string>& keys, const std::vector<Column>& required) {
  return std::all_of(required.begin(), required.end(), [&](const Column& column) {
    return std::any_of(keys.begin(), keys.end(), [&](const std::string& key) { return column.matches(key); });
  });
}

class TableRecords final : public RecordFormat {
 public:
  TableRecords(const TextFile& file, const std::vector<Column>& required) : file_(file), text_(file.text()) {
    if (find_header(required)) return;
    std::string labels;
    for (const Column& column : required) labels += (labels.empty() ? "" : ", ") + column.label;
    const std::string_view start = trimmed(text_);
    fail(ErrorCode::kInvalid,
         "{} is not JSON, and none of its first {} lines is a header with {} (it starts with {}); add one, "
         "or check --dataset-name",
         file.name(), kMaxTitleLines, labels, excerpt(start.substr(0, end_of_line(start, 0))));
  }

  std::optional<Place> next() override {
    while (at_ < text_.size()) {
      const TableRow row = read_table_row(text_, at_, separator_);
      const Place place{at_, row.end};
      at_ = row.end;
      if (!holds_data(row, place)) continue;
      if (!row.problem.empty()) {
        file_.fail_at(
            place.begin,
            fmt::format("{}; put quotes around the whole field, and double those in it", row.problem));
      }
      return place;
    }
    return std::nullopt;
  }

  Value parse(Place place) override {
    file_.require_utf8(place.begin, place.end);
    TableRow row = read_table_row(text_, place.begin, separator_);
    while (row.cells.size() > keys_.size() && row.cells.back().empty()) row.cells.pop_back();
    if (row.cells.size() > keys_.size()) {
      file_.fail_at(place.begin, fmt::format("the row has {} fields and the header has {}; put quotes around "
                                             "a field that holds {}",
                                             row.cells.size(), keys_.size(), excerpt({&separator_, 1})));
    }
    Value record;
    record.kind = Value::Kind::kObject;
    for (size_t i = 0; i < row.cells.size(); ++i) {
      record.items.push_back({Value::Kind::kText, names_[i], keys_[i], std::move(row.cells[i]), 0, {}});
    }
    return record;
  }

 private:
  bool find_header(const std::vector<Column>& required) {
    for (int line = 0; line < kMaxTitleLines && at_ < text_.size(); ++line) {
      const std::string_view candidate = text_.substr(at_, end_of_line(text_, at_) - at_);
      at_ = start_of_next_line(text_, at_);
      if (candidate.size() > kMaxHeaderBytes) continue;
      for (const char separator : {kNoSeparator, ',', ';', '\t', '|'}) {
        // Keys lose their punctuation, so a separator that the line lacks could seem to fit it.
        if (separator == kNoSeparator ? candidate.find_first_of(",;\t|") != std::string_view::npos
                                      : candidate.find(separator) == std::string_view::npos) {
          continue;
        }
        TableRow header = read_table_row(candidate, 0, separator);
        std::vector<std::string> keys = keys_of(header);
        if (names_all(keys, required) && keys.size() > keys_.size()) {
          names_ = std::move(header.cells);
          keys_ = std::move(keys);
          separator_ = separator;
        }
      }
      if (!keys_.empty()) return true;
    }
    return false;
  }

  // Not so an empty row, a Markdown fence, a closing row of totals, or the header again, as in joined files.
  bool holds_data(const TableRow& row, Place place) const {
    const auto is_blank = [](const std::string& cell) { return trimmed(cell).empty(); };
    if (std::all_of(row.cells.begin(), row.cells.end(), is_blank)) return !row.problem.empty();
    if (trimmed(text_.substr(place.begin, place.end - place.begin)) == "```") return false;
    if (keys_.size() == 1 || place.end - place.begin > kMaxHeaderBytes) return true;
    std::vector<std::string> keys = keys_of(row);
    if (keys.front() == "total" && text_.find_first_not_of(" \t\r\n,;", place.end) == std::string_view::npos)
      return false;
    if (keys.front().starts_with("\xEF\xBB\xBF")) keys.front().erase(0, 3);
    return keys != keys_;
  }

  const TextFile& file_;
  std::string_view text_;
  size_t at_ = 0;
  char separator_ = kNoSeparator;
  std::vector<std::string> names_;
  std::vector<std::string> keys_;
};

}  // namespace

std::unique_ptr<RecordFormat> table_records(const TextFile& file, const std::vector<Column>& required) {
  return std::make_unique<TableRecords>(file, required);
}

}  // namespace onset::bench
