#include "belfry/data/sorted_names.h"

#include <algorithm>
#include <array>
#include <cstdint>
#include <numeric>
#include <span>
#include <utility>

namespace belfry::internal {
namespace {

// Eight bytes of a name, kept beside it so that sorting does not chase pointers.
struct SortItem {
  uint64_t key;
  const char* name;
};

uint64_t KeyAt(const char* text) {
  uint64_t key = 0;
  for (int shift = 56; shift >= 0 && *text != '\0'; shift -= 8) {
    key |= uint64_t{static_cast<uint8_t>(*text++)} << shift;
  }
  return key;
}

void SortByKey(std::span<SortItem> items, std::span<SortItem> spare) {
  if (items.size() < 256) {
    std::ranges::sort(items, {}, &SortItem::key);
    return;
  }
  uint64_t differing = 0;
  for (const SortItem& item : items) differing |= item.key ^ items[0].key;
  std::span<SortItem> from = items;
  std::span<SortItem> to = spare.first(items.size());
  for (int shift = 0; shift < 64; shift += 8) {
    if ((differing >> shift & 0xff) == 0) continue;
    std::array<size_t, 256> next{};
    for (const SortItem& item : from) ++next[item.key >> shift & 0xff];
    std::exclusive_scan(next.begin(), next.end(), next.begin(), size_t{0});
    for (const SortItem& item : from) to[next[item.key >> shift & 0xff]++] = item;
    std::swap(from, to);
  }
  if (from.data() != items.data()) std::ranges::copy(from, items.begin());
}

}  // namespace

// A radix sort on the first eight bytes, then on the next eight among names that agree so far.
std::vector<std::string> SortedNames(std::string_view packed) {
  std::vector<SortItem> items(std::ranges::count(packed, '\0'));
  std::vector<SortItem> spare(items.size());
  for (SortItem& item : items) {
    item.name = packed.data();
    packed.remove_prefix(packed.find('\0') + 1);
  }
  std::vector<std::pair<std::span<SortItem>, size_t>> pending = {{items, 0}};
  while (!pending.empty()) {
    const auto [group, depth] = pending.back();
    pending.pop_back();
    for (SortItem& item : group) item.key = KeyAt(item.name + depth);
    SortByKey(group, spare);
    for (size_t first = 0, last = 0; first < group.size(); first = last) {
      while (last < group.size() && group[last].key == group[first].key) ++last;
      const bool names_go_on = (group[first].key & 0xff) != 0;
      if (last - first > 1 && names_go_on) {
        pending.emplace_back(group.subspan(first, last - first), depth + 8);
      }
    }
  }
  std::vector<std::string> sorted;
  sorted.reserve(items.size());
  for (size_t i = 0; i < items.size(); ++i) {
    __builtin_prefetch(items[std::min(i + 16, items.size() - 1)].name);
    sorted.emplace_back(items[i].name);
  }
  return sorted;
}

}  // namespace belfry::internal
