// The machine and build, for bug reports and result files. It holds no secret, path, host name or user name.
#pragma once

#include <filesystem>
#include <string>

#include "base/json_fwd.h"

namespace onset::bench {

// `root` is where /proc, /sys and /etc are found.
Json environment_json(const std::filesystem::path& root = "/");

// The record above, in lines for a terminal.
std::string environment_text(const Json& environment);

}  // namespace onset::bench
