#include "text/tokenizer/utf8_assembler.h"

#include "text/tokenizer/unicode.h"

namespace onset::tokenizer {
namespace {

constexpr std::string_view kReplacementCharacter = "\xEF\xBF\xBD";

}  // namespace

void Utf8Assembler::push(std::string_view bytes, std::string& out) {
  for (const char byte : bytes) {
    const auto value = static_cast<unsigned char>(byte);
    if (!unfinished_.empty() && continues(value)) {
      unfinished_ += byte;
      if (unfinished_.size() == character_size(unfinished_[0])) {
        out += unfinished_;
        unfinished_.clear();
      }
      continue;
    }
    flush(out);
    if (value < 0x80) {
      out += byte;
    } else if (value >= 0xC2 && value <= 0xF4) {
      unfinished_ += byte;
    } else {
      out += kReplacementCharacter;
    }
  }
}

void Utf8Assembler::flush(std::string& out) {
  if (unfinished_.empty()) return;
  const size_t count = broken_ == BrokenCharacter::kReplacementPerByte ? unfinished_.size() : 1;
  for (size_t i = 0; i < count; ++i) out += kReplacementCharacter;
  unfinished_.clear();
}

bool Utf8Assembler::continues(unsigned char byte) const {
  if (!is_continuation(static_cast<char>(byte))) return false;
  if (unfinished_.size() > 1) return true;
  // The second byte rules out overlong forms, surrogates and codes past U+10FFFF.
  switch (static_cast<unsigned char>(unfinished_[0])) {
    case 0xE0: return byte >= 0xA0;
    case 0xED: return byte < 0xA0;
    case 0xF0: return byte >= 0x90;
    case 0xF4: return byte < 0x90;
    default: return true;
  }
}

}  // namespace onset::tokenizer
