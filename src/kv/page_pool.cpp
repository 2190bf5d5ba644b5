#include "kv/page_pool.h"

#include <algorithm>
#include <functional>

#include "base/arithmetic.h"
#include "base/error.h"

namespace onset {

PagePool::PagePool(int pages) : total_(pages) { returned_.reserve(pages); }

PageId PagePool::take() {
  ONSET_CHECK(free_pages() > 0);
  if (returned_.empty()) return fresh_++;
  std::pop_heap(returned_.begin(), returned_.end(), std::greater<>());
  const PageId page = returned_.back();
  returned_.pop_back();
  return page;
}

void PagePool::give_back(PageId page) {
  returned_.push_back(page);
  std::push_heap(returned_.begin(), returned_.end(), std::greater<>());
}

PageTable::PageTable(PagePool& pool, int max_tokens) : pool_(pool) {
  pages_.reserve(ceil_div(max_tokens, kPageTokens));
}

int PageTable::pages_missing_for(int tokens) const {
  return std::max(ceil_div(tokens, kPageTokens) - static_cast<int>(pages_.size()), 0);
}

void PageTable::grow_to(int tokens) {
  for (int missing = pages_missing_for(tokens); missing > 0; --missing) pages_.push_back(pool_.take());
}

void PageTable::clear() {
  for (const PageId page : pages_) pool_.give_back(page);
  pages_.clear();
}

}  // namespace onset
