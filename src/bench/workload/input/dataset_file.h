#pragma once

#include <functional>
#include <limits>

#include "bench/workload/input/record_format.h"

namespace onset::bench {

// The records of a JSON, JSONL or CSV file, told apart by content. Failures are thrown.
class DatasetFile {
 public:
  // Every record should have the `required` columns.
  DatasetFile(const std::filesystem::path& path, const std::vector<Column>& required);

  // Visits the first `limit` records and returns their places. What `visit` throws gains the record's line.
  std::vector<Place> scan(const std::function<void(const Value&)>& visit,
                          size_t limit = std::numeric_limits<size_t>::max());
  Value read(Place place);
  const TextFile& source() const { return file_; }

 private:
  TextFile file_;
  std::unique_ptr<RecordFormat> format_;
  size_t resident_bytes_ = 0;
};

}  // namespace onset::bench
