#include "text/tokenizer/post_processor.h"

namespace onset::tokenizer {
namespace {

SpecialFrame read_template(const Setting& step, TokenId vocabulary_size) {
  SpecialFrame frame;
  int texts = 0;
  for (const Setting& item : step["single"].items()) {
    if (item["Sequence"]) {
      ++texts;
      continue;
    }
    const Setting ids = step["special_tokens"][item["SpecialToken"]["id"].text()]["ids"];
    if (!ids) ids.invalid("is missing");
    for (const Setting& id : ids.items()) {
      if (id.count() >= vocabulary_size) id.invalid("is outside the vocabulary");
      (texts == 0 ? frame.before : frame.after).push_back(id.count());
    }
  }
  if (texts != 1) step["single"].unsupported("it must hold the text once");
  return frame;
}

}  // namespace

SpecialFrame read_post_processor(const Setting& post_processor, TokenId vocabulary_size) {
  SpecialFrame frame;
  bool has_template = false;
  for (const Setting& step : post_processor.steps("processors")) {
    const std::string_view type = step["type"].text();
    if (type == "ByteLevel") continue;  // It only moves offsets.
    if (type != "TemplateProcessing" || has_template) {
      step["type"].unsupported("ByteLevel and one TemplateProcessing are");
    }
    frame = read_template(step, vocabulary_size);
    has_template = true;
  }
  return frame;
}

}  // namespace onset::tokenizer
