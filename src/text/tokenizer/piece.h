#pragma once

#include <functional>
#include <string_view>

namespace onset::tokenizer {

// A part of the text on its way to the model.
struct Piece {
  std::string_view text;
  bool starts_input = false;

  Piece slice(size_t begin, size_t end) const {
    return {text.substr(begin, end - begin), starts_input && begin == 0};
  }
};

// Takes pieces in order. None is empty, and each lives only for the call.
using OnPiece = std::function<void(const Piece&)>;

}  // namespace onset::tokenizer
