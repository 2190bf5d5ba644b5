#include "text/tokenizer/normalizer.h"

#include "text/tokenizer/pattern.h"
#include "text/tokenizer/unicode.h"

namespace onset::tokenizer {

Normalizer::Normalizer(const Setting& normalizer) {
  for (const Setting& step : normalizer.steps("normalizers")) {
    const std::string_view type = step["type"].text();
    if (type == "NFC" || type == "NFD" || type == "NFKC" || type == "NFKD") {
      const NormalForm form{.compose = type.ends_with('C'), .compatibility = type.starts_with("NFK")};
      steps_.emplace_back([form](std::string_view text) { return to_normal_form(text, form); });
    } else if (type == "Prepend") {
      steps_.emplace_back([prefix = std::string(step["prepend"].text())](std::string_view text) {
        return text.empty() ? std::string() : std::string(prefix).append(text);
      });
    } else if (type == "Replace") {
      const std::shared_ptr<const Pattern> pattern = Pattern::from_setting(step["pattern"]);
      steps_.emplace_back([pattern, content = std::string(step["content"].text())](std::string_view text) {
        return pattern->replace_all(text, content);
      });
    } else {
      step["type"].unsupported("NFC, NFD, NFKC, NFKD, Prepend and Replace are");
    }
  }
}

std::string_view Normalizer::apply(std::string_view text, std::string& storage) const {
  for (const auto& step : steps_) {
    storage = step(text);
    text = storage;
  }
  return text;
}

}  // namespace onset::tokenizer
