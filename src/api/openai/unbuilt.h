#pragma once

#include "api/fields.h"

namespace onset::api::openai {

// Throws if the body asks for a feature of OpenAI's or vLLM's that is not built, since ignoring it would give
// an answer that only looks right. A value that asks for nothing, such as "tools": [], passes.
void refuse_unbuilt(const Fields& body);

}  // namespace onset::api::openai
