#include "belfry/formats/pickle.h"

#include <map>

#include "belfry/base/status.h"

namespace belfry::internal {
namespace {

using Kind = Pickle::Object::Kind;

constexpr int64_t kMaxTextBytes = 1 << 20;

// Pickle's stack machine. Its instructions have the names of Python's pickletools.
class Machine {
 public:
  explicit Machine(ByteSource& source) : source_(source) {}

  absl::StatusOr<Pickle> Run() && {
    for (size_t step = 0; step < Pickle::kMaxSteps; ++step) {
      BELFRY_ASSIGN_OR_RETURN(const uint64_t code, source_.ReadLittleEndian(1));
      if (code != '.') {  // STOP
        BELFRY_RETURN_IF_ERROR(Execute(static_cast<int>(code)));
        continue;
      }
      if (stack_.size() != 1) return Damaged();
      pickle_.root = stack_[0];
      return std::move(pickle_);
    }
    return Invalid("its pickle is past the limit of ", Pickle::kMaxSteps, " instructions");
  }

 private:
  static absl::Status Damaged() { return Invalid("its pickle is damaged"); }

  absl::Status Execute(int code) {
    switch (code) {
      case 0x80:
        return source_.Skip(1);  // PROTO
      case '(':                  // MARK
        marks_.push_back(stack_.size());
        return absl::OkStatus();
      case 'N':
      case 0x88:
      case 0x89:
        return Push({});  // NONE, NEWTRUE, NEWFALSE
      case 'G':
        return source_.Skip(8).ok() ? Push({}) : CutShortError();  // BINFLOAT
      case 'K':
        return PushInteger(1, /*is_signed=*/false);  // BININT1
      case 'M':
        return PushInteger(2, /*is_signed=*/false);  // BININT2
      case 'J':
        return PushInteger(4, /*is_signed=*/true);  // BININT
      case 0x8a:
        return PushLong();  // LONG1
      case 'U':
        return PushText(1);  // SHORT_BINSTRING
      case 'T':
      case 'X':
        return PushText(4);  // BINSTRING, BINUNICODE
      case 'c':
        return PushName();  // GLOBAL
      case '}':
        return Push({Kind::kDictionary});  // EMPTY_DICT
      case ']':
      case ')':
        return Push({Kind::kSequence});  // EMPTY_LIST, EMPTY_TUPLE
      case 0x85:
      case 0x86:
      case 0x87:
        return Gather(Kind::kSequence, code - 0x84);  // TUPLE1 to TUPLE3
      case 't':
        return Gather(Kind::kSequence, SinceMark());  // TUPLE
      case 'R':
      case 0x81:
        return Gather(Kind::kCall, 2);  // REDUCE, NEWOBJ
      case 'Q':
        return Gather(Kind::kReference, 1);  // BINPERSID
      case 'a':
        return Extend(&Pickle::Object::items, 1);  // APPEND
      case 'e':
        return Extend(&Pickle::Object::items, SinceMark());  // APPENDS
      case 's':
        return Extend(&Pickle::Object::entries, 2);  // SETITEM
      case 'u':
        return Extend(&Pickle::Object::entries, SinceMark());  // SETITEMS
      case 'b':
        return Pop(1).status();  // BUILD
      case 'q':
      case 'r':
        return Remember(code == 'q' ? 1 : 4);  // BINPUT, LONG_BINPUT
      case 'h':
      case 'j':
        return Recall(code == 'h' ? 1 : 4);  // BINGET, LONG_BINGET
      default:
        return Invalid("its pickle has the instruction ", code,
                       ", which torch.save does not write");
    }
  }

  absl::Status Push(Pickle::Object object) {
    stack_.push_back(pickle_.objects.size());
    pickle_.objects.push_back(std::move(object));
    return absl::OkStatus();
  }

  absl::Status PushInteger(int bytes, bool is_signed) {
    BELFRY_ASSIGN_OR_RETURN(const uint64_t bits, source_.ReadLittleEndian(bytes));
    const int spare = is_signed && bytes > 0 ? 64 - 8 * bytes : 0;
    return Push({Kind::kInteger, static_cast<int64_t>(bits << spare) >> spare});
  }

  absl::Status PushLong() {
    BELFRY_ASSIGN_OR_RETURN(const uint64_t bytes, source_.ReadLittleEndian(1));
    if (bytes <= 8) return PushInteger(static_cast<int>(bytes), /*is_signed=*/true);
    BELFRY_RETURN_IF_ERROR(source_.Skip(static_cast<int64_t>(bytes)));
    return Push({});
  }

  absl::Status PushText(int length_bytes) {
    BELFRY_ASSIGN_OR_RETURN(const uint64_t length, source_.ReadLittleEndian(length_bytes));
    if (length > kMaxTextBytes) return Invalid("a text in its pickle is past the limit of 1 MiB");
    BELFRY_ASSIGN_OR_RETURN(std::string text, source_.ReadString(static_cast<int64_t>(length)));
    return Push({.kind = Kind::kText, .text = std::move(text)});
  }

  absl::Status PushName() {
    std::string name;
    for (int lines = 0; lines < 2;) {
      BELFRY_ASSIGN_OR_RETURN(const uint64_t c, source_.ReadLittleEndian(1));
      if (std::ssize(name) > kMaxTextBytes) return Damaged();
      lines += c == '\n' ? 1 : 0;
      if (lines < 2) name += c == '\n' ? ' ' : static_cast<char>(c);
    }
    return Push({.kind = Kind::kName, .text = std::move(name)});
  }

  // More than the stack has, if there is no mark.
  size_t SinceMark() {
    if (marks_.empty() || marks_.back() > stack_.size()) return SIZE_MAX;
    const size_t count = stack_.size() - marks_.back();
    marks_.pop_back();
    return count;
  }

  absl::StatusOr<std::vector<size_t>> Pop(size_t count) {
    if (count > stack_.size()) return Damaged();
    std::vector<size_t> top(stack_.end() - static_cast<int64_t>(count), stack_.end());
    stack_.resize(stack_.size() - count);
    return top;
  }

  absl::Status Gather(Kind kind, size_t count) {
    BELFRY_ASSIGN_OR_RETURN(std::vector<size_t> items, Pop(count));
    return Push({.kind = kind, .items = std::move(items)});
  }

  absl::Status Extend(std::vector<size_t> Pickle::Object::* part, size_t count) {
    BELFRY_ASSIGN_OR_RETURN(const std::vector<size_t> more, Pop(count));
    if (stack_.empty()) return Damaged();
    std::vector<size_t>& own = pickle_.objects[stack_.back()].*part;
    own.insert(own.end(), more.begin(), more.end());
    return absl::OkStatus();
  }

  absl::Status Remember(int key_bytes) {
    BELFRY_ASSIGN_OR_RETURN(const uint64_t key, source_.ReadLittleEndian(key_bytes));
    if (stack_.empty()) return Damaged();
    memo_[key] = stack_.back();
    return absl::OkStatus();
  }

  absl::Status Recall(int key_bytes) {
    BELFRY_ASSIGN_OR_RETURN(const uint64_t key, source_.ReadLittleEndian(key_bytes));
    if (!memo_.contains(key)) return Damaged();
    stack_.push_back(memo_[key]);
    return absl::OkStatus();
  }

  ByteSource& source_;
  Pickle pickle_;
  std::vector<size_t> stack_;
  std::vector<size_t> marks_;
  std::map<uint64_t, size_t> memo_;
};

}  // namespace

absl::StatusOr<Pickle> ReadPickle(ByteSource& source) { return Machine(source).Run(); }

}  // namespace belfry::internal
