#pragma once

#include <string>
#include <string_view>

namespace onset::tokenizer {

// What the start of a character becomes if the rest never comes.
enum class BrokenCharacter { kOneReplacement, kReplacementPerByte };

// Turns bytes that arrive in any portions into valid UTF-8, with U+FFFD for what is broken.
class Utf8Assembler {
 public:
  explicit Utf8Assembler(BrokenCharacter broken) : broken_(broken) {}

  void push(std::string_view bytes, std::string& out);
  // Gives up on an unfinished character.
  void flush(std::string& out);

 private:
  bool continues(unsigned char byte) const;

  BrokenCharacter broken_;
  std::string unfinished_;
};

}  // namespace onset::tokenizer
