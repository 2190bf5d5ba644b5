// Causal attention over pages. Scores exist only for one tile of queries and one block of positions at a
// time. A query's sums run over channels and positions in order, and a masked position adds an exact zero, so
// its result does not depend on the other queries in its tile.
#pragma once

#include "backend/cpu/kernels/vector_math.h"

namespace onset::cpu {
namespace {

constexpr int kQueryTile = 6;
// Vectors of sums that each of `queries` queries can keep in registers.
constexpr int vectors_for(int queries) { return queries * 2 <= kTileRows ? 4 : 2; }

using Head = float[kMaxHeadDim];
using BlockScores = float[kQueryTile][kBlockTokens];

// write() stores a head, and returns the scale that read() leaves to its caller.
struct Int16Cache {
  static constexpr size_t kBytes = 2;
  static Floats read(const std::byte* in) { return to_floats(load_int16(in)); }
  static float write(const Head& head, int channels, std::byte* out) {
    return store_as_int16(head, channels, out);
  }
};

struct F32Cache {
  static constexpr size_t kBytes = 4;
  static Floats read(const std::byte* in) { return load(in); }
  static float write(const Head& head, int channels, std::byte* out) {
    __builtin_memcpy(out, head, channels * kBytes);
    return 1;
  }
};

// From a unit's keys to its values.
inline size_t values_offset(const AttentionArgs& args) { return (args.unit_bytes - sizeof(UnitScales)) / 2; }

inline std::byte* unit_at(const AttentionArgs& args, const AttentionTask& task, int position) {
  return args.layer + task.pages[position / kPageTokens] * args.page_bytes + task.kv_head * args.unit_bytes;
}

// Copies one head of a row of qkv, padded with zeros. The row's own padding makes the last load safe.
inline void copy_head(const AttentionArgs& args, int row, int head, Head& out) {
  const float* in = args.qkv + row * args.qkv_stride + head * args.head_dim;
  for (int c = 0; c < args.padded_dim; c += kLanes) {
    store(out + c, load<Ints>(in + c) & (lane_numbers() + c < args.head_dim));
  }
}

inline void position_head(const AttentionArgs& args, const NormWeights* norm, int row, Head& head) {
  if (norm != nullptr) {
    const RowMoments moments = moments_of(*norm, head);
    for (int c = 0; c < args.padded_dim; c += kLanes) store(head + c, normalized(*norm, moments, head, c));
  }
  if (args.rotations == nullptr) return;
  const int half = args.head_dim / 2;
  const float* cosines = args.rotations + row * args.head_dim;
  const float* sines = cosines + half;
  for (int c = 0; c < half; ++c) {
    const float first = head[c];
    const float second = head[c + half];
    head[c] = first * cosines[c] - second * sines[c];
    head[c + half] = second * cosines[c] + first * sines[c];
  }
}

template <class Cache>
inline void store_kv_as(const AttentionArgs& args, const AttentionTask& task) {
  Head key;
  Head value;
  copy_head(args, task.first_row, args.heads + task.kv_head, key);
  copy_head(args, task.first_row, args.heads + args.kv_heads + task.kv_head, value);
  position_head(args, args.key_norm, task.first_row, key);

  const int token = task.first_position % kPageTokens;
  std::byte* unit = unit_at(args, task, task.first_position);
  auto* scales = reinterpret_cast<UnitScales*>(unit);
  std::byte* keys = unit + sizeof(UnitScales);
  std::byte* values = keys + values_offset(args) + token * args.padded_dim * Cache::kBytes;
  std::byte stored_key[sizeof key];
  scales->keys[token] = Cache::write(key, args.padded_dim, stored_key);
  scales->values[token] = Cache::write(value, args.padded_dim, values);
  for (int c = 0; c < args.head_dim; ++c) {
    __builtin_memcpy(keys + (c * kPageTokens + token) * Cache::kBytes, stored_key + c * Cache::kBytes,
                     Cache::kBytes);
  }
}

inline void store_kv(const AttentionArgs& args, const AttentionTask& task) {
  if (args.kv_format == KvFormat::kInt16) return store_kv_as<Int16Cache>(args, task);
  store_kv_as<F32Cache>(args, task);
}

// The units of one block of positions. Entries past `length` repeat the last, so that whole vectors can be
// read.
struct BlockUnits {
  const std::byte* keys[kBlockTokens / kPageTokens + 4];
  float key_scales[kBlockTokens];
  float value_scales[kBlockTokens];
  int length;
};

inline void find_units(const AttentionArgs& args, const AttentionTask& task, int start, int end,
                       BlockUnits& block) {
  int offset = 0;
  for (const std::byte*& keys : block.keys) {
    const std::byte* unit = unit_at(args, task, lesser(start + offset, end - 1));
    keys = unit + sizeof(UnitScales);
    if (offset < kBlockTokens) {
      const auto* scales = reinterpret_cast<const UnitScales*>(unit);
      __builtin_memcpy(block.key_scales + offset, scales->keys, sizeof scales->keys);
      __builtin_memcpy(block.value_scales + offset, scales->values, sizeof scales->values);
    }
    offset += kPageTokens;
  }
}

// Pages are far apart, so the hardware cannot guess the next one. While it reads a unit's keys, this asks for
// that unit's values and the keys that come next.
template <class Cache, int kQueries>
[[gnu::noinline]] void score_block(const AttentionArgs& args, const BlockUnits& block, const Head* queries,
                                   BlockScores& scores) {
  constexpr int kVectors = vectors_for(kQueries);
  constexpr int kPages = kVectors * kLanes / kPageTokens;
  constexpr size_t kChannelBytes = kPageTokens * Cache::kBytes;
  const size_t to_values = values_offset(args);
  for (int start = 0; start < block.length; start += kVectors * kLanes) {
    const std::byte* const* units = block.keys + start / kPageTokens;
    Floats sums[kQueries][kVectors] = {};
#pragma GCC unroll 1
    for (size_t c = 0; c < static_cast<size_t>(args.head_dim); ++c) {
      Floats keys[kVectors];
      ONSET_UNROLL
      for (int v = 0; v < kVectors; ++v) {
        const int token = v * kLanes;
        keys[v] =
            Cache::read(units[token / kPageTokens] + c * kChannelBytes + token % kPageTokens * Cache::kBytes);
      }
      ONSET_UNROLL
      for (int page = 0; page < kPages; ++page) {
        __builtin_prefetch(units[page] + to_values + c * kChannelBytes, 0, 2);
        __builtin_prefetch(units[page + kPages] + c * kChannelBytes, 0, 2);
      }
      ONSET_UNROLL
      for (int q = 0; q < kQueries; ++q) {
        const Floats query = splat(queries[q][c]);
        ONSET_UNROLL
        for (int v = 0; v < kVectors; ++v) sums[q][v] = add_product(sums[q][v], keys[v], query);
      }
    }
    ONSET_UNROLL
    for (int q = 0; q < kQueries; ++q) {
      ONSET_UNROLL
      for (int v = 0; v < kVectors; ++v) {
        store(&scores[q][start + v * kLanes], sums[q][v] * load(block.key_scales + start + v * kLanes));
      }
    }
  }
}

// A query's softmax so far: its largest score, and the sum of exp(score - largest).
struct Softmax {
  float largest = -kInfinity;
  float total = 0;
};

// Turns the first `visible` scores into weights for the stored values, and the block's others into zeros.
inline Softmax weigh_scores(const BlockUnits& block, float* scores, int visible) {
  const int length = block.length;
  for (int t = visible / kLanes * kLanes; t < length; t += kLanes) {
    const Ints seen = lane_numbers() + t < visible;
    store(scores + t, (load<Ints>(scores + t) & seen) | (Ints(splat(-kInfinity)) & ~seen));
  }
  Floats tops = splat(-kInfinity);
  for (int t = 0; t < length; t += kLanes) tops = max(tops, load(scores + t));
  const float largest = max_of(tops);
  Floats totals{};
  for (int t = 0; t < length; t += kLanes) {
    const Floats weights = exp(load(scores + t) - largest);
    store(scores + t, weights * load(block.value_scales + t));
    totals += weights;
  }
  return {largest, sum_of(totals)};
}

template <class Cache, int kQueries, int kVectors>
[[gnu::noinline]] void mix_channels(const AttentionArgs& args, const BlockUnits& block,
                                    const BlockScores& weights, int channel, Head* out) {
  const size_t token_bytes = args.padded_dim * Cache::kBytes;
  Floats sums[kQueries][kVectors] = {};
  for (int start = 0; start < block.length; start += kPageTokens) {
    const std::byte* in = block.keys[start / kPageTokens] + values_offset(args) + channel * Cache::kBytes;
    const size_t end = lesser(start + kPageTokens, block.length);
#pragma GCC unroll 1
    for (size_t t = start; t < end; ++t, in += token_bytes) {
      Floats values[kVectors];
      ONSET_UNROLL
      for (int v = 0; v < kVectors; ++v) values[v] = Cache::read(in + v * kLanes * Cache::kBytes);
      ONSET_UNROLL
      for (int q = 0; q < kQueries; ++q) {
        const Floats weight = splat(weights[q][t]);
        ONSET_UNROLL
        for (int v = 0; v < kVectors; ++v) sums[q][v] = add_product(sums[q][v], values[v], weight);
      }
    }
  }
  ONSET_UNROLL
  for (int q = 0; q < kQueries; ++q) {
    ONSET_UNROLL
    for (int v = 0; v < kVectors; ++v) store(&out[q][channel + v * kLanes], sums[q][v]);
  }
}

template <class Cache, int kQueries>
inline void mix_values(const AttentionArgs& args, const BlockUnits& block, const BlockScores& weights,
                       Head* out) {
  constexpr int kWide = vectors_for(kQueries);
  int channel = 0;
  for (; channel + kWide * kLanes <= args.padded_dim; channel += kWide * kLanes) {
    mix_channels<Cache, kQueries, kWide>(args, block, weights, channel, out);
  }
  for (; channel < args.padded_dim; channel += kChannelPadding) {
    mix_channels<Cache, kQueries, kChannelPadding / kLanes>(args, block, weights, channel, out);
  }
}

inline void merge_block(int channels, Softmax part, const Head& part_sums, Softmax& whole, Head& sums) {
  const float largest = part.largest > whole.largest ? part.largest : whole.largest;
  const Floats kept = exp(splat(whole.largest - largest));
  const Floats added = exp(splat(part.largest - largest));
  for (int c = 0; c < channels; c += kLanes) {
    store(sums + c, fma(load(part_sums + c), added, load(sums + c) * kept));
  }
  whole = {largest, whole.total * kept[0] + part.total * added[0]};
}

// A tile of queries, with how many of the block's positions each may see. That may be none.
struct QueryTile {
  int count;
  int visible[kQueryTile];
  const Head* queries;
  Softmax* softmax;
  Head* sums;
};

template <class Cache, int kQueries = kQueryTile>
inline void attend_block(const AttentionArgs& args, const BlockUnits& block, const QueryTile& tile) {
  if constexpr (kQueries > 1) {
    if (tile.count < kQueries) return attend_block<Cache, kQueries - 1>(args, block, tile);
  }
  alignas(64) BlockScores scores;
  alignas(64) Head part_sums[kQueries];
  Softmax parts[kQueries];
  score_block<Cache, kQueries>(args, block, tile.queries, scores);
  for (int q = 0; q < kQueries; ++q) parts[q] = weigh_scores(block, scores[q], tile.visible[q]);
  mix_values<Cache, kQueries>(args, block, scores, part_sums);
  for (int q = 0; q < kQueries; ++q) {
    if (tile.visible[q] > 0)
      merge_block(args.padded_dim, parts[q], part_sums[q], tile.softmax[q], tile.sums[q]);
  }
}

template <class Cache>
inline void attend_as(const AttentionArgs& args, const AttentionTask& task, AttentionScratch& scratch) {
  const int group = args.heads / args.kv_heads;
  const auto token_of = [&](int q) { return (task.first_query + q) / group; };
  const auto head_of = [&](int q) { return task.kv_head * group + (task.first_query + q) % group; };
  const auto length_of = [&](int q) { return task.first_position + token_of(q) + 1; };

  Softmax softmax[kMaxTaskQueries];
  for (int q = 0; q < task.queries; ++q) {
    Head& query = scratch.queries[q];
    copy_head(args, task.first_row + token_of(q), head_of(q), query);
    position_head(args, args.query_norm, task.first_row + token_of(q), query);
    for (int c = 0; c < args.padded_dim; c += kLanes) {
      store(query + c, load(query + c) * args.scale);
      store(scratch.sums[q] + c, Floats{});
    }
  }

  const int length = length_of(task.queries - 1);
  const int tiles = (task.queries + kQueryTile - 1) / kQueryTile;
  for (int start = 0; start < length; start += kBlockTokens) {
    BlockUnits block;
    find_units(args, task, start, length, block);
    for (int t = 0; t < tiles; ++t) {
      const int first = task.queries * t / tiles;
      QueryTile tile = {task.queries * (t + 1) / tiles - first,
                        {},
                        scratch.queries + first,
                        softmax + first,
                        scratch.sums + first};
      for (int q = 0; q < tile.count; ++q) {
        const int reach = length_of(first + q) - start;
        tile.visible[q] = reach > 0 ? lesser(reach, kBlockTokens) : 0;
      }
      block.length = tile.visible[tile.count - 1];
      if (block.length > 0) attend_block<Cache>(args, block, tile);
    }
  }

  for (int q = 0; q < task.queries; ++q) {
    float* out =
        args.output + (task.first_row + token_of(q)) * args.output_stride + head_of(q) * args.head_dim;
    const float factor = 1 / softmax[q].total;
    for (int c = 0; c < args.head_dim; ++c) out[c] = scratch.sums[q][c] * factor;
  }
}

inline void attend(const AttentionArgs& args, const AttentionTask& task, AttentionScratch& scratch) {
  if (args.kv_format == KvFormat::kInt16) return attend_as<Int16Cache>(args, task, scratch);
  attend_as<F32Cache>(args, task, scratch);
}

}  // namespace
}  // namespace onset::cpu
