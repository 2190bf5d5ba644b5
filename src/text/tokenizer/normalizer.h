#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "text/tokenizer/setting.h"

namespace onset::tokenizer {

// Rewrites text before it is split. Any thread may use it.
class Normalizer {
 public:
  explicit Normalizer(const Setting& normalizer);

  // The result is a view of `text` or of `storage`.
  std::string_view apply(std::string_view text, std::string& storage) const;

 private:
  std::vector<std::function<std::string(std::string_view)>> steps_;
};

}  // namespace onset::tokenizer
