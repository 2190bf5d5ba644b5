#include "model/rope.h"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace onset {
namespace {

// Long waves are slowed by `factor`, short ones are kept, and those between are blended.
float llama3_frequency(const Config& rope, int trained_length, float frequency) {
  const double factor = rope.positive("factor");
  const double low = rope.positive("low_freq_factor");
  const double high = rope.positive("high_freq_factor");
  const double turns = rope.count("original_max_position_embeddings", trained_length) * double{frequency} /
                       (2 * std::numbers::pi);
  const double kept = turns >= high ? 1 : turns <= low ? 0 : (turns - low) / (high - low);
  return static_cast<float>(frequency * (kept + (1 - kept) / factor));
}

}  // namespace

std::vector<float> rope_frequencies(const Config& config, int head_dim) {
  // Older configs spell it rope_scaling, with rope_theta beside it.
  const std::optional<Config> section =
      config.section(config.has("rope_scaling") ? "rope_scaling" : "rope_parameters");
  const Config& rope = section ? *section : config;
  if (head_dim % 2 != 0) config.reject("head_dim", "an even number");
  if (rope.has("full_attention")) config.unsupported("rope_parameters", "one RoPE setting for all layers");
  for (const Config* place : {&config, &rope}) {
    if (place->number("partial_rotary_factor", 1) != 1) place->unsupported("partial_rotary_factor", "1");
  }

  const auto theta = static_cast<float>(rope.positive("rope_theta", config.positive("rope_theta", 10000)));
  const char* type_key = rope.has("rope_type") ? "rope_type" : "type";
  const std::string type = section ? rope.text(type_key, "default") : "default";
  std::vector<float> frequencies(head_dim / 2);
  for (size_t i = 0; i < frequencies.size(); ++i) {
    float& frequency = frequencies[i];
    frequency = 1 / std::pow(theta, static_cast<float>(2 * i) / static_cast<float>(head_dim));
    if (type == "linear") {
      frequency /= static_cast<float>(rope.positive("factor"));
    } else if (type == "llama3") {
      frequency = llama3_frequency(rope, config.count("max_position_embeddings"), frequency);
    } else if (type != "default") {
      rope.unsupported(type_key, "default, linear or llama3 RoPE");
    }
  }
  return frequencies;
}

}  // namespace onset
