#include "text/tokenizer/setting.h"

#include "base/json.h"
#include "base/log.h"
#include "text/tokenizer/unicode.h"

namespace onset::tokenizer {
namespace {

// Each step of a pre-tokenizer calls the next, so this also bounds the stack.
constexpr size_t kMaxSteps = 64;

}  // namespace

Setting::Setting(const Json* value, std::string file, std::string place)
    : value_(value != nullptr && !value->is_null() ? value : nullptr),
      file_(std::move(file)),
      place_(std::move(place)) {}

bool Setting::is_text() const { return value_ != nullptr && value_->is_string(); }
bool Setting::is_object() const { return value_ != nullptr && value_->is_object(); }
bool Setting::is_zero() const {
  return value_ != nullptr && value_->is_number() && value_->get<double>() == 0;
}

Setting Setting::operator[](std::string_view key) const {
  if (value_ != nullptr && !is_object()) invalid("must be an object");
  return {value_ != nullptr ? find_member(*value_, key) : nullptr, file_,
          fmt::format("{}{}{}", place_, place_.empty() ? "" : ".", excerpt(key))};
}

std::vector<Setting> Setting::items() const {
  std::vector<Setting> items;
  if (value_ == nullptr) return items;
  if (!value_->is_structured()) invalid("must be a list");
  for (auto item = value_->begin(); item != value_->end(); ++item) {
    const std::string label = is_object() ? excerpt(item.key()) : std::to_string(items.size());
    items.push_back({&*item, file_, fmt::format("{}[{}]", place_, label)});
    if (is_object()) items.back().key_ = item.key();
  }
  return items;
}

std::vector<Setting> Setting::steps(std::string_view list_key) const {
  if (value_ == nullptr) return {};
  if ((*this)["type"].text() != "Sequence") return {*this};
  const Setting list = (*this)[list_key];
  if (!list) list.invalid("is missing");
  std::vector<Setting> steps;
  for (const Setting& item : list.items()) {
    for (Setting& step : item.steps(list_key)) steps.push_back(std::move(step));
    if (steps.size() > kMaxSteps) invalid(fmt::format("has more than the limit of {} steps", kMaxSteps));
  }
  return steps;
}

std::string_view Setting::text() const {
  if (!is_text()) invalid("must be a string");
  return value_->get_ref<const std::string&>();
}

std::string_view Setting::character() const {
  const std::string_view value = text();
  if (value.empty() || character_size(value[0]) != value.size()) invalid("must be one character");
  return value;
}

int32_t Setting::count() const {
  if (value_ == nullptr || !value_->is_number_unsigned() || value_->get<uint64_t>() > INT32_MAX) {
    invalid(fmt::format("must be a whole number from 0 to {}", INT32_MAX));
  }
  return value_->get<int32_t>();
}

bool Setting::flag(bool if_absent) const {
  if (value_ == nullptr) return if_absent;
  if (!value_->is_boolean()) invalid("must be true or false");
  return value_->get<bool>();
}

void Setting::invalid(std::string_view problem) const {
  fail(ErrorCode::kInvalid, "{}: {} {}; repair the file or download it again", file_, place_, problem);
}

void Setting::unsupported(std::string_view supported) const {
  fail(ErrorCode::kUnsupported, "{}: {} {} is not supported ({}); name another tokenizer with --tokenizer",
       file_, place_, value_ != nullptr ? excerpt(to_text(*value_)) : "null", supported);
}

std::string excerpt(std::string_view text) {
  size_t size = 80;
  if (text.size() <= size) return log::printable(text);
  while (size > 0 && is_continuation(text[size])) --size;
  return log::printable(text.substr(0, size)) + "...";
}

}  // namespace onset::tokenizer
