#include "belfry/graph/attrs.h"

#include <algorithm>
#include <stdexcept>

namespace belfry {

Attrs::Attrs(std::initializer_list<Entry> entries) {
  for (const auto& [name, value] : entries) Set(name, value);
}

void Attrs::Set(std::string_view name, AttrValue value) {
  const auto place = std::ranges::lower_bound(entries_, name, {}, &Entry::first);
  if (place != entries_.end() && place->first == name) {
    place->second = std::move(value);
  } else {
    entries_.emplace(place, name, std::move(value));
  }
}

const AttrValue* Attrs::Find(std::string_view name) const {
  const auto found = std::ranges::find(entries_, name, &Entry::first);
  return found == entries_.end() ? nullptr : &found->second;
}

const AttrValue& Attrs::At(std::string_view name) const {
  if (const AttrValue* value = Find(name)) return *value;
  throw std::invalid_argument("the op declares no attribute " + std::string(name));
}

}  // namespace belfry
