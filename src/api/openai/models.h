#pragma once

#include "api/route.h"

namespace onset::api::openai {

// Throws unless the body's `model` is absent or the one served.
void check_model(const Post& post);

}  // namespace onset::api::openai
