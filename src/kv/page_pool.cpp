#include "kv/page_pool.h"

#include <algorithm>
#include <functional>
#include <numeric>

#include "base/arithmetic.h"
#include "base/error.h"

namespace onset {

PagePool::PagePool(int pages) : total_(pages), cold_(pages) {
  warm_.reserve(pages);
  std::iota(cold_.begin(), cold_.end(), 0);
}

PageId PagePool::take() {
  ONSET_CHECK(free_pages() > 0);
  std::vector<PageId>& heap = warm_.empty() ? cold_ : warm_;
  std::pop_heap(heap.begin(), heap.end(), std::greater<>());
  const PageId page = heap.back();
  heap.pop_back();
  return page;
}

void PagePool::push(std::vector<PageId>& heap, PageId page) {
  heap.push_back(page);
  std::push_heap(heap.begin(), heap.end(), std::greater<>());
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
