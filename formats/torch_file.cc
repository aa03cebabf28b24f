#include "belfry/formats/torch_file.h"

#include <algorithm>
#include <array>

#include "absl/strings/match.h"
#include "belfry/base/status.h"
#include "belfry/base/text.h"
#include "belfry/formats/elements.h"
#include "belfry/formats/pickle.h"
#include "belfry/formats/zip_archive.h"

namespace belfry::internal {
namespace {

namespace fs = std::filesystem;
using Object = Pickle::Object;
using Kind = Object::Kind;
using Tensors = std::map<std::string, Tensor>;

constexpr std::string_view kOldMagic = "\x80\x02\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19";
constexpr std::string_view kPickleName = "/data.pkl";
constexpr int64_t kMaxSharing = 16;  // Tied weights share a storage.

constexpr std::pair<std::string_view, Element> kStorages[] = {
    {"torch FloatStorage", Element::kF32}, {"torch DoubleStorage", Element::kF64},
    {"torch HalfStorage", Element::kF16},  {"torch BFloat16Storage", Element::kBF16},
    {"torch LongStorage", Element::kI64},  {"torch IntStorage", Element::kI32},
    {"torch ShortStorage", Element::kI16}, {"torch CharStorage", Element::kI8},
    {"torch ByteStorage", Element::kU8},   {"torch BoolStorage", Element::kBool}};

class StateDict {
 public:
  explicit StateDict(Pickle pickle) : pickle_(std::move(pickle)) {
    for (const Object& object : pickle_.objects) {
      if (object.kind != Kind::kReference) continue;
      const Object& key = Item(object, 0);
      const auto* const type = std::ranges::find(kStorages, Item(key, 1).text,
                                                 &std::pair<std::string_view, Element>::first);
      if (type != std::end(kStorages)) elements_[Item(key, 2).text] = type->second;
    }
  }

  // Without a count, it is all that `source` has.
  absl::Status ReadStorage(const std::string& key, ByteSource& source,
                           std::optional<int64_t> count) {
    if (!elements_.contains(key))
      return Invalid("its storage ", Quoted(key), " is of no type that Belfry reads");
    const Shape shape = {count.value_or(source.remaining() / StoredSize(elements_[key]))};
    if (shape[0] < 0 || !shape.Check().ok())
      return Invalid("a storage cannot have ", shape[0], " elements");
    BELFRY_ASSIGN_OR_RETURN(storages_[key],
                            ReadElements(source, elements_[key], ByteOrder::kLittle, shape));
    room_ += kMaxSharing * shape[0];
    return absl::OkStatus();
  }

  absl::StatusOr<Tensors> Finish() {
    auto entries = EntriesOf(pickle_.objects[pickle_.root]);
    for (const char* inner : {"state_dict", "model"}) {
      if (entries.contains(inner) && !EntriesOf(*entries[inner]).empty())
        entries = EntriesOf(*entries[inner]);
    }
    Tensors tensors;
    for (auto [name, call] : entries) {
      if (Item(*call, 0).text == "torch._utils _rebuild_parameter") call = &Item(Item(*call, 1), 0);
      if (call->kind != Kind::kCall ||
          !Item(*call, 0).text.starts_with("torch._utils _rebuild_tensor"))
        continue;
      absl::StatusOr<Tensor> tensor = View(Item(*call, 1));
      if (!tensor.ok()) return WithContext(tensor.status(), "tensor ", Quoted(name));
      tensors[name] = *std::move(tensor);
    }
    if (tensors.empty())
      return Invalid("it holds no state_dict; give torch.save that, and not the model itself");
    return tensors;
  }

 private:
  // One that is missing is of no kind.
  const Object& Item(const Object& object, size_t index) const {
    return index < object.items.size() ? pickle_.objects[object.items[index]] : nothing_;
  }

  // Python 2 wrote an OrderedDict as a call on a list of pairs.
  std::map<std::string, const Object*> EntriesOf(const Object& dictionary) const {
    std::map<std::string, const Object*> entries;
    for (size_t i = 0; i + 1 < dictionary.entries.size(); i += 2)
      entries[pickle_.objects[dictionary.entries[i]].text] =
          &pickle_.objects[dictionary.entries[i + 1]];
    if (Item(dictionary, 0).text != "collections OrderedDict") return entries;
    for (const size_t pair : Item(Item(dictionary, 1), 0).items)
      entries[Item(pickle_.objects[pair], 0).text] = &Item(pickle_.objects[pair], 1);
    return entries;
  }

