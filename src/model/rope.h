#pragma once

#include <vector>

#include "model/config.h"

namespace onset {

// Radians per position for each pair of a head's channels, with the config's scaling. Throws Failure.
std::vector<float> rope_frequencies(const Config& config, int head_dim);

}  // namespace onset
