// Attributes, items and slices, by the rules of Jinja's immutable sandbox.
#pragma once

#include "jinja/value.h"

namespace onset::jinja {

// A method or field, never a dict's item. Absent if there is none.
Value own_attribute(Heap& heap, Value owner, std::string_view name);
// `owner.name`: the attribute, else the item, else undefined.
Value get_attribute(Heap& heap, Value owner, std::string_view name);
// `owner[key]`: the item, else the attribute, else undefined.
Value get_item(Heap& heap, Value owner, Value key);
// `owner[start:stop:step]`. A bound may be none or absent.
Value get_slice(Heap& heap, Value owner, Value start, Value stop, Value step = {});

}  // namespace onset::jinja
