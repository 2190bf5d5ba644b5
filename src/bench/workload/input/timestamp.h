// A trace's times, as programs and spreadsheets spell them.
#pragma once

#include <optional>

#include "bench/workload/input/value.h"

namespace onset::bench {

struct Timestamp {
  enum class Form { kNumber, kTimeOfDay, kLocalDate, kZonedDate };

  Form form = Form::kNumber;
  // Since 1970 or midnight, or in a number's own unit. 01/02/2024 has two readings, and 13/02/2024 only one.
  std::optional<double> month_first;
  std::optional<double> day_first;
  double fraction_s = 0;  // Apart, because a double cannot hold a date to the nanosecond.
};

// Throws Failure if `value` is no time.
Timestamp as_timestamp(const Value& value);

}  // namespace onset::bench
