#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <vector>

#include "bench/workload/input/text_file.h"
#include "bench/workload/input/value.h"

namespace onset::bench {

// A record's bytes in its file.
struct Place {
  size_t begin = 0;
  size_t end = 0;
};

// Cuts a file into records. It borrows the file. Failures are thrown, and name the line.
class RecordFormat {
 public:
  virtual ~RecordFormat() = default;
  virtual std::optional<Place> next() = 0;
  virtual Value parse(Place place) = 0;
};

// `required` tells a record from what surrounds the records, such as a title or an enclosing object.
bool holds_json(const TextFile& file);
std::unique_ptr<RecordFormat> json_records(const TextFile& file, const std::vector<Column>& required);
std::unique_ptr<RecordFormat> table_records(const TextFile& file, const std::vector<Column>& required);

}  // namespace onset::bench
