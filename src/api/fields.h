// Typed reading of a request's JSON. A wrong value throws a Failure that names the field.
#pragma once

#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "base/json_fwd.h"
#include "contract/token.h"

namespace onset::api {

inline constexpr int kMaxInt = std::numeric_limits<int>::max();

template <class... Args>
[[noreturn]] void reject(std::string_view field, fmt::format_string<Args...> format, Args&&... args) {
  throw Failure(
      make_error(ErrorCode::kInvalid, format, std::forward<Args>(args)...).in_field(std::string(field)));
}

[[noreturn]] void reject_type(std::string_view field, std::string_view expected, const Json& value);
[[noreturn]] void reject_unbuilt(std::string_view field, std::string_view feature);

// A client's text, quoted and cut short for a message.
std::string quote(std::string_view text);

// Null and absent are the same. The object must outlive this view, and the views it gives.
class Fields {
 public:
  // `path` names the object in errors. It is empty for the body itself.
  explicit Fields(const Json& object, std::string path = {});

  std::string name_of(std::string_view key) const;
  const Json* find(std::string_view key) const;
  const Json& required(std::string_view key) const;

  bool flag(std::string_view key, bool fallback) const;
  float number(std::string_view key, float fallback) const;
  std::optional<int> integer(std::string_view key, int low, int high = kMaxInt) const;
  // Any signed or unsigned 64-bit integer.
  std::optional<uint64_t> bits(std::string_view key) const;
  std::optional<std::string_view> text(std::string_view key) const;
  std::string_view required_text(std::string_view key) const;
  std::optional<Fields> object(std::string_view key) const;

 private:
  const Json& object_;
  std::string path_;
};

std::vector<TokenId> read_token_ids(const Json& list, std::string_view field, int vocab_size);

}  // namespace onset::api
