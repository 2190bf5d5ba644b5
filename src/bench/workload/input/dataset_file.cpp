#include "bench/workload/input/dataset_file.h"

#include "base/error.h"

namespace onset::bench {

DatasetFile::DatasetFile(const std::filesystem::path& path, const std::vector<Column>& required)
    : file_(path),
      format_(holds_json(file_) ? json_records(file_, required) : table_records(file_, required)) {}

std::vector<Place> DatasetFile::scan(const std::function<void(const Value&)>& visit, size_t limit) {
  std::vector<Place> places;
  while (places.size() < limit) {
    const std::optional<Place> place = format_->next();
    if (!place) break;
    const Value record = read(*place);
    try {
      visit(record);
    } catch (const Failure& failure) {
      file_.fail_at(place->begin, failure.what());
    }
    places.push_back(*place);
  }
  if (places.empty()) fail(ErrorCode::kInvalid, "{} holds no records; check --dataset-path", file_.name());
  return places;
}

Value DatasetFile::read(Place place) {
  // The system maps a record's neighbours with it, so a scattered read costs more than its size.
  constexpr size_t kNeighbourBytes = 64 << 10;
  constexpr size_t kMaxResidentBytes = 32 << 20;
  resident_bytes_ += place.end - place.begin + kNeighbourBytes;
  if (resident_bytes_ > kMaxResidentBytes) {
    file_.release_pages();
    resident_bytes_ = 0;
  }
  return format_->parse(place);
}

}  // namespace onset::bench
