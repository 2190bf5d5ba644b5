// Include this in headers: the full JSON library is slow to compile.
#pragma once

#include <nlohmann/json_fwd.hpp>

namespace onset {

// Objects keep their keys' order, which chat templates depend on.
using Json = nlohmann::ordered_json;

}  // namespace onset
