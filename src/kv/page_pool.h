// Which KV pages are free. Bookkeeping only, for one thread.
#pragma once

#include <span>
#include <vector>

#include "contract/page.h"

namespace onset {

// Gives out the lowest free page, so that memory beyond the peak in use is never touched.
class PagePool {
 public:
  explicit PagePool(int pages);

  int total_pages() const { return total_; }
  int free_pages() const { return total_ - fresh_ + static_cast<int>(returned_.size()); }

 private:
  friend class PageTable;

  PageId take();
  void give_back(PageId page);

  int total_;
  PageId fresh_ = 0;              // This page and those after it have never been taken.
  std::vector<PageId> returned_;  // A heap, lowest first.
};

// One sequence's pages, in token order. They go back to the pool, which must outlive it, when it is
// destroyed.
class PageTable {
 public:
  // Growing to `max_tokens` will not allocate.
  PageTable(PagePool& pool, int max_tokens);
  PageTable(const PageTable&) = delete;
  PageTable& operator=(const PageTable&) = delete;
  ~PageTable() { clear(); }

  std::span<const PageId> pages() const { return pages_; }
  int pages_missing_for(int tokens) const;
  // The pool must have the missing pages.
  void grow_to(int tokens);
  void clear();

 private:
  PagePool& pool_;
  std::vector<PageId> pages_;
};

}  // namespace onset
