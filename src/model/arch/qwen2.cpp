// Llama with biases on queries, keys and values.
#include <algorithm>

#include "model/arch/architectures.h"

namespace onset {

int qwen_max_positions(const Config& config) {
  const int positions = config.count("max_position_embeddings", 32768);
  // Within the window, sliding attention is full attention.
  if (!config.flag("use_sliding_window", false)) return positions;
  return std::min(positions, config.count("sliding_window", 4096));
}

Decoder load_qwen2(const Config& config, const LayerLoader& loader) {
  LlamaVariant variant;
  variant.qkv_bias = true;
  variant.max_positions = qwen_max_positions(config);
  return load_llama_variant(config, loader, variant);
}

}  // namespace onset