  // From (storage, offset, sizes, strides).
  absl::StatusOr<Tensor> View(const Object& arguments) {
    absl::Status misfit = Invalid("it does not fit its storage");
    const auto storage = storages_.find(Item(Item(Item(arguments, 0), 0), 2).text);
    if (storage == storages_.end() || Item(arguments, 2).items.size() > kMaxRank) return misfit;
    const int64_t offset = Item(arguments, 1).integer;
    Shape shape;
    std::array<int64_t, kMaxRank> strides{};
    auto last = static_cast<double>(offset);
    for (size_t axis = 0; axis < Item(arguments, 2).items.size(); ++axis) {
      shape.Append(Item(Item(arguments, 2), axis).integer);
      strides[axis] = Item(Item(arguments, 3), axis).integer;
      if (shape[-1] < 0 || strides[axis] < 0 || strides[axis] > kMaxElements) return misfit;
      last += static_cast<double>(shape[-1] - 1) * static_cast<double>(strides[axis]);
    }
    BELFRY_RETURN_IF_ERROR(shape.Check());
    const Tensor& from = storage->second;
    room_ -= shape.num_elements();
    if (room_ < 0 || offset < 0 ||
        (shape.num_elements() > 0 && last >= static_cast<double>(from.num_elements())))
      return misfit;
    return CopyStrided(from, offset, shape, strides);
  }

  Pickle pickle_;
  Object nothing_;
  std::map<std::string, Element> elements_;  // These two by the storages' keys.
  Tensors storages_;
  int64_t room_ = 0;
};

// Three pickles about the format, the object, the storages' keys, and each storage after its
// length.
absl::StatusOr<Tensors> ReadOldFormat(ByteSource& file) {
  for (int i = 0; i < 3; ++i) BELFRY_RETURN_IF_ERROR(ReadPickle(file).status());
  BELFRY_ASSIGN_OR_RETURN(Pickle object, ReadPickle(file));
  StateDict state(std::move(object));
  BELFRY_ASSIGN_OR_RETURN(const Pickle keys, ReadPickle(file));
  for (const size_t key : keys.objects[keys.root].items) {
    BELFRY_ASSIGN_OR_RETURN(const uint64_t count, file.ReadLittleEndian(8));
    BELFRY_RETURN_IF_ERROR(
        state.ReadStorage(keys.objects[key].text, file, static_cast<int64_t>(count)));
  }
  return state.Finish();
}

// <name>/data.pkl comes first, and each storage is <name>/data/<key>.
absl::StatusOr<Tensors> ReadArchive(const fs::path& path) {
  std::optional<StateDict> state;
  std::string folder;
  const auto read = [&](const std::string& name, ByteSource& member) {
    if (!state && name.ends_with(kPickleName)) {
      folder = name.substr(0, name.size() - kPickleName.size()) + "/data/";
      BELFRY_ASSIGN_OR_RETURN(Pickle object, ReadPickle(member));
      state.emplace(std::move(object));
    }
    return state && name.starts_with(folder)
               ? state->ReadStorage(name.substr(folder.size()), member, std::nullopt)
               : absl::OkStatus();
  };
  constexpr std::string_view kKind = "what torch.save writes";
  BELFRY_RETURN_IF_ERROR(ForEachZipMember(path, kKind, read));
  return InFile(path, state ? state->Finish() : Invalid("it is not ", kKind));
}

}  // namespace

bool StartsLikeTorchFile(std::string_view start) {
  return start.starts_with(kOldMagic) ||
         (start.starts_with("PK\3\4") && absl::StrContains(start, kPickleName));
}

absl::StatusOr<Tensors> ReadTorchFile(const fs::path& path) {
  BELFRY_ASSIGN_OR_RETURN(FileSource start, InFile(path, FileSource::Open(path)));
  if (start.ReadString(2).value_or("") == "PK") return ReadArchive(path);
  BELFRY_ASSIGN_OR_RETURN(FileSource file, InFile(path, FileSource::Open(path)));
  return InFile(path, ReadOldFormat(file));
}

}  // namespace belfry::internal
